"""Hides voxels from the network, so that it has to tell them from their surroundings."""

import numpy as np

from napari_metal_trainer.core.base import Array
from napari_metal_trainer.core.plan import BlindSpots

NEIGHBOURS_DRAWN = 8


def blind(patch: Array, real: Array, spots: BlindSpots, rng: np.random.Generator) -> Array:
    """Hide voxels of a patch in place, in all channels alike. Returns the blind spots' mask.

    `real` is False where the patch is padding.
    """
    candidates = np.flatnonzero(real)
    count = max(1, round(len(candidates) * spots.percent / 100))
    mask = np.zeros(real.shape, bool)
    mask.flat[rng.choice(candidates, count, replace=False)] = True

    hidden = _along_streaks(mask, spots) & real
    voxels = np.argwhere(hidden)
    # A replacement never comes from a hidden voxel, so no blind spot's value gets back in.
    usable = np.pad(real & ~hidden, spots.radius)
    padded = np.pad(patch, [(spots.radius,) * 2] * real.ndim + [(0, 0)])
    sources = tuple(np.moveaxis(voxels[:, None] + _offsets(voxels, spots, rng), -1, 0))
    patch[hidden] = _choose(padded[sources], usable[sources], spots)
    return mask


def _along_streaks(mask: Array, spots: BlindSpots) -> Array:
    """structN2V: the voxels that share a blind spot's noise are hidden with it."""
    if spots.struct_axis is None:
        return mask
    hidden = mask.copy()
    source, target = (array.swapaxes(0, spots.struct_axis) for array in (mask, hidden))
    for shift in range(1, spots.struct_radius + 1):
        target[shift:] |= source[:-shift]
        target[:-shift] |= source[shift:]
    return hidden


def _offsets(voxels: Array, spots: BlindSpots, rng: np.random.Generator) -> Array:
    """Positions within each voxel's window, from its corner."""
    count, ndim = voxels.shape
    width = 2 * spots.radius + 1
    if spots.replacement == "neighbour":
        return rng.integers(0, width, (count, NEIGHBOURS_DRAWN, ndim))
    if width**ndim <= 128:
        return np.indices((width,) * ndim).reshape(ndim, -1).T
    return rng.integers(0, width, (count, 128, ndim))


def _choose(values: Array, usable: Array, spots: BlindSpots) -> Array:
    rows = np.arange(len(values))
    if spots.replacement == "neighbour":
        chosen = values[rows, usable.argmax(axis=1)]
    else:
        ordered = np.sort(np.where(usable[..., None], values, np.inf), axis=1)
        chosen = ordered[rows, usable.sum(axis=1) // 2]
    return np.where(usable.any(axis=1)[:, None], chosen, 0)  # 0 is the data's mean
