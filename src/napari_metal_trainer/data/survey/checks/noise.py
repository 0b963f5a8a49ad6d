"""Whether noise is independent from voxel to voxel, as Noise2Void assumes."""

import numpy as np

from napari_metal_trainer.core.base import Array
from napari_metal_trainer.core.findings import Fix
from napari_metal_trainer.data.notes import Notes

_CORRELATED = 0.25
_WINDOW = (8, 256, 256)
_DIRECTIONS = {"x": "along the rows (X)", "y": "along the columns (Y)", "z": "between planes (Z)"}


def noise_correlation(image: Array) -> dict[str, float]:
    """Between neighbours along each axis, in the middle of an image with channels last."""
    ndim = image.ndim - 1
    window = zip(image.shape, _WINDOW[-ndim:], strict=False)
    middle = image[tuple(slice(max(n - w, 0) // 2, (n + w) // 2) for n, w in window)]
    channels = np.moveaxis(middle, -1, 0).astype(np.float64)
    return {
        name: max(_correlation(channel, axis) for channel in channels)
        for axis, name in enumerate("zyx"[-ndim:])
    }


def _correlation(image: Array, axis: int) -> float:
    """Differencing across the axis removes the specimen, and leaves correlation along it."""
    across = image.ndim - (2 if axis == image.ndim - 1 else 1)
    residual = np.moveaxis(np.diff(image, 3, across), axis, 0)
    first, second = residual[:-1], residual[1:]
    energy = first**2 + second**2
    if np.count_nonzero(energy) < 1000:
        return 0.0
    # Each pair has one vote, so that bright edges cannot outweigh the noise.
    vote = float(np.mean(2 * (first * second)[energy > 0] / energy[energy > 0]))
    return 2 * vote / (1 + vote**2)  # what the mean vote implies for Gaussian noise


def report_noise(measured: list[dict[str, float]], struct_axis: str | None, notes: Notes) -> None:
    if not measured:
        return
    typical = {axis: float(np.median([m[axis] for m in measured])) for axis in measured[0]}
    strongest, second, *_ = sorted(typical, key=lambda axis: -typical[axis])
    if typical[strongest] < _CORRELATED:
        return
    if typical[second] >= max(_CORRELATED, typical[strongest] / 2):
        notes.add(
            "warning",
            "correlated_noise",
            f"Neighbouring pixels share their noise (correlation {typical[strongest]:.2f}), as "
            "they do after resizing, filtering or deconvolution, or there is little noise. "
            "Noise2Void will remove little of it. Use the raw images if you have them.",
        )
    elif struct_axis != strongest:
        notes.add(
            "warning",
            "streaked_noise",
            f"The noise is streaked {_DIRECTIONS[strongest]}, with a correlation of "
            f"{typical[strongest]:.2f}. Plain Noise2Void keeps such streaks; structN2V "
            f'(struct_axis = "{strongest}") removes them.',
            fix=Fix(label="Use structN2V", changes={"struct_axis": strongest}),
        )
