"""The lengths of 3D rays, equal to `star_dist3D`'s, from chosen points only.

stardist does every point of an array and holds the GIL, which took a third of a step's time.
"""

import numpy as np
from numba import njit

from napari_metal_trainer.core.base import Array


@njit(  # type: ignore[untyped-decorator]
    "f4[:, ::1](b1[:, :, ::1], f4[:, ::1], f4[:, ::1])", nogil=True, cache=True
)
def ray_lengths_3d(mask: Array, points: Array, directions: Array) -> Array:
    """To the first voxel outside the mask, in steps of one direction vector."""
    lengths = np.empty((len(points), len(directions)), np.float32)
    depth, height, width = mask.shape
    for i in range(len(points)):
        for ray in range(len(directions)):
            dz = dy = dx = np.float32(0)
            inside = True
            while inside:
                dz += directions[ray, 0]
                dy += directions[ray, 1]
                dx += directions[ray, 2]
                z = int(np.rint(points[i, 0] + dz))
                y = int(np.rint(points[i, 1] + dy))
                x = int(np.rint(points[i, 2] + dx))
                inside = 0 <= z < depth and 0 <= y < height and 0 <= x < width and mask[z, y, x]
            lengths[i, ray] = np.sqrt(np.rint(dz) ** 2 + np.rint(dy) ** 2 + np.rint(dx) ** 2)
    return lengths
