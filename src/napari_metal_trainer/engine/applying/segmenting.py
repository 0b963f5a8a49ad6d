"""StarDist's labels for a whole image. Objects are chosen across all tiles, then drawn."""

import numpy as np
from scipy.special import expit
from stardist import Rays_GoldenSpiral
from stardist.geometry import polygons_to_label, polyhedron_to_label

from napari_metal_trainer.core.arrays.volumes import Box, Volume, pieces
from napari_metal_trainer.core.base import Array, Shape
from napari_metal_trainer.core.jobs.predict import Task, TaskFiles
from napari_metal_trainer.core.model.networks import StarDistNetwork
from napari_metal_trainer.core.run.scores import Thresholds
from napari_metal_trainer.engine.applying.suppression import Candidates
from napari_metal_trainer.engine.applying.tiles import PaddedImage, Part, Report, Tiler
from napari_metal_trainer.engine.methods.stardist.model import candidate_cells

DRAWN_VOXELS = 2**24
NETWORK_SHARE, SUPPRESSION_SHARE = 0.7, 0.25  # of the progress bar


class Segmenter:
    def __init__(self, tiler: Tiler, network: StarDistNetwork, thresholds: Thresholds) -> None:
        self._tiler = tiler
        self._network = network
        self._thresholds = thresholds

    def apply(self, image: PaddedImage, task: Task, files: TaskFiles, report: Report) -> None:
        with files.candidates.open("w+b") as file:
            candidates = Candidates(file, self._network)
            for part in self._tiler.parts(image, task, lambda done: report(NETWORK_SHARE * done)):
                candidates.add(*self._proposals(part, image))
            objects = candidates.survivors(
                self._thresholds.nms,
                lambda done: report(NETWORK_SHARE + SUPPRESSION_SHARE * done),
            )
        files.candidates.unlink()
        labels = Volume.create(files.result, task.shape, 1, np.int32)
        shown = self._draw(objects, labels, np.array(task.zoom or [1] * len(task.shape)), report)
        np.save(files.probabilities, objects["probability"][shown])

    def _proposals(self, part: Part, image: PaddedImage) -> tuple[Array, Array, Array]:
        probability, grid = expit(part.outputs[0][..., 0]), np.array(self._network.grid)
        found = np.argwhere(probability > self._thresholds.prob)
        cells, allowed = found + part.origin, candidate_cells(tuple(image.shape // grid))
        inside = (cells >= [s.start for s in allowed]) & (cells < [s.stop for s in allowed])
        chosen = (inside & (cells * grid < image.volume.shape)).all(axis=1)
        index = tuple(found[chosen].T)
        return cells[chosen] * grid, probability[index], part.outputs[1][index]

    def _draw(self, objects: Array, labels: Volume, zoom: Array, report: Report) -> Array:
        """Returns which of the objects have an id."""
        shown = np.zeros(len(objects) + 1, bool)
        points = objects["point"] / zoom
        reach = objects["rays"].max(axis=1, keepdims=True, initial=0) / zoom + 1
        boxes = list(pieces(labels.shape, DRAWN_VOXELS))
        for number, box in enumerate(boxes):
            start, stop = np.array([(s.start, s.stop) for s in box]).T
            near = np.flatnonzero(((points + reach >= start) & (points - reach < stop)).all(axis=1))
            if len(near):
                shape = tuple((stop - start).tolist())
                drawn = self._render(objects[near], points[near] - start, shape, zoom)
                drawn = np.append(0, near + 1).astype(np.int32)[drawn]
                shown[drawn] = True
                labels.write(box, drawn[..., None])
            report(1 - (1 - NETWORK_SHARE - SUPPRESSION_SHARE) * (1 - number / len(boxes)))
        if self._network.ndim == 2:  # only in 3D does stardist close the gaps of hidden objects
            shown[:] = True
        if not shown[1:].all():
            _renumber(labels, boxes, np.append(0, np.cumsum(shown[1:])).astype(np.int32))
        return shown[1:]

    def _render(self, objects: Array, points: Array, shape: Shape, zoom: Array) -> Array:
        lengths, order = objects["rays"], -np.arange(len(objects))
        if self._network.ndim == 2:
            return np.asarray(polygons_to_label(lengths, points, shape, order, scale_dist=1 / zoom))
        rays = Rays_GoldenSpiral(self._network.rays, self._network.anisotropy).copy(1 / zoom)
        return np.asarray(polyhedron_to_label(lengths, points, rays, shape, order, verbose=False))


def _renumber(labels: Volume, boxes: list[Box], ids: Array) -> None:
    for box in boxes:
        labels.write(box, ids[labels.read(box)])
