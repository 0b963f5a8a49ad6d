"""Finds the size of an image's typical nucleus, with a network that knows one size only.

The median size of what the network finds at a guessed size is a better guess. A guess that is far
off can stay off, so there are several, and the one that ends with the surest nuclei wins.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter

from napari_metal_trainer.core.arrays.boxes import slices
from napari_metal_trainer.core.base import Array
from napari_metal_trainer.core.jobs.predict import NucleusSize, SizeRequest
from napari_metal_trainer.core.model.networks import StarDistNetwork
from napari_metal_trainer.core.run.scores import Thresholds
from napari_metal_trainer.engine.applying.tiles import NetworkImage, Report, Tiler
from napari_metal_trainer.engine.methods.stardist.finding import find_outlines

WINDOW = {2: (256, 256), 3: (48, 72, 72)}
"""In the network's voxels."""
FIRST_WIDTHS = (10, 24, 58)
FIRST_FLATNESS = (1.5, 4.0)
"""A nucleus's width over its depth, in voxels, where the voxel size is not known."""
ROUNDS = 5
SETTLED, SAME = 1.06, 1.2
SMALLEST = (2.0, 4.0, 4.0)
SURE_PROBABILITY, CLEAR_LEAD = 0.8, 0.97
BLURRED_PLANES = (4.5, 7.5), (0, 4)
"""People follow a nucleus of many planes two further into its blur, at either end."""


@dataclass(frozen=True, eq=False)
class _Guess:
    size: Array
    count: int
    probability: float
    """The mean over the nuclei's voxels."""
    glow: float
    """The share of the window's bright voxels that the nuclei explain."""

    @property
    def merit(self) -> float:
        """A whole organoid also looks like one nucleus, so a few count for less than many."""
        return float(self.probability * self.glow**0.25 * (1 - 0.4 / self.count))


def find_size(
    tiler: Tiler, image: Array, request: SizeRequest, report: Report
) -> NucleusSize | None:
    """`image` is normalised. None if it shows no nuclei."""
    ndim, ends = image.ndim - 1, list[_Guess]()
    starts, centre = _starts(request, image.shape[:-1]), _brightest(image[..., 0])
    for number, size in enumerate(starts):
        for _ in range(ROUNDS):
            if any(_ratio(size, end.size) < SAME for end in ends):
                guess = None  # it would end there too
                break
            if (guess := _look(tiler, image, centre, size, request.width)) is None:
                break
            before, size = size, guess.size
            if _ratio(before, size) < SETTLED:
                break
        ends += [guess] if guess else []
        report((number + 1) / len(starts))
    if not ends:
        return None
    best, *others = sorted(ends, key=lambda end: -end.merit)
    rivals = (
        x for x in others if _ratio(x.size, best.size) > 1.5 and x.merit > CLEAR_LEAD * best.merit
    )
    sure = best.probability > SURE_PROBABILITY and not any(rivals)
    size = best.size[-ndim:].copy()
    if ndim == 3:
        size[0] += np.interp(size[0], *BLURRED_PLANES)
    return NucleusSize(voxels=size.round(1).tolist(), count=best.count, sure=sure)


def _starts(request: SizeRequest, shape: tuple[int, ...]) -> list[Array]:
    if request.start is not None:
        return [np.array(request.start)]
    flatness = (request.flatness,) if request.flatness else FIRST_FLATNESS
    widths = [w for w in FIRST_WIDTHS if w == FIRST_WIDTHS[0] or w < min(shape[-2:])]
    sizes = {(max(w / f, SMALLEST[0]), w, w)[-len(shape) :] for w in widths for f in flatness}
    return list(map(np.array, sorted(sizes, key=lambda size: abs(np.log(size[-1] / 20)))))


def _brightest(image: Array) -> Array:
    steps = np.maximum(np.array(image.shape) // 48, 1)
    coarse = np.minimum(image[tuple(slice(None, None, step) for step in steps)], 1)
    glow = uniform_filter(coarse, np.maximum(np.array(coarse.shape) // 4, 1), mode="constant")
    return np.asarray(np.unravel_index(glow.argmax(), glow.shape) * steps)


def _look(tiler: Tiler, image: Array, centre: Array, size: Array, width: float) -> _Guess | None:
    network, whole = tiler.model.network, np.array(image.shape[:-1])
    assert isinstance(network, StarDistNetwork)
    shape = np.minimum(np.ceil(size / width * WINDOW[len(size)]).astype(int), whole)
    window = image[slices(np.clip(centre - shape // 2, 0, whole - shape), shape)]
    seen = NetworkImage(window.__getitem__, tuple(shape.tolist()), network, tuple(width / size))
    found = find_outlines(network, seen, tiler.parts(seen, lambda done: None), Thresholds(prob=0.5))
    labels = found.draw(slices([0] * len(shape), shape))
    voxels = np.bincount(labels.ravel(), minlength=len(found) + 1)[1:]
    if not voxels.any():
        return None
    extents = np.ptp(found.bounds, axis=1)[:, -len(size) :]
    # Those that the window cuts, and the doubtful ones, count for less.
    weights = (found.probabilities - 0.5) * np.minimum(1, 2 * voxels / extents.prod(axis=1)) ** 4
    typical = np.array([_weighted_median(along, weights) for along in extents.T])
    typical[-2:] = np.sqrt(typical[-2:].prod())
    light = (
        np.clip(window[..., 0] - np.median(window[labels == 0] if (labels == 0).any() else 0), 0, 1)
        ** 2
    )
    return _Guess(
        size=np.maximum(typical, SMALLEST[-len(size) :]),
        count=int(np.count_nonzero(voxels)),
        probability=float(np.average(found.probabilities, weights=voxels)),
        glow=float(light[labels > 0].sum() / (light.sum() + 1e-9)),
    )


def _weighted_median(values: Array, weights: Array) -> float:
    order = np.argsort(values)
    return float(values[order][np.cumsum(weights[order]).searchsorted(weights.sum() / 2)])


def _ratio(first: Array, second: Array) -> float:
    return float(np.maximum(first / second, second / first).max())
