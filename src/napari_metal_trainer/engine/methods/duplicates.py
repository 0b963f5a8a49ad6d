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


def survivors(
    suppress: Callable[[Array], Array], boxes: Array, probabilities: Array, overlap: float
) -> Array:
    """What `suppress` would keep of all candidates. It takes and returns their indices.

    `boxes` is (candidates, 2, axes): each one's lowest and highest corner.
    """
    centres = boxes.mean(axis=1)
    cell = np.maximum(np.median(boxes[:, 1] - boxes[:, 0], axis=0) / 2, 1)
    order = np.argsort(-probabilities, kind="stable")
    firsts = np.unique(centres[order] // cell, axis=0, return_index=True)[1]
    likely = suppress(np.sort(order[firsts]))
    while len(likely):
        nearest = likely[KDTree(centres[likely]).query(centres)[1]]
        repeats = probabilities < probabilities[nearest]
        repeats &= _iou(boxes, boxes[nearest]) > overlap + MARGIN
        kept = suppress(np.flatnonzero(~repeats))
        if np.isin(nearest[repeats], kept).all():
            return kept
        likely = np.intersect1d(likely, kept)  # only a survivor can suppress
    return suppress(np.arange(len(boxes)))


def _iou(first: Array, second: Array) -> Array:
    shared = np.minimum(first[:, 1], second[:, 1]) - np.maximum(first[:, 0], second[:, 0])
    both = shared.clip(0).prod(axis=1)
    volumes = sum((boxes[:, 1] - boxes[:, 0]).prod(axis=1) for boxes in (first, second))
    return np.asarray(both / (volumes - both))
