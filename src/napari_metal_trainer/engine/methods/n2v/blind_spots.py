"""Hides voxels from the network, so that it has to tell them from their surroundings."""

from math import prod

import numpy as np

from napari_metal_trainer.core.base import Array
from napari_metal_trainer.core.plan import BlindSpots

NEIGHBOURS_DRAWN = 8
MOST_FOR_MEDIAN = 128


def blind(patches: Array, real: Array, spots: BlindSpots, rng: np.random.Generator) -> Array:
    """Hide voxels of a batch in place, in all channels alike. Returns the blind spots' mask.

    `real` is False where a patch is padding.
    """
    candidates = np.flatnonzero(real)
    count = max(1, round(len(candidates) * spots.percent / 100))
    mask = np.zeros(real.shape, bool)
    mask.flat[rng.choice(candidates, count, replace=False, shuffle=False)] = True
    hidden = _along_streaks(mask, spots) & real
    # A replacement never comes from a hidden voxel, so no blind spot's value gets back in.
    shape = (len(real), *(n + 2 * spots.radius for n in real.shape[1:]))
    inner = (slice(None), *[slice(spots.radius, -spots.radius)] * (real.ndim - 1))
    usable = np.full((*shape, patches.shape[-1]), np.inf, patches.dtype)
    np.copyto(usable[inner], patches, where=(real & ~hidden)[..., None])
    places = np.arange(prod(shape)).reshape(shape)
    window = places[0][(slice(2 * spots.radius + 1),) * (real.ndim - 1)].ravel()
    voxels = places[inner][hidden]
    sources = voxels[:, None] + _some_of(window - window[len(window) // 2], len(voxels), spots, rng)
    patches[hidden] = _choose(usable.reshape(places.size, -1).take(sources, axis=0), spots)
    return mask


def _along_streaks(mask: Array, spots: BlindSpots) -> Array:
    """structN2V: the voxels that share a blind spot's noise are hidden with it."""
    if spots.struct_axis is None:
        return mask
    hidden = mask.copy()
    source, target = (array.swapaxes(0, 1 + spots.struct_axis) for array in (mask, hidden))
    for shift in range(1, spots.struct_radius + 1):
        target[shift:] |= source[:-shift]
        target[:-shift] |= source[shift:]
    return hidden


def _some_of(window: Array, voxels: int, spots: BlindSpots, rng: np.random.Generator) -> Array:
    """The offsets that each voxel looks at."""
    if spots.replacement == "neighbour":
        return rng.choice(window, (voxels, NEIGHBOURS_DRAWN))
    return (
        window if len(window) <= MOST_FOR_MEDIAN else rng.choice(window, (voxels, MOST_FOR_MEDIAN))
    )


def _choose(values: Array, spots: BlindSpots) -> Array:
    """Of (voxels, neighbours, channels), which are infinite where they must not be used."""
    rows, usable = np.arange(len(values)), values[..., 0] < np.inf
    if spots.replacement == "neighbour":
        chosen = values[rows, usable.argmax(axis=1)]
    else:
        chosen = np.sort(values, axis=1)[rows, usable.sum(axis=1) // 2]
    return np.where(chosen < np.inf, chosen, 0)  # 0 is the data's mean
