"""StarDist's labels for a whole image. Objects are chosen across all tiles, then drawn."""

from collections.abc import Iterable
from typing import IO

import numpy as np
from scipy.special import expit

from napari_metal_trainer.core.arrays.volumes import Volume, pieces
from napari_metal_trainer.core.base import Shape
from napari_metal_trainer.core.jobs.predict import Answer, ImageTask, ModelJob, TaskFiles
from napari_metal_trainer.core.model.networks import StarDistNetwork
from napari_metal_trainer.core.outlines.outlines import Outlines, survivors
from napari_metal_trainer.core.outlines.rays import rays_of
from napari_metal_trainer.core.run.scores import Thresholds
from napari_metal_trainer.engine.applying.tiles import NetworkImage, Part, Report, Tiler, image_of

DRAWN_VOXELS = 2**24
NETWORK_SHARE, SUPPRESSION_SHARE = 0.85, 0.1  # of the progress bar


def find_outlines(
    network: StarDistNetwork,
    image: NetworkImage,
    parts: Iterable[Part],
    thresholds: Thresholds,
    *,
    border: Shape | int = 0,
    file: IO[bytes] | None = None,
    report: Report = lambda done: None,
) -> Outlines:
    """In the image's own voxels. The grid's outermost `border` cells propose nothing."""
    rays, grid = rays_of(network, image.zoom), np.array(network.grid)
    end = np.minimum(image.shape // grid - border, -(-np.array(image.inner_shape) // grid))

    def candidates(part: Part) -> Outlines:
        probability = expit(part.outputs[0][..., 0])
        found = np.argwhere(probability > np.float32(thresholds.prob))
        found = found[((found + part.origin >= border) & (found + part.origin < end)).all(axis=1)]
        centres, cells = ((found + part.origin) * grid + 0.5) / image.zoom - 0.5, tuple(found.T)
        return Outlines.of(rays, centres, probability[cells], part.outputs[1][cells])

    return survivors(rays, map(candidates, parts), thresholds.nms, file, report)


class StarDistApplier:
    def __init__(self, job: ModelJob) -> None:
        assert isinstance(job.network, StarDistNetwork) and job.thresholds is not None
        self._network, self._thresholds, self._border = job.network, job.thresholds, job.border

    def apply(self, tiler: Tiler, task: ImageTask, files: TaskFiles, report: Report) -> Answer:
        image = image_of(task, files, self._network)
        with files.candidates.open("w+b") as file:
            outlines = find_outlines(
                self._network,
                image,
                tiler.parts(image, lambda done: report(NETWORK_SHARE * done)),
                self._thresholds,
                border=self._border or 0,
                file=file,
                report=lambda done: report(NETWORK_SHARE + SUPPRESSION_SHARE * done),
            )
        files.candidates.unlink()
        _write(outlines, image.original_shape, files, report)
        return Answer()


def _write(outlines: Outlines, shape: Shape, files: TaskFiles, report: Report) -> None:
    """An object that others cover, or that lies between two planes, gets no id."""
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
    np.save(files.probabilities, outlines.probabilities[shown[1:]])


APPLIER = StarDistApplier
