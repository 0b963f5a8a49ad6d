"""StarDist's previews, threshold search and held-out scores."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from scipy.ndimage import maximum_filter, uniform_filter1d
from scipy.special import expit

from napari_metal_trainer.core.arrays.boxes import crop_labels
from napari_metal_trainer.core.arrays.matching import Overlaps, Tally
from napari_metal_trainer.core.base import Array
from napari_metal_trainer.core.model.networks import StarDistNetwork
from napari_metal_trainer.core.run.scores import HeldOutCrop, HeldOutResults, Scores, Thresholds
from napari_metal_trainer.engine.methods.base import Crop
from napari_metal_trainer.engine.methods.stardist.model import Geometry, candidate_cells
from napari_metal_trainer.engine.training.patches import StagedData

OVERLAP = Thresholds().nms
LOWEST_PROBABILITY = 0.25
PREVIEW_PROBABILITY = 0.35
# Suppression can take minutes on a barely trained network's many, long-rayed candidates.
CANDIDATES_PER_LABELLED_CELL = 2
SPARE_CANDIDATES = 200


class Judge:
    def __init__(self, network: StarDistNetwork, geometry: Geometry, data: StagedData) -> None:
        self._grid = np.array(network.grid)
        self._geometry = geometry
        self._data = data
        self._longest_ray = 4 * max(data.dataset.facts.large_extent or (64,))

    def preview(self, crop: Crop, outputs: Sequence[Array]) -> Array:
        """From the probability's peaks alone, which is many times quicker."""
        probability = expit(outputs[0][..., 0])
        peaks = np.where(probability == maximum_filter(probability, 3), probability, 0)
        return self._objects(crop, peaks, outputs[1], PREVIEW_PROBABILITY, 1000)[0]

    def tune(
        self, predictions: Iterable[tuple[Crop, Sequence[Array]]], review: Path
    ) -> tuple[Scores, HeldOutResults]:
        """One suppression at the lowest threshold serves every higher one."""
        crops: list[HeldOutCrop] = []
        overlaps, lowest = [], LOWEST_PROBABILITY
        for crop, outputs in predictions:
            truth = crop_labels(self._data.labels(crop.block), crop.origin, crop.shape)
            cells = np.count_nonzero(truth) // self._grid.prod()
            most = CANDIDATES_PER_LABELLED_CELL * int(cells) + SPARE_CANDIDATES
            labels, probabilities, threshold = self._objects(
                crop, expit(outputs[0][..., 0]), outputs[1], LOWEST_PROBABILITY, most
            )
            lowest = max(lowest, threshold)
            np.save(review / (name := f"{len(crops):03}.npy"), labels)
            overlaps.append((Overlaps(truth, labels), probabilities))
            crops.append(
                HeldOutCrop(
                    block=crop.index,
                    origin=crop.origin,
                    shape=crop.shape,
                    result=name,
                    probabilities=probabilities.tolist(),
                )
            )
        threshold = best_threshold(overlaps, lowest)
        tally = _tally(overlaps, threshold, 0.5)
        scores = Scores(
            f1=tally.f1,
            found=tally.found,
            missed=tally.missed,
            false=tally.false,
            thresholds=Thresholds(prob=threshold, nms=OVERLAP),
        )
        return scores, HeldOutResults(crops=tuple(crops), lowest_probability=lowest)

    def _objects(
        self, crop: Crop, probability: Array, rays: Array, threshold: float, most: int
    ) -> tuple[Array, Array, float]:
        """Labels, their probabilities, and the threshold that kept to `most` candidates."""
        inner = np.zeros_like(probability)
        inside = candidate_cells(probability.shape)
        inner[inside] = probability[inside]
        if np.count_nonzero(inner > threshold) > most:
            threshold = float(np.partition(inner.ravel(), -most - 1)[-most - 1])
        chosen = inner > threshold
        points = np.argwhere(chosen) * self._grid
        real = (points < crop.shape).all(axis=1)
        lengths = np.minimum(rays[chosen][real], self._longest_ray)
        kept = self._geometry.suppress(points[real], inner[chosen][real], lengths, OVERLAP)
        return self._geometry.render(*kept, crop.shape), kept[1], threshold


def best_threshold(overlaps: Sequence[tuple[Overlaps, Array]], lowest: float) -> float:
    """The middle of the best stretch of thresholds: few objects make any one peak a fluke."""
    thresholds = np.arange(min(np.ceil(lowest * 100), 95), 96) / 100
    f1 = np.array([_tally(overlaps, threshold, 0.5).f1 for threshold in thresholds])
    if not f1.any():
        return max(Thresholds().prob, float(thresholds[0]))
    smooth = uniform_filter1d(f1, 9, mode="nearest")
    best = np.flatnonzero(smooth >= smooth.max() - 1e-9)
    return float(thresholds[best[len(best) // 2]])


def _tally(overlaps: Sequence[tuple[Overlaps, Array]], threshold: float, iou: float) -> Tally:
    matches = (o.match(iou, keep=int((p > threshold).sum())) for o, p in overlaps)
    return sum((match.tally for match in matches), Tally())
