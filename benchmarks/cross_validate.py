"""Scores StarDist settings inside a training folder, so that no choice rests on the test data.

    python benchmarks/cross_validate.py embryos '{"steps": 1200, "optimiser": "adam"}'

Each fold leaves out a run of neighbouring files, which keeps the stacks of one embryo together.
With `steps` in place of `minutes`, the machine need not be idle.
"""

import argparse
from collections.abc import Iterator
from tempfile import TemporaryDirectory

import numpy as np
import real_data

import napari_metal_trainer as nmt
from napari_metal_trainer.core.base import Array
from napari_metal_trainer.core.events import ignore

FOLDS = 3


def left_out_results(
    pairs: list[tuple[Array, Array]], settings: nmt.StarDistSettings, fold: int
) -> Iterator[tuple[Array, Array]]:
    """The truth and the prediction for each image that this fold's model never saw."""
    left_out = np.array_split(np.arange(len(pairs)), FOLDS)[fold - 1]
    images, labels = zip(*(p for i, p in enumerate(pairs) if i not in left_out), strict=True)
    with TemporaryDirectory() as folder:
        run = nmt.train(settings, list(images), list(labels), out=folder, on_event=ignore)
        for image, truth in (pairs[i] for i in left_out):
            yield truth, run.predict(image, on_event=ignore)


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
    pairs = real_data.pairs(args.data, "train")
    everything = []
    for fold in args.folds:
        results = list(left_out_results(pairs, args.settings, fold))
        report(f"Fold {fold}", results)
        everything += results
    report("Together", everything)


if __name__ == "__main__":
    main()
