"""Noise2Void's result for a whole image, in the image's own units."""

import numpy as np

from napari_metal_trainer.core.arrays.boxes import box
from napari_metal_trainer.core.arrays.volumes import Volume
from napari_metal_trainer.core.jobs.predict import Task, TaskFiles
from napari_metal_trainer.engine.applying.tiles import PaddedImage, Report, Tiler


class Denoiser:
    def __init__(self, tiler: Tiler) -> None:
        self._tiler = tiler

    def apply(self, image: PaddedImage, task: Task, files: TaskFiles, report: Report) -> None:
        result = Volume.create(files.result, task.shape, image.volume.channels, np.float32)
        for part in self._tiler.parts(image, task, report):
            (values,) = part.outputs
            origin = np.subtract(part.origin, [before for before, _ in image.padding])
            start = np.maximum(origin, 0)
            shape = np.minimum(origin + values.shape[:-1], task.shape) - start
            if (shape > 0).all():
                real = values[box(start - origin, shape)]
                result.write(box(start, shape), task.scaling.undo(real))
