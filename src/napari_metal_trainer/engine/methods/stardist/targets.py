"""StarDist's targets for a patch, computed from whole objects.

In a small patch most objects cross the edge, so targets computed inside it would be cut short.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy.ndimage import distance_transform_edt, find_objects

from napari_metal_trainer.core.arrays.volumes import Slices
from napari_metal_trainer.core.base import Array
from napari_metal_trainer.core.jobs.workload import SHAPE_CACHE_BYTES
from napari_metal_trainer.core.model.networks import StarDistNetwork
from napari_metal_trainer.core.outlines.rays import in_3d, rays_of
from napari_metal_trainer.core.run.dataset import Block
from napari_metal_trainer.engine.training.patches import StagedData, Window

STAIRS = 0.07
"""In voxels: how much sooner a ray leaves a staircase of voxels than its smooth surface."""


@dataclass(frozen=True)
class LabelledBlock:
    block: Block
    boxes: dict[int, Slices]
    """Each object's bounding box, by id."""

    @classmethod
    def index(cls, block: Block, data: StagedData) -> "LabelledBlock":
        boxes = find_objects(data.labels(block))
        return cls(block, {i: bounds for i, bounds in enumerate(boxes, 1) if bounds})


class Targets:
    def __init__(self, network: StarDistNetwork, data: StagedData) -> None:
        self._network, self._data = network, data
        self._directions = rays_of(network).directions
        self._stretch = _stretch(network)
        self._on_grid = tuple(slice(None, None, step) for step in network.grid)
        self._cache: dict[tuple[str, int], tuple[Array, Array]] = {}
        self._cached_bytes = 0

    def fill(self, source: LabelledBlock, window: Window, centrality: Array, rays: Array) -> Array:
        """Write a patch's targets into zeroed arrays. Returns its labels on the grid."""
        labels = window.cut_labels(self._data.labels(source.block))[self._on_grid]
        cells = np.flatnonzero(labels > 0)
        ids = labels.ravel()[cells]
        voxels = np.transpose(np.unravel_index(cells, labels.shape)) * self._network.grid
        # The rays are not symmetric, so their directions are mirrored, never their lengths.
        corner = window.in_block(np.zeros(labels.ndim))
        directions = window.in_block(self._directions[:, -labels.ndim :]) - corner
        given = cells, ids, in_3d(window.in_block(voxels)), in_3d(directions), self._stretch
        out = centrality.reshape(-1), rays.reshape(-1, rays.shape[-1])
        for label in np.unique(ids).tolist():
            _measure(label, *self._centrality(source, label), *given, *out)
        return labels

    def mean_rays(self, objects: Sequence[tuple[LabelledBlock, int]]) -> Array:
        lengths = [np.empty((0, self._network.rays), np.float32)]
        for source, label in objects:
            start, shape = zip(
                *((s.start, s.stop - s.start) for s in source.boxes[label]), strict=True
            )
            cells = tuple(-(-n // step) for n, step in zip(shape, self._network.grid, strict=True))
            rays = np.zeros((*cells, self._network.rays), np.float32)
            labels = self.fill(source, Window(start, shape), np.zeros(cells, np.float32), rays)
            lengths.append(rays[labels == label])
        inside = np.concatenate(lengths)
        return np.asarray(inside.mean(axis=0) if len(inside) else np.ones(self._network.rays))

    def _centrality(self, source: LabelledBlock, label: int) -> tuple[Array, Array]:
        """The corner of an object's box, and its distance to its edge, scaled as in `edt_prob`."""
        key = (source.block.image, label)
        if (cached := self._cache.get(key)) is not None:
            return cached
        bounds, labels = source.boxes[label], self._data.labels(source.block)
        mask = labels[bounds] == label
        # The image's own border is no edge of the object.
        margins = [
            (int(side.start > 0), int(side.stop < size))
            for side, size in zip(bounds, labels.shape, strict=True)
        ]
        if mask.all() and not np.any(margins):
            margins = [(1, 1)] * mask.ndim
        distance = distance_transform_edt(np.pad(mask, margins), self._network.anisotropy)
        inner = tuple(slice(m[0], m[0] + n) for m, n in zip(margins, mask.shape, strict=True))
        shape = np.array(distance[inner] / distance.max(), np.float32, order="C", ndmin=3)
        found = in_3d(np.array([side.start for side in bounds])), shape
        if self._cached_bytes + shape.nbytes <= SHAPE_CACHE_BYTES:
            self._cache[key] = found
            self._cached_bytes += shape.nbytes
        return found


def _stretch(network: StarDistNetwork) -> float:
    """Flat faces between the rays' tips cut corners. Longer rays give the right volume."""
    round_volume = 4 / 3 * np.pi if network.ndim == 3 else np.pi
    cones = rays_of(network.replace(anisotropy=None)).cones
    return float((round_volume / cones.sum()) ** (1 / network.ndim))


@njit(  # type: ignore[untyped-decorator]
    "void(i8, f4[::1], f4[:, :, ::1], i8[::1], i4[::1], f4[:, ::1], f4[:, ::1], f8, f4[::1], "
    "f4[:, ::1])",
    nogil=True,
    cache=True,
)
def _measure(
    label: int,
    corner: Array,
    shape: Array,
    cells: Array,
    ids: Array,
    points: Array,
    directions: Array,
    stretch: float,
    centrality: Array,
    rays: Array,
) -> None:
    """Each ray ends where it leaves the object's voxels.

    stardist's go on to the middle of the next voxel, which makes nuclei a tenth too large.
    """
    depth, height, width = shape.shape
    crossing = 1 / np.maximum(np.abs(directions), np.float32(1e-9))
    steps = np.sign(directions).astype(np.int64)
    for i in range(len(cells)):
        if ids[i] != label:
            continue
        z0, y0 = int(points[i, 0] - corner[0]), int(points[i, 1] - corner[1])
        x0 = int(points[i, 2] - corner[2])
        centrality[cells[i]] = shape[z0, y0, x0]
        for ray in range(len(directions)):
            dz, dy, dx = crossing[ray, 0], crossing[ray, 1], crossing[ray, 2]
            sz, sy, sx = steps[ray, 0], steps[ray, 1], steps[ray, 2]
            z, y, x, tz, ty, tx, length = z0, y0, x0, dz / 2, dy / 2, dx / 2, 0.0
            while 0 <= z < depth and 0 <= y < height and 0 <= x < width and shape[z, y, x] > 0:
                length = min(tz, ty, tx)
                along_z, along_y, along_x = tz == length, ty == length, tx == length
                z, y, x = z + sz * along_z, y + sy * along_y, x + sx * along_x
                tz, ty, tx = tz + dz * along_z, ty + dy * along_y, tx + dx * along_x
            rays[cells[i], ray] = stretch * length + STAIRS
