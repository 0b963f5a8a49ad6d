"""Applies each kind of model to a volume and to one ten times larger, under a memory limit.

    python benchmarks/apply.py [--shape 32,384,384] [--stardist RUN] [--n2v RUN] [--layout folded]

Every figure is for a whole process that reads a TIFF and writes one. Memory is the sum over the
process and its children. The library runs on the smaller volume, with the fewest tiles that stay
under the same limit. Without runs, it first trains the default networks briefly on simulated data.
"""

import argparse
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
import tifffile

import napari_metal_trainer as nmt
from napari_metal_trainer.core.events import ignore
from napari_metal_trainer.core.words import GB, shape_text
from napari_metal_trainer.data.simulation.samples import simulated_noisy_stack, simulated_nuclei
from napari_metal_trainer.supervisor.install.environment import engine_python

MOST_GROWTH = 12
TILINGS = [(1, 1, 1), (1, 2, 2), (1, 3, 3), (1, 4, 4), (1, 6, 6), (1, 8, 8), (2, 8, 8), (2, 12, 12)]
LIBRARY = """
import sys, tifffile
method, base, image, out, *tiles = sys.argv[1:]
image, tiles = tifffile.imread(image), tuple(map(int, tiles))
if method == "stardist":
    from csbdeep.utils import normalize
    from stardist.models import StarDist3D
    model = StarDist3D(None, "model", base)
    result = model.predict_instances(normalize(image, 1, 99.8), n_tiles=tiles)[0]
else:
    from n2v.models import N2V
    result = N2V(None, "model", base).predict(image, "ZYX", n_tiles=tiles)
tifffile.imwrite(out, result)
"""


@dataclass
class Cost:
    seconds: float
    peak: int

    def __str__(self) -> str:
        return f"{self.seconds:7.1f} s  {self.peak / GB:5.2f} GB"


def measure(command: list[object], log: Path, give_up_at: float = np.inf) -> Cost:
    start, peak = time.monotonic(), 0
    with log.open("wb") as printed:
        child = psutil.Popen(list(map(str, command)), stdout=printed, stderr=subprocess.STDOUT)
    while child.poll() is None:
        with suppress(psutil.Error):
            family = [child, *child.children(recursive=True)]
            peak = max(peak, sum(process.memory_info().rss for process in family))
        if peak > give_up_at:
            child.kill()
            child.wait()
        time.sleep(0.03)
    if child.returncode and peak <= give_up_at:
        sys.exit(log.read_text(errors="replace"))
    return Cost(time.monotonic() - start, peak)


def write_volume(path: Path, pattern: np.ndarray, shape: tuple[int, ...]) -> None:
    """The pattern, mirrored to fill the shape, with fresh noise so that no two objects tie."""
    rng = np.random.default_rng(0)
    z, y, x = (
        np.pad(np.arange(have), (0, max(0, n - have)), "reflect")[:n]
        for have, n in zip(pattern.shape, shape, strict=True)
    )
    planes = (pattern[i][np.ix_(y, x)] + rng.integers(0, 4, shape[1:]) for i in z)
    planes = (plane.clip(0).astype(np.uint16) for plane in planes)
    tifffile.imwrite(path, planes, shape=shape, dtype=np.uint16, photometric="minisblack")


def trained(method: str, folder: Path, steps: int) -> Path:
    if method == "stardist":
        settings, data = nmt.StarDistSettings(steps=steps, filters=16, rays=96), simulated_nuclei()
    else:
        settings, data = nmt.N2VSettings(steps=steps, filters=16), simulated_noisy_stack()[:1]
    return nmt.train(settings, *data, out=folder / method, on_event=ignore).path


def benchmark(method: str, args: argparse.Namespace, folder: Path) -> bool:
    run = getattr(args, method) or trained(method, folder, args.steps)
    pattern = (simulated_nuclei if method == "stardist" else simulated_noisy_stack)()[0]
    z, y, x = args.shape
    limit, log, costs = args.memory_limit * GB, folder / "log", []
    for name, shape in [("small", (z, y, x)), ("large", (2 * z, 2 * y, 5 * x // 2))]:
        write_volume(image := folder / f"{method}_{name}.tif", pattern, shape)
        command = [sys.executable, "-m", "napari_metal_trainer", "predict", run, "--images", image]
        command += ["--out", folder / "out", "--memory-limit", args.memory_limit]
        costs.append(measure([*command, "--device", args.device, "--layout", args.layout], log))
        fallbacks = log.read_text(errors="replace").count("Continued ")
        print(f"{method:9}{shape_text(shape):26}{costs[-1]}  {fallbacks} fallbacks", flush=True)
    for tiles in TILINGS:
        command = [engine_python(), "-c", LIBRARY, method, run, folder / f"{method}_small.tif"]
        if (library := measure([*command, folder / "theirs.tif", *tiles], log, limit)).peak < limit:
            break
    print(f"{method:9}{f'library, {shape_text(tiles)} tiles':26}{library}")
    growth = costs[1].seconds / costs[0].seconds
    checks = {
        f"time grows {growth:.1f} times, at most {MOST_GROWTH}": growth <= MOST_GROWTH,
        "memory stays under the limit": max(cost.peak for cost in costs) < limit,
        "the library has a tiling that fits too": library.peak < limit,
        "no slower than the library": costs[0].seconds <= library.seconds,
    }
    for text, passed in checks.items():
        print(f"  {'ok  ' if passed else 'FAIL'} {text}", flush=True)
    return all(checks.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--shape", type=lambda text: tuple(map(int, text.split(","))), default=(32, 384, 384))
    add("--stardist", type=Path, metavar="RUN")
    add("--n2v", type=Path, metavar="RUN")
    add("--methods", nargs="+", choices=["stardist", "n2v"], default=["stardist", "n2v"])
    add("--steps", type=int, default=400, help="of the training, where no run is given")
    add("--memory-limit", type=float, default=2.0, metavar="GB")
    add("--device", default="cpu")
    add("--layout", default="auto")
    args = parser.parse_args()
    with TemporaryDirectory() as folder:
        passed = [benchmark(method, args, Path(folder)) for method in args.methods]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
