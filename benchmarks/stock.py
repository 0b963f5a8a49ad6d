"""Trains as StarDist's 3D notebook and napari-n2v do, and keeps the curve of quality over time.

    python benchmarks/stock.py embryos [--minutes 60]

It takes the number of steps that fills the time at the pace that time_to_quality.py measured, so
the machine need not be idle. Start-up, validation and the threshold search are not counted against
the libraries, and oneDNN is on, as it is for the product.
"""

import argparse
import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, Protocol

import numpy as np
import real_data
import tifffile
from comparison import Comparison

SHARES_OF_THE_TIME = (0.05, 0.25, 0.5, 1.0)
TIMED_STEPS = 12


class Stock(Protocol):
    steps_per_epoch: int

    def build(self, folder: Path) -> Any: ...
    def train(self, model: Any, epochs: int, steps: int) -> None: ...
    def score(self, model: Any) -> float: ...


class StockStarDist:
    steps_per_epoch = 100

    def __init__(self, name: str, patch: tuple[int, ...]) -> None:
        from csbdeep.utils import normalize
        from stardist import fill_label_holes

        self._patch = patch
        pairs = [
            (normalize(x, 1, 99.8), fill_label_holes(y)) for x, y in real_data.pairs(name, "train")
        ]
        order = np.random.RandomState(42).permutation(len(pairs))
        held_out = max(1, round(0.15 * len(pairs)))
        self._training, self._validation = (
            tuple(map(list, zip(*(pairs[i] for i in part), strict=True)))
            for part in (order[:-held_out], order[-held_out:])
        )
        self._test = [(normalize(x, 1, 99.8), y) for x, y in real_data.pairs(name, "test")]

    def build(self, folder: Path) -> Any:
        from stardist import Rays_GoldenSpiral, calculate_extents
        from stardist.models import Config3D, StarDist3D

        extents = calculate_extents(self._training[1])
        anisotropy = tuple(extents.max() / extents)
        config = Config3D(
            rays=Rays_GoldenSpiral(96, anisotropy=anisotropy),
            grid=tuple(1 if ratio > 1.5 else 2 for ratio in anisotropy),
            anisotropy=anisotropy,
            train_patch_size=self._patch,
            train_batch_size=2,
            train_tensorboard=False,
        )
        return StarDist3D(config, "model", str(folder))

    def train(self, model: Any, epochs: int, steps: int) -> None:
        model.train(
            *self._training,
            self._validation,
            augmenter=augment,
            seed=0,
            epochs=epochs,
            steps_per_epoch=steps,
        )

    def score(self, model: Any) -> float:
        model.optimize_thresholds(*self._validation, save_to_json=False)
        found = [model.predict_instances(image)[0] for image, _ in self._test]
        return real_data.f1_scores([truth for _, truth in self._test], found)[0.5]


def augment(image: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Flips and transposes in the plane, and a change of brightness."""
    flips = tuple(axis for axis in (1, 2) if np.random.rand() < 0.5)
    order = (0, *np.random.permutation((1, 2)))
    image, labels = (np.flip(array.transpose(order), flips) for array in (image, labels))
    return image * np.random.uniform(0.6, 2) + np.random.uniform(-0.2, 0.2), labels


class StockN2V:
    steps_per_epoch = 100

    def __init__(self, noisy: list[np.ndarray], truths: list[np.ndarray], peak: float) -> None:
        from n2v.internals.N2V_DataGenerator import N2V_DataGenerator

        self._noisy = [image.astype(np.float32) for image in noisy]
        self._truths, self._peak = truths, peak
        self._axes = "ZYX"[-noisy[0].ndim :]
        self._patch = (16, 64, 64)[-noisy[0].ndim :]
        images = [image[None, ..., None] for image in self._noisy]
        patches = N2V_DataGenerator().generate_patches_from_list(
            images, shape=self._patch, shuffle=True
        )
        self._training, self._validation = patches[:-5], patches[-5:]

    def build(self, folder: Path) -> Any:
        from n2v.models import N2V, N2VConfig

        config = N2VConfig(
            self._training,
            train_batch_size=16,
            train_loss="mse",
            train_tensorboard=False,
            batch_norm=True,
            n2v_perc_pix=0.198,
            n2v_patch_shape=self._patch,
        )
        return N2V(config, "model", str(folder))

    def train(self, model: Any, epochs: int, steps: int) -> None:
        model.train(self._training.copy(), self._validation.copy(), epochs, steps)

    def score(self, model: Any) -> float:
        denoised = [model.predict(image, self._axes) for image in self._noisy]
        return real_data.psnr(self._truths, denoised, self._peak)


def stock_mice() -> StockN2V:
    noisy, truth = real_data.confocal("mice")
    return StockN2V([tifffile.imread(noisy)], [truth], 255)


CASES = {
    "embryos": lambda: StockStarDist("embryos", (48, 96, 96)),
    "organoids": lambda: StockStarDist("organoids", (16, 96, 96)),
    "mice": stock_mice,
    "noise-3d": lambda: StockN2V(*real_data.simulated_noise(), 1),
}


def watched(stock: Stock, folder: Path, **hooks: Any) -> Any:
    import tensorflow as tf

    tf.keras.utils.set_random_seed(0)
    model = stock.build(folder)
    model.prepare_for_training()
    model.callbacks.append(tf.keras.callbacks.LambdaCallback(**hooks))
    return model


def step_seconds(stock: Stock, folder: Path) -> float:
    ends: list[float] = []
    model = watched(stock, folder, on_batch_end=lambda _, logs: ends.append(time.perf_counter()))
    stock.train(model, 1, TIMED_STEPS + 2)
    return median(np.diff(ends)[1:].tolist())


def scores(stock: Stock, folder: Path, steps: int) -> Iterator[tuple[int, float]]:
    """The best checkpoint so far, scored after some shares of the steps.

    The last comes first, because the threshold search can take very long on an early one.
    """
    epochs = -(-steps // stock.steps_per_epoch)
    per_epoch = round(steps / epochs)

    def keep_best(epoch: int, logs: object) -> None:
        shutil.copy(model.logdir / "weights_best.h5", model.logdir / f"best_after_{epoch + 1}.h5")

    model = watched(stock, folder, on_epoch_end=keep_best)
    stock.train(model, epochs, per_epoch)
    for epoch in sorted({max(1, round(s * epochs)) for s in SHARES_OF_THE_TIME}, reverse=True):
        model.load_weights(f"best_after_{epoch}.h5")
        yield epoch * per_epoch, stock.score(model)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("case", choices=CASES)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--time-a-step", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"
    np.random.seed(0)
    with TemporaryDirectory() as folder:
        if args.time_a_step:
            print(step_seconds(CASES[args.case](), Path(folder)))
            return
        if (pace := Comparison.kept(args.case).stock_step_seconds) is None:
            parser.error(f"run time_to_quality.py {args.case} first; it times the stock step")
        steps, found = max(1, round(60 * args.minutes / pace)), {}
        for step, score in scores(CASES[args.case](), Path(folder), steps):
            found[step] = score
            Comparison.kept(args.case).replace(stock_score_after_steps=found).keep()
            print(f"After {step} steps: {score:.3f}", flush=True)


if __name__ == "__main__":
    main()
