"""Random specimens under random microscopes, for the starters to learn from."""

import numpy as np
from scipy.ndimage import gaussian_filter

from napari_metal_trainer.core.base import Array, Shape
from napari_metal_trainer.data.simulation.dice import Dice
from napari_metal_trainer.data.simulation.doubts import cut_out_raggedly, lumps, overlooking
from napari_metal_trainer.data.simulation.microscope import Optics, black_outside, counted, light_of
from napari_metal_trainer.data.simulation.space import RADIUS, Space, resized
from napari_metal_trainer.data.simulation.specimen import Specimen, grow

SIZE_SPREAD = 0.3
"""Sizes are never known exactly, so whole specimens are this much larger or smaller."""


def any_nuclei(seed: int, shape: Shape, width: float, doubts: bool = False) -> tuple[Array, Array]:
    """A normalised image with nuclei about `width` voxels across, or with none, and its labels.

    With `doubts`, it may also show things that are like nuclei, and have no label.
    """
    dice = Dice(np.random.default_rng([seed, len(shape)]))
    step = 2 * RADIUS / width * float(np.exp(dice.between(-SIZE_SPREAD, SIZE_SPREAD)))
    space = Space(dice.rng, shape, (step,) * len(shape))
    planes_apart = dice.factor(1, 0.95 * RADIUS / step) if dice.chance(0.8) else 1.0
    dye, labels = grow(space, _specimen(dice, len(shape), planes_apart * step))
    if doubts and dice.chance(0.6):
        dye += lumps(dice, space) * (labels == 0)
    light = light_of(space, _optics(dice, planes_apart * step), dye)
    light /= light[labels > 0].mean() if labels.any() else 1
    image, sampled = _recorded(dice, light, planes_apart)
    if doubts and labels.any() and dice.chance(0.15):
        image = cut_out_raggedly(dice, space, image, light, labels)
    elif labels.any() and dice.chance(0.12):
        image = _cut_out(dice, space, image, resized(sampled, shape), labels)
    image = resized(image, shape)
    low, high = np.percentile(image.ravel()[::7], (1, dice.between(99.3, 99.95)))
    span = high - low + 1e-6
    if doubts:
        labels = overlooking(space, light / span, labels)
    saturation = dice.between(0.6, 1.1) if dice.chance(0.15) else 8
    return ((image - low) / span).clip(-1, saturation).astype(np.float32), labels


def _specimen(dice: Dice, ndim: int, planes_apart: float) -> Specimen:
    # Where planes are close, people follow a nucleus into its blur. Else they mark the sharp ones.
    close = float(np.interp(planes_apart, (2.2, 3.2), (1, 0)))
    most = 0 if dice.chance(0.04) else int(dice.factor(3, 150)) if dice.chance(0.35) else 10**6
    rim = dice.maybe(0.35, 0.2, 2.5) or -dice.maybe(0.35, 0.2, 0.7)
    return Specimen(
        arrangement=dice.rng.choice(
            ["field", "clusters", "shells", "sheet"], p=[0.3, 0.4, 0.15, 0.15]
        ),
        most=most,
        spacing=dice.between(0.72, 1.05) if dice.chance(0.5) else dice.between(0.95, 1.6),
        size_spread=dice.between(0.04, 0.22 if ndim == 3 else 0.35),
        elongation=dice.between(0.03, 0.38),
        flat_lying=dice.chance(0.4),
        stretch_z=float(np.exp(dice.between(-0.25, 0.3))),
        dents=dice.between(0, 1.5),
        gap=dice.between(0, 0.8),
        dividing=dice.maybe(0.5, 0.01, 0.12),
        brightness_spread=dice.between(0.03, 0.5),
        texture=dice.factor(0.04, 0.45),
        grain=dice.factor(0.6, 1.5),
        rim=rim,
        rim_width=dice.between(0.7, 2) if rim > 0 else dice.between(1, 4),
        nucleoli=dice.maybe(0.5, 0.4, 1),
        foci=dice.maybe(0.3, 0.4, 3),
        generosity=dice.between(-0.15, 0.7) + 0.55 * close
        if ndim == 3
        else dice.between(-0.2, 0.5),
        generosity_z=dice.between(0, 0.8 + close) + 1.6 * close,
        cytoplasm=dice.maybe(0.55, 0.03, 0.4),
        tissue=dice.maybe(0.5, 0.02, 0.3),
        specks=dice.maybe(0.4, 0.3, 3),
    )


def _optics(dice: Dice, planes_apart: float) -> Optics:
    blur = dice.factor(0.4, 1.4)
    thick = planes_apart * dice.maybe(0.6, 0.25, 0.7)
    return Optics(
        blur=blur,
        blur_z=min(max(blur * dice.factor(1, 3.2), thick), 0.7 * RADIUS),
        haze=(dice.factor(0.05, 1.5), dice.factor(0.05, 1.5)) if dice.chance(0.7) else (),
        deep_blur=dice.maybe(0.4, 0.3, 1),
        attenuation=dice.between(0, 2) if dice.chance(0.6) else 0,
        shading=dice.between(0, 0.25),
    )


def _recorded(dice: Dice, light: Array, planes_apart: float) -> tuple[Array, Array]:
    """Taken with coarser voxels than the network's, as a real image is: with and without noise."""
    shape, rng = light.shape, dice.rng
    if light.ndim == 3:
        count = max(4, round(len(light) / planes_apart))
        places = ((np.arange(count) + 0.5) * len(light) / count - 0.5)[:, None]
        nearness = np.maximum(1 - abs(np.arange(len(light)) - places), 0).astype(np.float32)
        light = np.tensordot(nearness, light, 1)
        light *= np.exp(
            dice.maybe(0.2, 0.01, 0.08) * rng.standard_normal((count, 1, 1), np.float32)
        )
    pixels = dice.factor(1, 2) if dice.chance(0.4) else 1
    light = resized(light, (*light.shape[:-2], *(round(n / pixels) for n in shape[-2:]))).clip(
        0, 50
    )
    photons, background = dice.factor(3, 1500), dice.factor(0.01, 0.6)
    counts = counted(rng, photons * (light + background), photons * dice.factor(0.004, 0.15))
    noise = counts / photons - background - light
    if dice.chance(0.25):  # as after resizing or averaging
        noise = 1.5 * gaussian_filter(noise, dice.between(0.4, 0.9), axes=(-2, -1))
    return light + noise, light


def _cut_out(dice: Dice, space: Space, image: Array, light: Array, labels: Array) -> Array:
    """Somebody has made all but the specimen black."""
    glow = space.blur(light, 3) * np.exp(dice.between(0, 0.6) * space.field(3))
    kept = glow > np.quantile(glow, dice.between(0.1, 0.8))
    return black_outside(space, image + dice.factor(0.02, 0.3), kept, labels)
