"""Scores StarDist settings inside a training folder, so that no choice rests on the test data.

    python benchmarks/cross_validate.py embryos '{"steps": 1200, "optimiser": "adam"}'

Each fold leaves out a run of neighbouring files, which keeps the stacks of one embryo together.
With `steps` in place of `minutes`, the machine need not be idle.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import real_data
import tifffile

import napari_metal_trainer as nmt
from napari_metal_trainer.core.base import Array
from napari_metal_trainer.core.events import ignore

FOLDS = 3


def left_out_results(
    data: str, settings: nmt.StarDistSettings, fold: int
) -> Iterator[tuple[Array, Array]]:
    """The truth and the prediction for each image that this fold's model never saw."""
    pairs, files = (
        real_data.pairs(data, "train"),
        sorted(real_data.folders(data, "train")[0].glob("*.tif")),
    )
    left_out = np.array_split(np.arange(len(pairs)), FOLDS)[fold - 1]
    images, labels = zip(*(p for i, p in enumerate(pairs) if i not in left_out), strict=True)
    with TemporaryDirectory() as name:
        folder, backend = Path(name), settings.backend
        run = nmt.train(settings, list(images), list(labels), out=folder / "run", on_event=ignore)
        chosen = [files[i] for i in left_out]
        nmt.predict(run, chosen, out=folder / "found", backend=backend, on_event=ignore)
        for i in left_out:
            yield pairs[i][1], tifffile.imread(folder / "found" / files[i].name)


def report(title: str, results: list[tuple[Array, Array]]) -> None:
    f1 = real_data.f1_scores(*map(list, zip(*results, strict=True)))
    print(f"{title}: {real_data.f1_text(f1)}", flush=True)


def main() -> None:
    folds = range(1, FOLDS + 1)
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", choices=["embryos", "organoids", "nuclei2d"])
    parser.add_argument("settings", type=nmt.StarDistSettings.model_validate_json, help="as JSON")
    parser.add_argument("--folds", type=int, nargs="+", choices=folds, default=list(folds))
    args = parser.parse_args()
    everything = []
    for fold in args.folds:
        results = list(left_out_results(args.data, args.settings, fold))
        report(f"Fold {fold}", results)
        everything += results
    report("Together", everything)


if __name__ == "__main__":
    main()
