"""Copies a sample to where the engine can read it, piece by piece."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from napari_metal_trainer.core.arrays.volumes import Volume, pieces
from napari_metal_trainer.core.model.normalisation import Scaling
from napari_metal_trainer.data.io.samples import Sample

PIECE_VOXELS = 2**22


def stage_sample(
    sample: Sample, path: Path, scaling: Scaling, pulse: Callable[[], None]
) -> tuple[Volume, bool]:
    """The copy, and whether it had NaN or infinite voxels. Those get the background's value."""
    volume = Volume.create(path, sample.shape, len(sample.channels), sample.dtype)
    repaired = False
    for box in pieces(sample.shape, PIECE_VOXELS // volume.channels):
        pulse()
        values = sample.read(box)
        if values.dtype.kind == "f" and not (finite := np.isfinite(values)).all():
            values, repaired = np.where(finite, values, scaling.offset), True
        volume.write(box, values)
    return volume, repaired
