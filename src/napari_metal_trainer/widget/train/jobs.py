"""What the worker thread does during a run: it also reads whatever the GUI is to show."""

import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from napari_metal_trainer.api.run import Run
from napari_metal_trainer.core.base import Array, Shape
from napari_metal_trainer.core.events import (
    Event,
    Planned,
    Preview,
)
from napari_metal_trainer.core.run.dataset import Dataset
from napari_metal_trainer.core.run.folder import RunFolder
from napari_metal_trainer.core.settings import Settings
from napari_metal_trainer.results.curves import Curves
from napari_metal_trainer.widget.ui.preferences import prefer, preferences


@dataclass(frozen=True)
class Picture:
    """A `Preview`, read."""

    step: int
    dataset: Dataset
    sample: int
    origin: Shape
    image: Array
    result: Array


def train(
    settings: Settings,
    images: Any,
    labels: Any,
    out: Path | None,
    on_event: Any,
    stop: threading.Event,
) -> Run:
    from napari_metal_trainer.api import train as training
    from napari_metal_trainer.api.new_run import default_run_path

    out = out or default_run_path(settings.method, preferences().runs_folder)
    return training.train(settings, images, labels, out=out, on_event=_Relay(on_event), stop=stop)


def resume(run: Run, on_event: Any, stop: threading.Event, **how: Any) -> Run:
    from napari_metal_trainer.api import train as training

    curves = Curves()
    for event in run.events():
        curves.add(event)
    on_event(curves)
    return training.resume(run, on_event=_Relay(on_event), stop=stop, **how)


class _Relay:
    def __init__(self, on_event: Any) -> None:
        self._on_event = on_event
        self._dataset: Dataset | None = None

    def __call__(self, event: Event) -> None:
        if isinstance(event, Planned):
            self._dataset = RunFolder(event.run).read_dataset()
            prefer(unfinished=event.run)
        if isinstance(event, Preview) and self._dataset is not None:
            with suppress(OSError):  # no run should end for want of a picture
                arrays = np.load(event.image), np.load(event.result)
                self._on_event(
                    Picture(event.step, self._dataset, event.sample, event.origin, *arrays)
                )
        else:
            self._on_event(event)
