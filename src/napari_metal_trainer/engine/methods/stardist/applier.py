"""StarDist's labels for a whole image. Objects are chosen across all tiles, then drawn."""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit

from napari_metal_trainer.core.arrays.boxes import slices
from napari_metal_trainer.core.arrays.volumes import Volume, pieces
from napari_metal_trainer.core.base import Shape
from napari_metal_trainer.core.jobs.predict import Answer, ImageTask, ModelJob, TaskFiles
from napari_metal_trainer.core.model.networks import StarDistNetwork
from napari_metal_trainer.engine.applying.tiles import NetworkImage, Part, Report, Tiler, image_of
from napari_metal_trainer.engine.methods.stardist.finding import find_outlines
from napari_metal_trainer.engine.methods.stardist.outlines import Outlines
from napari_metal_trainer.engine.methods.stardist.size import find_size

DRAWN_VOXELS = 2**24
NETWORK_SHARE, SUPPRESSION_SHARE = 0.85, 0.1  # of the progress bar


class StarDistApplier:
    def __init__(self, job: ModelJob) -> None:
        assert isinstance(job.network, StarDistNetwork) and job.thresholds is not None
        self._network, self._thresholds, self._border = job.network, job.thresholds, job.border

    def apply(self, tiler: Tiler, task: ImageTask, files: TaskFiles, report: Report) -> Answer:
        if task.find_size is not None:
            normalised = task.scaling.apply(np.load(files.image))
            return Answer(size=find_size(tiler, normalised, task.find_size, report))
        image = image_of(task, files, self._network)
        parts = tiler.parts(image, lambda done: report(NETWORK_SHARE * done))
        with files.candidates.open("w+b") as file:
            outlines = find_outlines(
                self._network,
                image,
                _saved(parts, self._network, image, files) if task.keep_maps else parts,
                self._thresholds,
                border=self._border or 0,
                file=file,
                report=lambda done: report(NETWORK_SHARE + SUPPRESSION_SHARE * done),
            )
        files.candidates.unlink()
        shown = _write(outlines, image.original_shape, files, report)
        np.save(files.probabilities, shown.probabilities)
        if task.keep_maps:
            np.save(files.centres, shown.centres[:, -self._network.ndim :])
        return Answer()


def _saved(
    parts: Iterator[Part], network: StarDistNetwork, image: NetworkImage, files: TaskFiles
) -> Iterator[Part]:
    """Each is written to the maps on its way."""
    cells = tuple(np.floor_divide(image.shape, network.grid))
    maps = Volume.create(files.maps, cells, 1 + network.rays, np.float16)
    for part in parts:
        values = np.concatenate([expit(part.outputs[0]), part.outputs[1]], axis=-1)
        maps.write(slices(part.origin, values.shape[:-1]), values)
        yield part


def _write(outlines: Outlines, shape: Shape, files: TaskFiles, report: Report) -> Outlines:
    """Returns those with ids. An object that is covered, or between two planes, gets none."""
    labels = Volume.create(files.result, shape, 1, np.int32)
    shown, boxes = np.zeros(len(outlines) + 1, bool), list(pieces(shape, DRAWN_VOXELS))
    for number, box in enumerate(boxes if len(outlines) else ()):
        drawn = outlines.draw(box)
        shown[drawn[drawn > 0]] = True
        labels.write(box, drawn[..., None])
        report(1 - (1 - NETWORK_SHARE - SUPPRESSION_SHARE) * (1 - number / len(boxes)))
    if not shown[1:].all():
        ids = np.cumsum(shown, dtype=np.int32)
        for box in boxes:
            labels.write(box, ids[labels.read(box)])
    return outlines[shown[1:]]


APPLIER = StarDistApplier
