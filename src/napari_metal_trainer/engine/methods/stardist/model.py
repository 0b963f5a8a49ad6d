"""stardist's shapes and post-processing for a `StarDistNetwork`."""

import numpy as np
from stardist import Rays_GoldenSpiral
from stardist.geometry import polygons_to_label, polyhedron_to_label, star_dist
from stardist.nms import non_maximum_suppression_3d_sparse, non_maximum_suppression_sparse

from napari_metal_trainer.core.base import Array, Shape
from napari_metal_trainer.core.model.networks import StarDistNetwork
from napari_metal_trainer.engine.methods.stardist.duplicates import survivors

SHORTEST_RAY = 1e-3  # as in stardist's own prediction
BORDER = 2


def candidate_cells(cells: Shape) -> tuple[slice, ...]:
    """The grid cells that may propose an object: as in stardist, none at the very edge.

    A very thin stack is all edge, and stardist would find nothing in it.
    """
    return tuple(slice(BORDER, n - BORDER) if n >= 4 * BORDER else slice(0, n) for n in cells)


class Geometry:
    """stardist's star-convex shapes, the same way in 2D and 3D."""

    def __init__(self, network: StarDistNetwork) -> None:
        self._network = network
        self._rays = None
        if network.ndim == 3:
            self._rays = Rays_GoldenSpiral(network.rays, anisotropy=network.anisotropy)

    def ray_lengths(self, mask: Array, points: Array) -> Array:
        """The distances to the mask's edge from some of its points, which lie on one grid."""
        if self._rays is None:
            grid = self._network.grid
            shift = -points[0] % grid
            aligned = np.pad(mask.astype(np.uint16), [(n, 0) for n in shift])
            lengths = star_dist(aligned, self._network.rays, grid=grid)
            return np.asarray(lengths[tuple(((points + shift) // grid).T)])
        # Only training needs it, and it takes a moment to load.
        from napari_metal_trainer.engine.methods.stardist.ray_lengths import ray_lengths_3d

        floats = (np.ascontiguousarray(a, np.float32) for a in (points, self._rays.vertices))
        return np.asarray(ray_lengths_3d(np.ascontiguousarray(mask), *floats))

    def suppress(
        self, points: Array, probabilities: Array, rays: Array, overlap: float
    ) -> tuple[Array, Array, Array]:
        """The candidates that survive non-maximum suppression, the most probable first."""
        rays = np.maximum(rays, SHORTEST_RAY)

        def among(some: Array) -> Array:
            return np.asarray(
                some[self.kept(points[some], probabilities[some], rays[some], overlap)]
            )

        kept = survivors(among, self.boxes(points, rays), probabilities, overlap)
        return points[kept], probabilities[kept], rays[kept]

    def kept(self, points: Array, probabilities: Array, rays: Array, overlap: float) -> Array:
        """The survivors' indices, by stardist's suppression. No ray may be under SHORTEST_RAY."""
        if not len(points):
            return np.empty(0, int)
        shapes = rays, probabilities, points
        if self._rays is None:
            *_, kept = non_maximum_suppression_sparse(*shapes, nms_thresh=overlap)
        else:
            *_, kept = non_maximum_suppression_3d_sparse(*shapes, self._rays, nms_thresh=overlap)
        return np.asarray(kept)

    def boxes(self, points: Array, rays: Array) -> Array | None:
        """Each 3D candidate's lowest and highest corner. Polygons are quick enough without."""
        if self._rays is None:
            return None
        reaches = (rays * directions for directions in self._rays.vertices.T)
        corners = np.array([(reach.min(axis=1), reach.max(axis=1)) for reach in reaches]).T
        return np.asarray(points[:, None] + corners, np.float32)

    def render(self, points: Array, probabilities: Array, rays: Array, shape: Shape) -> Array:
        """Candidate i gets id i + 1; where two overlap, the more probable one wins."""
        if not len(points):
            return np.zeros(shape, np.int32)
        if self._rays is None:
            labels = polygons_to_label(rays, points, shape, prob=probabilities)
        else:
            labels = polyhedron_to_label(
                rays, points, self._rays, shape, prob=probabilities, verbose=False
            )
        return np.asarray(labels, np.int32)
