"""Applies one model to sample after sample."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from napari_metal_trainer.apply.inputs import Scene
from napari_metal_trainer.apply.launcher import Launcher
from napari_metal_trainer.apply.measuring.objects import Objects, measure
from napari_metal_trainer.apply.session import Session
from napari_metal_trainer.apply.staging import stage_sample
from napari_metal_trainer.core.arrays.resampling import zoomed_shape
from napari_metal_trainer.core.arrays.volumes import Volume
from napari_metal_trainer.core.base import Array
from napari_metal_trainer.core.errors import CancelledError, InputError
from napari_metal_trainer.core.events import Listener, Notice
from napari_metal_trainer.core.jobs.predict import ApplyOptions, ImageTask, TaskFiles
from napari_metal_trainer.data.intensities import scaling_for
from napari_metal_trainer.data.io.samples import Sample
from napari_metal_trainer.results.models.folder import Model

Report = Callable[[float], None]
NOT_FINITE = "Some voxels are NaN or infinite. They were treated as background."


@dataclass(frozen=True)
class Prediction:
    sample: Sample
    result: Volume
    objects: Objects | None
    offset: int = 0
    """To add to its ids, so that the planes of a stack share none."""

    @property
    def last_id(self) -> int:
        return self.offset + (len(self.objects.voxels) if self.objects else 0)

    def read(self, box: tuple[slice, ...]) -> Array:
        values = self.result.read(box)
        return np.where(values, values + self.offset, 0) if self.offset else values


class Predictor:
    """Close it to end the engine. Results stay in `folder` until the caller removes them."""

    def __init__(
        self,
        model: Model,
        options: ApplyOptions,
        folder: Path,
        on_event: Listener,
        stop: threading.Event,
    ) -> None:
        self.model, self.options, self.folder = model, options, folder
        self._on_event, self._stop = on_event, stop
        self._session: Session | None = None
        self._tasks = 0
        self._said: set[str] = set()

    def predict(self, scene: Scene, report: Report) -> Iterator[Prediction]:
        for warning in scene.warnings:
            self._say(warning)
        zoom, total, last_id = scene.zoom if self.options.rescale else None, len(scene.samples), 0
        for number, sample in enumerate(scene.samples):

            def report_sample(fraction: float, number: int = number) -> None:
                self.check_stop()
                report((number + fraction) / total)

            result, objects = self._apply(sample, zoom, report_sample)
            prediction = Prediction(sample, result, objects, last_id if sample.info.plane else 0)
            last_id = prediction.last_id
            yield prediction

    def check_stop(self) -> None:
        if self._stop.is_set():
            raise CancelledError("Cancelled.")

    def close(self) -> None:
        if self._session is not None:
            self._session.close()
        self._session = None

    def _apply(
        self, sample: Sample, zoom: tuple[float, ...] | None, report: Report
    ) -> tuple[Volume, Objects | None]:
        files, pulse = TaskFiles(self.folder, self._tasks), self.check_stop
        try:
            report(0)
            seen = zoomed_shape(sample.shape, zoom) if zoom else sample.shape
            session = self._session_for(seen)
            scaling = scaling_for(sample, self.model.normalisation)
            image, repaired = stage_sample(sample, files.image, scaling, pulse)
            if repaired:
                self._say(NOT_FINITE)
            task = ImageTask(scaling=scaling, tiling=self._launcher.tiling_for(seen), zoom=zoom)
            self._ask(session, task, files, report, sample.info.name)
            result = Volume(files.result)
            if not self.model.method.gives_labels:
                return result, None
            return result, measure(result, image, np.load(files.probabilities), pulse)
        finally:
            for path in (files.image, files.task, files.answer, files.probabilities):
                path.unlink(missing_ok=True)

    def _ask(
        self, session: Session, task: ImageTask, files: TaskFiles, report: Report, name: str
    ) -> None:
        task.save(files.task)
        self._tasks += 1
        try:
            answer = session.wait_for(files, self._on_event, report)
        except BaseException:
            self.close()
            raise
        if answer.problem:
            raise InputError(f"For {name}, {answer.problem}")

    @cached_property
    def _launcher(self) -> Launcher:
        return Launcher(self.model, self.options, self.folder, self._stop)

    def _session_for(self, shape: tuple[float, ...]) -> Session:
        if self._session is not None and self._launcher.outgrows(self._session, shape):
            self.close()
        if self._session is None:
            self._session = self._launcher.launch(shape, self._tasks)
        return self._session

    def _say(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self._on_event(Notice(message=message))
