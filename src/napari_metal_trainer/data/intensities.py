"""Intensity statistics from a bounded number of voxels."""

import math
from collections.abc import Iterator

import numpy as np

from napari_metal_trainer.core.arrays.boxes import slices
from napari_metal_trainer.core.base import Array, Shape
from napari_metal_trainer.core.model.normalisation import Percentiles, Scaling, Standardised
from napari_metal_trainer.data.io.samples import Sample

EXACT_VOXELS = 2**23
_WINDOWS = 64
_PLASTIC_NUMBER = 1.324717957244746  # its powers spread points evenly over a square


def scaling_for(sample: Sample, normalisation: Percentiles | Standardised) -> Scaling:
    """For training and applying alike. Percentiles are exact up to EXACT_VOXELS."""
    if isinstance(normalisation, Standardised):
        return Scaling(offset=normalisation.offset, scale=normalisation.scale)
    parts = [sample.read(window) for window in _windows(sample.shape)]
    voxels = np.concatenate([part.reshape(-1, part.shape[-1]) for part in parts])
    return scaling_of(voxels, normalisation)


def scaling_of(image: Array, percentiles: Percentiles) -> Scaling:
    ranges = [_range(image[..., c], percentiles) for c in range(image.shape[-1])]
    offset, scale = zip(*ranges, strict=True)
    return Scaling(offset=offset, scale=scale)


def _range(channel: Array, percentiles: Percentiles) -> tuple[float, float]:
    values = channel.astype(np.float32).ravel()
    if not (finite := np.isfinite(values)).all():
        values = values[finite]
    if not values.size:
        return 0.0, 1.0
    low, high = map(float, np.percentile(values, (percentiles.low, percentiles.high)))
    full = float(values.max()) - low
    # In an almost empty image both percentiles are background.
    return low, high - low if high - low > 1e-6 * full else full or 1.0


def _windows(shape: Shape) -> Iterator[tuple[slice, ...] | None]:
    """Rectangles in evenly spaced planes, because files are read a plane at a time."""
    if math.prod(shape) <= EXACT_VOXELS:
        yield None
        return
    voxels = EXACT_VOXELS // _WINDOWS
    height = min(shape[-2], max(math.isqrt(voxels), voxels // shape[-1]))
    width = min(shape[-1], voxels // height)
    size = (max(1, min(shape[0], voxels // (height * width))), height, width)[-len(shape) :]
    for n in range(_WINDOWS):
        position = ((n + 0.5) / _WINDOWS, n / _PLASTIC_NUMBER % 1, n / _PLASTIC_NUMBER**2 % 1)
        room = np.subtract(shape, size) + 1
        yield slices(room * position[-len(shape) :], size)
