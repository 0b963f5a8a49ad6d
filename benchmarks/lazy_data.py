"""Train from lazy data sets of different sizes: the host's peak memory and time to the first step.

    python benchmarks/lazy_data.py [--sizes 2 20] [--methods stardist n2v]

Each data set is a Zarr on disk whose chunks are links to one simulated chunk, so that it takes
little room while every read costs what a real one does. Each run has a fresh process.
Targets: peak memory differs by under 20 % between sizes, and the first step comes within 60 s.
"""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

CHUNK = (32, 256, 256)
ACROSS = 4
FILES_PER_COPY = 1000  # file systems limit the links to one file
MAX_MEMORY_DIFFERENCE, MAX_SECONDS = 0.2, 60


def write_data(folder: Path, gigabytes: float) -> None:
    import numpy as np
    import zarr

    from napari_metal_trainer.data.simulation.samples import simulated_nuclei

    image, labels = simulated_nuclei(shape=CHUNK)
    counts = (max(1, round(gigabytes * 1e9 / image.nbytes / ACROSS**2)), ACROSS, ACROSS)
    shape = tuple(np.multiply(counts, CHUNK).tolist())
    for name, chunk in (("image", image), ("labels", labels)):
        path = folder / f"{name}.zarr"
        array = zarr.create_array(path, shape=shape, chunks=CHUNK, dtype=chunk.dtype, zarr_format=2)
        array[tuple(map(slice, CHUNK))] = chunk
    original = folder / "image.zarr" / "0.0.0"
    for number, index in enumerate(list(np.ndindex(counts))[1:], 1):
        file = original.with_name(".".join(map(str, index)))
        if number % FILES_PER_COPY:
            os.link(original, file)
        else:
            original = Path(shutil.copy(original, file))


def measure(method: str, folder: Path) -> dict[str, float]:
    """As from a viewer: dask arrays, and for StarDist one finished box."""
    import dask.array as da

    import napari_metal_trainer as nmt

    image, labels = (da.from_zarr(folder / f"{name}.zarr") for name in ("image", "labels"))
    box = nmt.Region(start=(0, 0, 0), stop=CHUNK)
    settings = nmt.StarDistSettings(regions=(box,)) if method == "stardist" else nmt.N2VSettings()
    stop, steps, started = threading.Event(), [], time.monotonic()

    def listen(event: object) -> None:
        if getattr(event, "event", None) == "step":
            steps.append(time.monotonic() - started)
            stop.set()

    given = labels if method == "stardist" else None
    nmt.train(settings, image, given, out=folder / method, on_event=listen, stop=stop)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / 1e6 * (1 if sys.platform == "darwin" else 1024)
    return {"gigabytes": image.nbytes / 1e9, "megabytes": megabytes, "seconds": steps[0]}


def compare(methods: list[str], sizes: list[float]) -> bool:
    results: dict[str, list[dict[str, float]]] = {method: [] for method in methods}
    for size in sizes:
        with tempfile.TemporaryDirectory() as folder:
            # In a child: on Linux a process inherits its parent's peak memory.
            subprocess.run([sys.executable, __file__, "--write", folder, str(size)], check=True)
            for method in methods:
                command = [sys.executable, __file__, "--measure", method, folder]
                result = json.loads(subprocess.check_output(command).splitlines()[-1])
                results[method].append(result)
                print(
                    f"{method}, {result['gigabytes']:.1f} GB: peak {result['megabytes']:.0f} MB, "
                    f"first step after {result['seconds']:.1f} s",
                    flush=True,
                )
    met = True
    for method, runs in results.items():
        peaks = [run["megabytes"] for run in runs]
        difference = max(peaks) / min(peaks) - 1
        good = difference < MAX_MEMORY_DIFFERENCE and all(r["seconds"] <= MAX_SECONDS for r in runs)
        print(f"{method}: peaks differ by {difference:.0%}; targets {'met' if good else 'MISSED'}")
        met = met and good
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sizes", nargs=2, type=float, default=[2, 20], metavar="GB")
    methods = ["stardist", "n2v"]
    parser.add_argument("--methods", nargs="+", choices=methods, default=methods)
    parser.add_argument("--write", nargs=2, help=argparse.SUPPRESS)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.write:
        write_data(Path(args.write[0]), float(args.write[1]))
    elif args.measure:
        print(json.dumps(measure(args.measure[0], Path(args.measure[1]))))
    else:
        return 0 if compare(args.methods, args.sizes) else 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
