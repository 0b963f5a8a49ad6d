"""StarDist's targets for a patch, computed from whole objects.

In a small patch most objects cross the edge, so targets computed inside it would be cut short.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numba import njit, types
from scipy.ndimage import find_objects

from napari_metal_trainer.core.base import Array
from napari_metal_trainer.core.model.networks import StarDistNetwork
from napari_metal_trainer.core.outlines.kernels import compiled
from napari_metal_trainer.core.outlines.rays import in_3d, rays_of
from napari_metal_trainer.core.run.dataset import Block
from napari_metal_trainer.engine.training.patches import StagedData, Window

FAR = 1e12
STAIRS = 0.07
"""In voxels: how much sooner a ray leaves a staircase of voxels than its smooth surface."""


@dataclass(frozen=True, eq=False)
class LabelledBlock:
    block: Block
    boxes: Array
    """By id, each object's start and stop in three dimensions. Zeros for an unused id."""

    @classmethod
    def index(cls, block: Block, data: StagedData) -> "LabelledBlock":
        found = find_objects(data.labels(block).reshape((1, *data.labels(block).shape)[-3:]))
        sides = (
            [(s.start, s.stop) for s in box] if box else [(0, 0)] * 3 for box in (None, *found)
        )
        return cls(block, np.array(list(sides), np.int64).swapaxes(1, 2).copy())

    @property
    def ids(self) -> list[int]:
        return list(np.flatnonzero(self.boxes[:, 1, 0]).tolist())


class Targets:
    def __init__(self, network: StarDistNetwork, data: StagedData) -> None:
        self._network, self._data = network, data
        self._directions = rays_of(network).directions[:, -network.ndim :]
        self._stretch = _stretch(network)
        self._spacing = np.array((1, 1, 1, *(network.anisotropy or ()))[-3:], np.float32)

    def fill(self, source: LabelledBlock, window: Window, centrality: Array, rays: Array) -> Array:
        """Write a patch's targets into zeroed arrays. Returns its labels on the grid."""
        whole, grid = self._data.labels(source.block), self._network.grid
        labels = window.cut_labels(whole)[tuple(slice(None, None, step) for step in grid)]
        cells = np.flatnonzero(labels > 0)
        cells = cells[np.argsort(labels.ravel()[cells], kind="stable")]
        voxels = window.in_block(np.transpose(np.unravel_index(cells, labels.shape)) * grid)
        # The rays are not symmetric, so their directions are mirrored, never their lengths.
        directions = window.in_block(self._directions) - window.in_block(np.zeros(len(grid)))
        _measure(
            whole if whole.ndim == 3 else whole[None],
            source.boxes,
            self._spacing,
            cells,
            in_3d(voxels).astype(np.int64),
            in_3d(directions),
            self._stretch,
            centrality.reshape(-1),
            rays.reshape(-1, rays.shape[-1]),
        )
        return labels

    def mean_rays(self, objects: Sequence[tuple[LabelledBlock, int]]) -> Array:
        network = self._network
        lengths = [np.empty((0, network.rays), np.float32)]
        for source, label in objects:
            start, stop = source.boxes[label, :, -network.ndim :]
            cells, window = (
                -((start - stop) // network.grid),
                Window(tuple(start), tuple(stop - start)),
            )
            rays = np.zeros((*cells, network.rays), np.float32)
            labels = self.fill(source, window, np.zeros(cells, np.float32), rays)
            lengths.append(rays[labels == label])
        inside = np.concatenate(lengths)
        return np.asarray(inside.mean(axis=0) if len(inside) else np.ones(network.rays))


def _stretch(network: StarDistNetwork) -> float:
    """Flat faces between the rays' tips cut corners. Longer rays give the right volume."""
    round_volume = 4 / 3 * np.pi if network.ndim == 3 else np.pi
    cones = rays_of(network.replace(anisotropy=None)).cones
    return float((round_volume / cones.sum()) ** (1 / network.ndim))


@compiled
def _squared_depths(labels: Array, label: int, box: Array, spacing: Array) -> Array:
    """In an object's box, with a rim of zeros. The image's own border is no edge of the object."""
    size = box[1] - box[0] + 2
    depths = np.zeros((size[0], size[1], size[2]), np.float32)
    for z in range(1, size[0] - 1):
        for y in range(1, size[1] - 1):
            for x in range(1, size[2] - 1):
                if labels[box[0, 0] + z - 1, box[0, 1] + y - 1, box[0, 2] + x - 1] == label:
                    depths[z, y, x] = FAR
    flat, stride, line = depths.reshape(-1), depths.size, np.empty(size.max(), np.float32)
    for axis in range(3):
        length, step = size[axis], spacing[axis] ** 2
        stride //= length
        first, last = int(box[0, axis] == 0), length - 1 - int(box[1, axis] == labels.shape[axis])
        for outer in range(0, len(flat), stride * length):
            for start in range(outer, outer + stride):
                for i in range(length):
                    line[i] = flat[start + i * stride]
                for i in range(1, length - 1):
                    best, away = line[i], 1
                    while step * away * away < best and away < length:
                        if i - away >= first:
                            best = min(best, line[i - away] + step * away * away)
                        if i + away <= last:
                            best = min(best, line[i + away] + step * away * away)
                        away += 1
                    flat[start + i * stride] = best
    return depths


@compiled
def _walks(directions: Array, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """The voxels that each ray enters in an array of this shape, as offsets, and at what length."""
    most = shape[0] + shape[1] + shape[2]
    walks, exits = np.zeros((len(directions), most), np.int64), np.zeros((len(directions), most))
    for ray in range(len(directions)):
        z, y, x = directions[ray, 0], directions[ray, 1], directions[ray, 2]
        dz, dy, dx = 1 / max(abs(z), 1e-9), 1 / max(abs(y), 1e-9), 1 / max(abs(x), 1e-9)
        tz, ty, tx, offset = dz / 2, dy / 2, dx / 2, 0
        for step in range(most):
            exits[ray, step] = length = min(tz, ty, tx)
            if tz == length:
                tz, offset = tz + dz, offset + int(np.sign(z)) * shape[1] * shape[2]
            if ty == length:
                ty, offset = ty + dy, offset + int(np.sign(y)) * shape[2]
            if tx == length:
                tx, offset = tx + dx, offset + int(np.sign(x))
            walks[ray, step] = offset
    return walks, exits


@njit(  # type: ignore[untyped-decorator]
    [
        types.void(
            types.Array(types.int32, 3, "C", readonly=True),
            *(types.int64[:, :, ::1], types.float32[::1], types.int64[::1], types.int64[:, ::1]),
            *(types.float32[:, ::1], types.float64, types.float32[::1], types.float32[:, ::1]),
        )
    ],
    nogil=True,
    cache=True,
    error_model="numpy",
)
def _measure(
    labels: Array,
    boxes: Array,
    spacing: Array,
    cells: Array,
    voxels: Array,
    directions: Array,
    stretch: float,
    centrality: Array,
    rays: Array,
) -> None:
    """The centrality is `edt_prob`'s. Each ray ends where it leaves the object's voxels.

    stardist's go on to the middle of the next voxel, which makes nuclei a tenth too large.
    """
    label, deepest, count = 0, np.float32(1), len(directions)
    depths, walks, exits = (
        np.zeros((1, 1, 1), np.float32),
        np.zeros((count, 1), np.int64),
        np.zeros((count, 1)),
    )
    for i in range(len(cells)):
        z, y, x = voxels[i, 0], voxels[i, 1], voxels[i, 2]
        if labels[z, y, x] != label:
            label = labels[z, y, x]
            depths = _squared_depths(labels, label, boxes[label], spacing)
            deepest = depths.max()
            walks, exits = _walks(directions, depths.shape)
        flat, corner = depths.reshape(-1), boxes[label, 0]
        place = ((z - corner[0] + 1) * depths.shape[1] + y - corner[1] + 1) * depths.shape[2]
        place += x - corner[2] + 1
        centrality[cells[i]] = np.sqrt(flat[place] / deepest)
        for ray in range(count):
            step = 0
            while flat[np.uint64(place + walks[ray, step])] > 0:
                step += 1
            rays[cells[i], ray] = stretch * exits[ray, step] + STAIRS
