"""Copies a sample to where the engine can read it, piece by piece."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from napari_metal_trainer.core.arrays.volumes import Volume, pieces
from napari_metal_trainer.core.base import Array
from napari_metal_trainer.core.model.normalisation import Scaling
from napari_metal_trainer.data.io.samples import Sample

PIECE_VOXELS = 2**22


def stage_sample(
    sample: Sample, path: Path, scaling: Scaling, pulse: Callable[[], None]
) -> tuple[Volume, bool]:
    """The copy, and whether it had NaN or infinite voxels. Those get the background's value."""
    volume = Volume.create(path, sample.shape, len(sample.channels), sample.dtype)
    repaired = False
    for box in pieces(sample.shape, PIECE_VOXELS // volume.channels):
        pulse()
        values = sample.read(box)
        if values.dtype.kind == "f" and not (finite := np.isfinite(values)).all():
            values, repaired = np.where(finite, values, scaling.offset), True
        volume.write(box, values)
    return volume, repaired


def resample(
    source: Volume, path: Path, zoom: tuple[float, ...], pulse: Callable[[], None]
) -> Volume:
    """Voxel i of the result lies at i / zoom in the source."""
    weights = list(map(_weights, source.shape, zoom))
    result = Volume.create(path, tuple(w.shape[0] for w in weights), source.channels, np.float32)
    for box in pieces(result.shape, int(PIECE_VOXELS * min(1.0, float(np.prod(zoom))))):
        pulse()
        rows = [matrix[part] for matrix, part in zip(weights, box, strict=True)]
        needed = tuple(slice(int(m.indices.min()), int(m.indices.max()) + 1) for m in rows)
        values = source.read(needed).astype(np.float32)
        for axis, (matrix, part) in enumerate(zip(rows, needed, strict=True)):
            values = _along(axis, matrix[:, part], values)
        result.write(box, values)
    return result


def _weights(length: int, zoom: float) -> Any:
    """Linear interpolation, widened when shrinking so that every voxel counts."""
    from scipy.sparse import csr_array

    centres = np.arange(max(1, round(length * zoom)))[:, None] / zoom
    width = max(1.0, 1 / zoom)
    taps = np.floor(centres) + np.arange(-int(width), int(width) + 2)
    weights = np.maximum(0, 1 - abs(taps - centres) / width)
    weights /= weights.sum(axis=1, keepdims=True)
    index = np.indices(taps.shape)[0].ravel(), taps.clip(0, length - 1).astype(int).ravel()
    return csr_array((weights.ravel(), index), (len(centres), length), np.float32)


def _along(axis: int, matrix: Any, values: Array) -> Array:
    moved = np.moveaxis(values, axis, 0)
    mixed = matrix @ moved.reshape(len(moved), -1)
    return np.moveaxis(mixed.reshape(-1, *moved.shape[1:]), 0, axis)
