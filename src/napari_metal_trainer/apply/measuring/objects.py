"""The table of a segmentation's objects."""

import csv
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from napari_metal_trainer.core.arrays.volumes import Volume, pieces
from napari_metal_trainer.core.base import Array
from napari_metal_trainer.data.io.samples import Sample

PIECE_VOXELS = 2**20
SAMPLE_COLUMNS = ("scene", "time", "plane")
_HEADER = re.compile(
    rb"((scene|time|plane),)*label"
    rb"(,(time|plane|probability|(centroid|volume|area|mean)_\w+))+\r\n"
)


@dataclass(frozen=True)
class Objects:
    """Row i is about the object i + 1 of one sample."""

    voxels: Array
    centroids: Array
    intensities: Array
    probabilities: Array


def measure(
    labels: Volume, image: Volume, probabilities: Array, pulse: Callable[[], None]
) -> Objects:
    ndim, count = len(labels.shape), len(probabilities)
    sums = np.zeros((1 + ndim + image.channels, count + 1))
    for box in pieces(labels.shape, PIECE_VOXELS) if count else ():
        pulse()
        piece = labels.read(box)[..., 0]
        inside = np.nonzero(piece)
        positions = (index + part.start for index, part in zip(inside, box, strict=True))
        ids, columns = piece[inside], (None, *positions, *image.read(box)[inside].T)
        for total, values in zip(sums, columns, strict=True):
            total += np.bincount(ids, values, count + 1)
    means = (sums[1:, 1:] / np.maximum(sums[0, 1:], 1)).T
    return Objects(sums[0, 1:].astype(np.int64), means[:, :ndim], means[:, ndim:], probabilities)


def write_table(path: Path, results: Iterable[tuple[Sample, Objects, int]]) -> None:
    """Each result comes with what is added to its ids. The table holds numbers only."""
    tables = [_columns(*result) for result in results]
    names = list(dict.fromkeys(name for table in tables for name in table))
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, names)
        writer.writeheader()
        for table in tables:
            for row in zip(*table.values(), strict=True):
                writer.writerow(dict(zip(table, map(_text, row), strict=True)))


def is_our_table(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(_HEADER.fullmatch(file.readline(10_000)))


def _columns(sample: Sample, objects: Objects, offset: int) -> dict[str, Array]:
    count, axes = len(objects.voxels), "zyx"[-sample.ndim :]
    size, unit = ("volume", "voxels") if sample.ndim == 3 else ("area", "pixels")
    where = {name: getattr(sample.info, name) for name in SAMPLE_COLUMNS}
    columns = {name: np.full(count, value) for name, value in where.items() if value is not None}
    columns["label"] = offset + np.arange(1, count + 1)
    columns |= {f"centroid_{a}": c for a, c in zip(axes, objects.centroids.T, strict=True)}
    columns[f"{size}_{unit}"] = objects.voxels
    if steps := sample.voxel_size_um:
        centroids = (objects.centroids * steps).T
        columns |= {f"centroid_{a}_um": c for a, c in zip(axes, centroids, strict=True)}
        columns[f"{size}_um{sample.ndim}"] = objects.voxels * np.prod(steps)
    for channel, means in zip(sample.channels, objects.intensities.T, strict=True):
        columns["mean_intensity" + f"_{channel}" * (len(sample.channels) > 1)] = means
    columns["probability"] = objects.probabilities
    return {name: values[objects.voxels > 0] for name, values in columns.items()}


def _text(value: float) -> str:
    return str(value) if isinstance(value, np.integer) else f"{value:.7g}"
