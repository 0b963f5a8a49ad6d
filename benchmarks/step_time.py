"""Times one training step: the stock Keras model against the native and the folded layout.

Each row runs with oneDNN on and off (off, as in Mac builds), each case in a process of its own.
All three use the same optimiser and a plain squared loss, so only the network's layout differs.
"""

import argparse
import json
import os
import subprocess
import sys
import time

import numpy as np

from napari_metal_trainer.core.model.layers import step_flops
from napari_metal_trainer.core.model.networks import N2VNetwork, StarDistNetwork
from napari_metal_trainer.supervisor.machine.resources import available_cores

UNET = {"ndim": 3, "channels": 1, "depth": 2, "rays": 96, "kernel": (3, 3, 3), "pool": (2, 2, 2)}
ROWS = {
    "StarDist3D 32 filters, 2×48×96×96": (
        StarDistNetwork(**UNET, filters=32, features=128, grid=(1, 2, 2)), 2, (48, 96, 96),
    ),
    "StarDist3D 16 filters, 4×24×32×32": (
        StarDistNetwork(**UNET, filters=16, features=64, grid=(2, 2, 2)), 4, (24, 32, 32),
    ),
    "N2V 3D 16 filters, 2×16×32×32": (
        N2VNetwork(ndim=3, channels=1, depth=2, filters=16), 2, (16, 32, 32),
    ),
}  # fmt: skip


def time_layouts(row: str, seconds: float) -> dict[str, float]:
    import tensorflow as tf
    from napari_metal_trainer.engine.backends.tensorflow.keras_models import build_model
    from napari_metal_trainer.engine.backends.tensorflow.layouts.graph import Forward
    from napari_metal_trainer.engine.backends.tensorflow.optimiser import Optimiser

    from napari_metal_trainer.core.plan import Attempt
    from napari_metal_trainer.engine.backends.tensorflow import devices

    class Stock(Forward):
        def __call__(self, images: tf.Tensor, training: bool = False) -> list[tf.Tensor]:
            return tf.nest.flatten(self.model(images, training=training))

    def loss(maths: object, outputs: list[tf.Tensor], targets: object) -> tf.Tensor:
        return sum(tf.reduce_mean(tf.square(output)) for output in outputs)

    devices.configure(Attempt(threads=available_cores()))
    network, batch, patch = ROWS[row]
    model = build_model(network)
    images = (np.random.default_rng(0).random((batch, *patch, 1), np.float32),)
    forwards = {"stock": Stock(model, "native")}
    forwards |= {layout: Forward(model, layout) for layout in ("native", "folded")}
    result = {}
    for name, forward in forwards.items():
        optimiser, times = Optimiser(forward, loss, batch), []
        while len(times) < 3 or sum(times[1:]) < seconds:
            start = time.perf_counter()
            optimiser.step(images, 1, 0.0)
            times.append(time.perf_counter() - start)
        result[name] = float(np.median(times[1:]))
    square = tf.ones((3072, 3072))
    tf.matmul(square, square)
    start = time.perf_counter()
    tf.matmul(square, square)
    return result | {"matmul": 2 * 3072**3 / (time.perf_counter() - start)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=range(len(ROWS)))
    parser.add_argument("--seconds", type=float, default=2.0, help="spent timing each case")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        print(json.dumps(time_layouts(args.child, args.seconds)))
        return
    print(
        "| network, batch | oneDNN | stock | native | folded "
        "| stock ÷ folded | best GFLOP/s | matrix product |"
    )
    for row in (list(ROWS)[index] for index in args.rows):
        for onednn in ("on", "off"):
            command = [sys.executable, __file__, "--child", row, "--seconds", str(args.seconds)]
            variables = os.environ | {"TF_ENABLE_ONEDNN_OPTS": str(int(onednn == "on"))}
            done = subprocess.run(command, env=variables, capture_output=True, check=True)
            t = json.loads(done.stdout.splitlines()[-1])
            network, batch, patch = ROWS[row]
            rate = step_flops(network, patch, batch) / min(t["native"], t["folded"])
            print(
                f"| {row} | {onednn} | {t['stock']:.3f} s | {t['native']:.3f} s "
                f"| {t['folded']:.3f} s | {t['stock'] / t['folded']:.2f} | {rate / 1e9:.0f} "
                f"| {t['matmul'] / 1e9:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
