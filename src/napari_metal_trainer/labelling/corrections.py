"""Copies predicted nuclei into the user's labels, and leaves the user's own work as it is."""

from collections.abc import Sequence

import numpy as np

from napari_metal_trainer.core.base import Array
from napari_metal_trainer.core.run.dataset import Dataset
from napari_metal_trainer.core.settings import Region

TAKEN_SHARE = 0.2
"""A prediction with more than this on the user's work is a nucleus that they have dealt with."""


def additions(
    labels: Array,
    predictions: Array,
    box: tuple[slice, ...],
    first_id: int,
    erased: Array | None = None,
) -> Array:
    """What to add to `labels`: new ids from `first_id` on, and 0 wherever nothing changes.

    A nucleus that reaches into `box` is copied whole, since half of one would be a wrong label.
    `erased` marks voxels that were copied before, and that the user has removed since.
    """
    taken = labels != 0 if erased is None else (labels != 0) | erased
    sizes = np.bincount(predictions.ravel(), minlength=1)
    covered = np.bincount(predictions[taken], minlength=len(sizes))
    wanted = np.zeros(len(sizes), bool)
    wanted[predictions[box][~taken[box]]] = True
    wanted &= covered <= TAKEN_SHARE * sizes
    wanted[0] = False
    new_ids = np.where(wanted, np.cumsum(wanted) + (first_id - 1), 0)
    return np.where(taken, 0, new_ids[predictions])


def finished_regions(
    earlier: Sequence[Region], dataset: Dataset, source: int, name: str, new: Sequence[Region]
) -> list[Region]:
    """The boxes of one of a run's images after corrections. None, if it needs none."""
    if own := [region for region in earlier if region.image in (source, name)]:
        return [*own, *new]
    samples = (dataset.samples[block.sample] for block in dataset.blocks)
    whole = {info.time: info.shape for info in samples if info.source == source}
    # A box at a time point that is labelled throughout would leave the rest of it out.
    if not (elsewhere := [r for r in new if r.time is not None and r.time not in whole]):
        return []
    kept = (Region(start=(0,) * len(s), stop=s, image=source, time=t) for t, s in whole.items())
    return [*kept, *elsewhere]
