"""StarDist's targets for a patch, computed from whole objects.

In a small patch most objects cross the edge, so targets computed inside it would be cut short.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import distance_transform_edt, find_objects

from napari_metal_trainer.core.base import Array
from napari_metal_trainer.core.jobs.workload import SHAPE_CACHE_BYTES
from napari_metal_trainer.core.model.networks import StarDistNetwork
from napari_metal_trainer.core.run.dataset import Block
from napari_metal_trainer.engine.methods.stardist.model import Geometry
from napari_metal_trainer.engine.training.patches import StagedData, Window


@dataclass(frozen=True)
class LabelledBlock:
    block: Block
    boxes: dict[int, tuple[slice, ...]]
    """Each object's bounding box, by id."""

    @classmethod
    def index(cls, block: Block, data: StagedData) -> "LabelledBlock":
        boxes = find_objects(data.labels(block))
        return cls(block, {i: bounds for i, bounds in enumerate(boxes, 1) if bounds})


class Targets:
    def __init__(self, network: StarDistNetwork, geometry: Geometry, data: StagedData) -> None:
        self._network = network
        self._geometry = geometry
        self._data = data
        self._grid = np.array(network.grid)
        self._on_grid = tuple(slice(None, None, step) for step in network.grid)
        self._cache: dict[tuple[str, int], Array] = {}
        self._cached_bytes = 0

    def fill(self, source: LabelledBlock, window: Window, centrality: Array, rays: Array) -> Array:
        """Write a patch's targets into zeroed arrays. Returns its labels on the grid."""
        labels = window.cut_labels(self._data.labels(source.block))[self._on_grid]
        cells = np.argwhere(labels > 0)
        ids = labels[tuple(cells.T)]
        for label in np.unique(ids).tolist():
            shape, own = self._centrality(source, label), cells[ids == label]
            start = np.array([side.start for side in source.boxes[label]])
            points = own * self._grid - window.locate(start, shape.shape)
            # The rays are not symmetric, so the object is mirrored, never its targets.
            oriented, here = window.orient(shape), tuple(own.T)
            centrality[here] = oriented[tuple(points.T)]
            rays[here] = self._geometry.ray_lengths(oriented > 0, points)
        return labels

    def mean_rays(self, objects: Sequence[tuple[LabelledBlock, int]]) -> Array:
        lengths = [np.empty((0, self._network.rays), np.float32)]
        for source, label in objects:
            mask = self._centrality(source, label) > 0
            if len(points := np.argwhere(mask[self._on_grid]) * self._grid):
                lengths.append(self._geometry.ray_lengths(mask, points))
        inside = np.concatenate(lengths)
        return np.asarray(inside.mean(axis=0) if len(inside) else np.ones(self._network.rays))

    def _centrality(self, source: LabelledBlock, label: int) -> Array:
        """Within its box, the object's distance to its edge, scaled to 1 as in `edt_prob`."""
        key = (source.block.image, label)
        if (cached := self._cache.get(key)) is not None:
            return cached
        bounds = source.boxes[label]
        mask = self._data.labels(source.block)[bounds] == label
        # The image's own border is no edge of the object.
        margins = [
            (int(side.start > 0), int(side.stop < size))
            for side, size in zip(bounds, source.block.shape, strict=True)
        ]
        if mask.all() and not np.any(margins):
            margins = [(1, 1)] * mask.ndim
        distance = distance_transform_edt(np.pad(mask, margins), self._network.anisotropy)
        inner = tuple(slice(m[0], m[0] + n) for m, n in zip(margins, mask.shape, strict=True))
        shape = np.asarray(distance[inner] / distance.max(), np.float32)
        if self._cached_bytes + shape.nbytes <= SHAPE_CACHE_BYTES:
            self._cache[key] = shape
            self._cached_bytes += shape.nbytes
        return shape
