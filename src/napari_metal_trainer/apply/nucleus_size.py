"""One size of nucleus for a whole folder or time-lapse, from a few of its images."""

from collections.abc import Sequence
from itertools import product
from typing import TypeVar

import numpy as np

from napari_metal_trainer.core.arrays.boxes import slices
from napari_metal_trainer.core.arrays.volumes import Slices
from napari_metal_trainer.core.jobs.predict import NucleusSize
from napari_metal_trainer.core.words import shape_text
from napari_metal_trainer.data.io.samples import Sample

T = TypeVar("T")
EXAMPLES = 3
LARGEST_BOX = {2: (2048, 2048), 3: (128, 384, 384)}


def spread(items: Sequence[T]) -> list[T]:
    """A few from the beginning, the middle and the end."""
    count = min(EXAMPLES, len(items))
    return [items[(2 * n + 1) * len(items) // (2 * count)] for n in range(count)]


def telling_box(sample: Sample) -> Slices:
    """All of a small image. Of a large one, the brightest of nine places in its middle planes."""
    size = np.minimum(sample.shape, LARGEST_BOX[sample.ndim])
    room = np.subtract(sample.shape, size)
    corners = product(*[[0.5]] * (sample.ndim - 2), (0.5, 0.15, 0.85), (0.5, 0.15, 0.85))
    origins = dict.fromkeys(tuple((room * corner).astype(int)) for corner in corners)
    middle = [slice(n // 2, n // 2 + 1) for n in sample.shape[:-2]]
    boxes = [slices(origin, size) for origin in origins]
    return max(
        boxes, key=lambda box: float(np.nan_to_num(sample.read((*middle, *box[-2:]))).mean())
    )


def typical_size(
    sizes: Sequence[NucleusSize], samples: Sequence[Sample]
) -> tuple[tuple[float, ...] | None, str, bool]:
    """In voxels, what to tell the user, and whether it is sure."""
    if not sizes:
        return (
            None,
            "No nuclei were found to take their size from. If there are any, give it.",
            False,
        )
    sure = [size for size in sizes if size.sure]
    found = np.array([size.voxels for size in sure or sizes])
    voxels = np.median(found, axis=0)
    text = f"The nuclei are about {shape_text(voxels.round())} voxels"
    if steps := samples[0].voxel_size_um:
        text += f", or {voxels[-1] * steps[-1]:.2g} µm wide"
    alike = bool(found[:, -1].max() <= 2 * found[:, -1].min())
    if not sure:
        text += ", but that is unsure. If the outlines are poor, give their size"
    elif not alike:
        text += ", but that differs between the images. They may do better apart"
    return tuple(voxels.round(1).tolist()), f"{text}.", bool(sure) and alike
