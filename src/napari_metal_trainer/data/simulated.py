"""Simulated confocal stacks of nuclei, for the sample data and for tests."""

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from napari_metal_trainer.core.base import Array, Shape

VOXEL_SIZE_UM = (1.5, 0.75, 0.75)
_RADIUS_UM = 4.6
_CAMERA_OFFSET = 100


def simulated_nuclei(seed: int = 0, shape: Shape = (32, 128, 128)) -> tuple[Array, Array]:
    """A uint16 image of textured, touching nuclei, and its labels. `shape` is ZYX or YX."""
    rng = np.random.default_rng(seed)
    light, labels = _specimen(rng, shape)
    return _photograph(rng, 90 * light, gain=8), labels


def simulated_noisy_stack(seed: int = 0, shape: Shape = (32, 128, 128)) -> tuple[Array, Array]:
    """A uint16 image taken with very little light, and the float32 image without its noise."""
    rng = np.random.default_rng(seed)
    photons, gain = 12 * _specimen(rng, shape)[0], 30
    return _photograph(rng, photons, gain), (gain * photons + _CAMERA_OFFSET).astype(np.float32)


def _photograph(rng: np.random.Generator, photons: Array, gain: float) -> Array:
    counts = gain * rng.poisson(photons) + rng.normal(_CAMERA_OFFSET, gain / 2, photons.shape)
    return np.asarray(counts.round().clip(0, 65535), np.uint16)


def _specimen(rng: np.random.Generator, shape: Shape) -> tuple[Array, Array]:
    """The light that reaches the detector, about 1 in a nucleus, and the labels."""
    volume = (1, *shape)[-3:]
    labels = _nuclei(rng, volume)
    brightness = rng.uniform(0.5, 1.3, labels.max() + 1).astype(np.float32)
    brightness[0] = 0
    chromatin = np.exp(0.3 * _smooth_noise(rng, volume, 0.8))
    nucleoli = np.where(_smooth_noise(rng, volume, 1.2) > 1.6, 0.45, 1)
    dye = brightness[labels] * chromatin * nucleoli
    dye[ndimage.maximum_filter(labels, (1, 3, 3)) != labels] *= 0.6  # envelopes between neighbours
    haze = _blur(dye, (6, 4, 4))
    depth_um = VOXEL_SIZE_UM[0] * np.arange(volume[0])[:, None, None]
    light = (_blur(dye, (1.1, 0.55, 0.55)) + 0.25 * haze + 0.05) * np.exp(-depth_um / 110)
    return light.reshape(shape), labels.reshape(shape)


def _blur(image: Array, sigma_um: float | tuple[float, ...]) -> Array:
    return np.asarray(ndimage.gaussian_filter(image, np.divide(sigma_um, VOXEL_SIZE_UM)))


def _smooth_noise(rng: np.random.Generator, shape: Shape, sigma_um: float) -> Array:
    noise = _blur(rng.standard_normal(shape, np.float32), sigma_um)
    return np.asarray(noise / (noise.std() or 1))


def _centres(rng: np.random.Generator, shape: Shape) -> Array:
    """In µm; close enough for some nuclei to press against each other."""
    size = np.subtract(shape, 1) * VOXEL_SIZE_UM
    margin = np.minimum(size / 2, _RADIUS_UM / 2)
    wanted = max(1, round(float(np.prod(np.maximum(size / (3.0 * _RADIUS_UM), 1)))))
    centres = np.empty((0, 3))
    for centre in rng.uniform(margin, size - margin, (10 * wanted, 3)):
        if (np.linalg.norm(centres - centre, axis=1) > 1.8 * _RADIUS_UM).all():
            centres = np.vstack([centres, centre])
        if len(centres) == wanted:
            break
    return centres


def _nuclei(rng: np.random.Generator, shape: Shape) -> Array:
    """Dented ellipsoids. Where two overlap, a voxel goes to the one it lies deeper in."""
    labels = np.zeros(shape, np.int32)
    nearest = np.ones(shape, np.float32)
    dents = 1 + 0.05 * _smooth_noise(rng, shape, 2.5)
    reach = 1.8 * _RADIUS_UM
    for number, centre in enumerate(_centres(rng, shape), 1):
        low = np.maximum((centre - reach) // VOXEL_SIZE_UM, 0).astype(int)
        high = np.minimum((centre + reach) // VOXEL_SIZE_UM + 1, shape).astype(int)
        around = tuple(map(slice, low, high))
        position = np.moveaxis(np.mgrid[around], 0, -1) * VOXEL_SIZE_UM - centre
        radii = _RADIUS_UM * rng.uniform(0.88, 1.12) * rng.uniform((0.8, 0.9, 1), (1, 1.1, 1.3))
        turned = position @ Rotation.from_quat(rng.normal(size=4)).as_matrix()
        distance = np.linalg.norm(turned / radii, axis=-1) * dents[around]
        inside = distance < nearest[around]
        labels[around][inside] = number
        nearest[around][inside] = distance[inside]
    return labels
