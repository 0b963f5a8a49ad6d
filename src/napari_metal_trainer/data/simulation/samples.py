"""Simulated confocal stacks of nuclei, for the sample data and for tests."""

import numpy as np
from skimage.segmentation import relabel_sequential

from napari_metal_trainer.core.base import Array, Shape
from napari_metal_trainer.data.simulation.microscope import Optics, counted, light_of
from napari_metal_trainer.data.simulation.space import RADIUS, Space
from napari_metal_trainer.data.simulation.specimen import Specimen, grow

VOXEL_SIZE_UM = (1.5, 0.75, 0.75)
RADIUS_UM = 4.6
CAMERA_OFFSET, BACKGROUND = 100, 0.05


def simulated_nuclei(
    seed: int = 0, shape: Shape = (32, 128, 128), voxel_size_um: tuple[float, ...] = VOXEL_SIZE_UM
) -> tuple[Array, Array]:
    """A uint16 image of textured, touching nuclei, and its labels. `shape` is ZYX or YX."""
    rng = np.random.default_rng(seed)
    light, labels = _specimen(rng, shape, voxel_size_um)
    return _photograph(rng, 80 * light, gain=8), labels


def simulated_noisy_stack(seed: int = 0, shape: Shape = (32, 128, 128)) -> tuple[Array, Array]:
    """A uint16 image taken with very little light, and the float32 image without its noise."""
    rng = np.random.default_rng(seed)
    photons, gain = 11 * _specimen(rng, shape, VOXEL_SIZE_UM)[0], 30
    return _photograph(rng, photons, gain), gain * photons + CAMERA_OFFSET


def _photograph(rng: np.random.Generator, photons: Array, gain: float) -> Array:
    counts = gain * counted(rng, photons, 0.5) + CAMERA_OFFSET
    return np.asarray(counts.round().clip(0, 65535), np.uint16)


def _specimen(
    rng: np.random.Generator, shape: Shape, voxel_size_um: tuple[float, ...]
) -> tuple[Array, Array]:
    step = np.multiply(voxel_size_um[-len(shape) :], RADIUS / RADIUS_UM)
    space = Space(rng, shape, tuple(step.tolist()))
    room = np.prod(np.maximum(space.size / (3 * RADIUS), 1))
    dye, labels = grow(space, Specimen(most=round(room), spacing=0.9, margin=RADIUS / 2))
    ids = relabel_sequential(labels)[0]
    return light_of(space, Optics(), dye) + BACKGROUND, ids.astype(np.int32)
