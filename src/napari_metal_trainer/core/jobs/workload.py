"""The engine's own bounds, which the memory estimate has to know too."""

from math import prod

from napari_metal_trainer.core.base import Shape

PREFETCHED_BATCHES = 2
RESIDENT_DATA_BYTES = 256 * 10**6
"""Staged data up to this size is kept in memory; more is read patch by patch."""
SHAPE_CACHE_BYTES = 64 * 10**6


def validation_batches(batch_bytes: int) -> int:
    return max(1, min(16, 64 * 10**6 // batch_bytes))


def held_out_crop(block: Shape, patch: Shape, micro_batch: int) -> Shape:
    """The size of the equal parts of a held-out block that are predicted in one piece.

    It follows the training step's size, so that a fallback for memory shrinks it too.
    """
    voxels = min(2**20, 32 * micro_batch * prod(patch))
    parts = [1] * len(block)
    while prod(crop := tuple(-(-n // k) for n, k in zip(block, parts, strict=True))) > voxels:
        parts[max(range(len(crop)), key=lambda axis: crop[axis] / patch[axis])] += 1
    return crop
