"""Predicts on the held-out data: previews while training, and the final model folder."""

import shutil
import time
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product
from math import prod

import numpy as np

from napari_metal_trainer.core.arrays.boxes import box
from napari_metal_trainer.core.base import Array
from napari_metal_trainer.core.events import Preview, Progress
from napari_metal_trainer.core.files import writing
from napari_metal_trainer.core.jobs.workload import held_out_crop
from napari_metal_trainer.core.model.card import CARD_FILE, WEIGHTS_FILE, ModelCard
from napari_metal_trainer.core.run.folder import RESULTS_FILE
from napari_metal_trainer.core.run.scores import Scores
from napari_metal_trainer.engine.backends.base import Model
from napari_metal_trainer.engine.channel import Channel
from napari_metal_trainer.engine.health import require_finite
from napari_metal_trainer.engine.methods.base import Crop
from napari_metal_trainer.engine.training.learner import Learner

MOST_VOXELS = 6 * 2**20
MOST_CROPS = 48
SECONDS_AFTER_STOP = 1.0
PREVIEWS_KEPT = 3


def infer(model: Model, image: Array) -> list[Array]:
    """The outputs for a normalised image. They start at its corner and may run past its end."""
    padding = model.network.padding(image.shape[:-1])
    outputs = model.predict(np.pad(image, [*padding, (0, 0)], "reflect"))
    return [output[tuple(slice(before, None) for before, _ in padding)] for output in outputs]


class HeldOut:
    def __init__(self, learner: Learner, channel: Channel) -> None:
        self._learner = learner
        self._channel = channel
        self._previews = 0
        self.prediction_seconds = 0.0
        """About how long `write_model` will predict for, going by the last preview."""

    @cached_property
    def _crops(self) -> list[Crop]:
        """A bounded share of the held-out data, the most telling crop first."""
        attempt, crops, voxels = self._learner.attempt, list[Crop](), 0
        for index, block in enumerate(self._learner.data.dataset.held_out):
            if voxels > 4 * MOST_VOXELS:
                break
            voxels += prod(block.shape)
            size = held_out_crop(block.shape, attempt.patch, attempt.micro_batch)
            for origin in product(*map(range, [0] * len(size), block.shape, size)):
                shape = np.minimum(size, np.subtract(block.shape, origin))
                crops.append(Crop(index, block, origin, tuple(shape.tolist())))
        crops.sort(key=self._learner.method.interest, reverse=True)
        within = np.cumsum([prod(crop.shape) for crop in crops]) <= MOST_VOXELS
        return crops[: min(MOST_CROPS, int(within.sum()))]

    def preview(self, step: int) -> None:
        crop, start = self._crops[0], time.monotonic()
        self._show(crop, self._predict(crop), step)
        crops = sum(prod(each.shape) for each in self._crops) / prod(crop.shape)
        self.prediction_seconds = crops * (time.monotonic() - start)

    def _show(self, crop: Crop, outputs: Sequence[Array], step: int) -> None:
        folder = self._learner.folder.previews
        folder.mkdir(exist_ok=True)
        # Several names in turn, so that a viewer can still be reading the one before.
        image, result = folder / "image.npy", folder / f"{self._previews % PREVIEWS_KEPT}.npy"
        if not self._previews:
            with writing(image) as file:
                np.save(file, crop.block.scaling.undo(self._image(crop)))
        with writing(result) as file:
            np.save(file, self._learner.method.preview(crop, outputs))
        self._previews += 1
        origin = tuple(np.add(crop.block.origin, crop.origin).tolist())
        self._channel.send(
            Preview(step=step, sample=crop.block.sample, origin=origin, image=image, result=result)
        )

    def write_model(self, step: int) -> Scores:
        """Preview and judge the current weights, and leave them for the supervisor to accept."""
        learner, pending = self._learner, self._learner.folder.pending
        shutil.rmtree(pending.path, ignore_errors=True)
        pending.model.mkdir(parents=True)
        pending.review.mkdir()
        scores, results = learner.method.judge(self._predictions(step), pending.review)
        self._channel.phase("saving")
        results.save(pending.review / RESULTS_FILE)
        learner.method.write_configuration(pending.model, scores)
        learner.model.save_weights(pending.model / WEIGHTS_FILE)
        dataset = learner.data.dataset
        ModelCard(
            normalisation=dataset.normalisation,
            channels=dataset.channels,
            source_channels=dataset.source_channels,
            voxel_size_um=dataset.facts.voxel_size_um,
            large_extent=dataset.facts.large_extent,
        ).save(pending.model / CARD_FILE)
        return scores

    def _predictions(self, step: int) -> Iterator[tuple[Crop, Sequence[Array]]]:
        start = time.monotonic()
        for done, crop in enumerate(self._crops, 1):
            outputs = self._predict(crop)
            if done == 1:
                self._show(crop, outputs, step)
            yield crop, outputs
            self._channel.send(Progress(done=done, total=len(self._crops)))
            if self._channel.stop_requested and time.monotonic() - start > SECONDS_AFTER_STOP:
                return

    def _image(self, crop: Crop) -> Array:
        return self._learner.data.image(crop.block)[box(crop.origin, crop.shape)]

    def _predict(self, crop: Crop) -> list[Array]:
        outputs = infer(self._learner.model, self._image(crop))
        require_finite(outputs, "the prediction")
        return outputs
