"""Spares stardist's 3D suppression the candidates that plainly repeat a survivor.

Most candidates of a nucleus have nearly the same outline, and stardist spends milliseconds on
each, intersecting polyhedra, to find that out.
"""

from collections.abc import Callable

import numpy as np
from scipy.spatial import KDTree

from napari_metal_trainer.core.base import Array

MARGIN = 0.25
"""Ellipsoids whose boxes have an IoU of t + MARGIN overlap by far more than t."""
CHUNK = 100_000
"""Candidates are compared this many at a time, to bound the temporary arrays."""


def survivors(
    suppress: Callable[[Array], Array], boxes: Array | None, probabilities: Array, overlap: float
) -> Array:
    """What `suppress` would keep of all candidates. It takes and returns their indices.

    `boxes` is (candidates, 2, axes): each one's lowest and highest corner.
    """
    count = len(probabilities)
    if boxes is None or not count:
        return suppress(np.arange(count))
    chunks = [slice(start, start + CHUNK) for start in range(0, count, CHUNK)]
    leaders = [chunk.start + _leaders(boxes[chunk], probabilities[chunk]) for chunk in chunks]
    likely = suppress(np.concatenate(leaders))
    while len(likely):
        tree = KDTree(boxes[likely].mean(axis=1))
        others, repeated = [], np.zeros(count, bool)
        for chunk in chunks:
            nearest = likely[tree.query(boxes[chunk].mean(axis=1))[1]]
            repeats = probabilities[chunk] < probabilities[nearest]
            repeats &= _iou(boxes[chunk], boxes[nearest]) > overlap + MARGIN
            repeated[nearest[repeats]] = True
            others.append(chunk.start + np.flatnonzero(~repeats))
        kept = suppress(np.concatenate(others))
        if repeated[kept].sum() == repeated.sum():
            return kept
        likely = np.intersect1d(likely, kept)  # only a survivor can suppress
    return suppress(np.arange(count))


def _leaders(boxes: Array, probabilities: Array) -> Array:
    """The most probable candidate in each cell of half an object's size."""
    cell = np.maximum(np.median(boxes[:, 1] - boxes[:, 0], axis=0) / 2, 1)
    order = np.argsort(-probabilities, kind="stable")
    firsts = np.unique(boxes.mean(axis=1)[order] // cell, axis=0, return_index=True)[1]
    return np.sort(order[firsts])


def _iou(first: Array, second: Array) -> Array:
    shared = np.minimum(first[:, 1], second[:, 1]) - np.maximum(first[:, 0], second[:, 0])
    both = shared.clip(0).prod(axis=1)
    volumes = sum((boxes[:, 1] - boxes[:, 0]).prod(axis=1) for boxes in (first, second))
    return np.asarray(both / (volumes - both))
