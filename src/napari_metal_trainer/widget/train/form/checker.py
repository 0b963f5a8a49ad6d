"""Reads and checks the chosen data in the background, again whenever it has changed."""

import threading
from collections.abc import Hashable
from functools import partial
from typing import TYPE_CHECKING, Any

from qtpy.QtCore import QObject, QTimer, Signal

from napari_metal_trainer.core.events import Listener, Progress
from napari_metal_trainer.core.settings import Settings
from napari_metal_trainer.widget.ui.tasks import Task
from napari_metal_trainer.widget.viewer.selection import Selection

if TYPE_CHECKING:
    from napari_metal_trainer.api.preflight import Preflight

PAUSE_MS = 500
"""After the last brush stroke."""


class Checker(QObject):
    """After an edit the last result stands until the next is in; after other changes none does."""

    changed = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.result: Preflight | None = None
        self.problem = ""
        self.fraction = 0.0
        self._key: tuple[Selection, Hashable, object, object] | None = None
        self._work: Any = None
        self._paused = self._due = False
        self._task = Task(self, "Checking the images")
        self._task.reported.connect(self._follow)
        self._task.succeeded.connect(self._succeed)
        self._task.failed.connect(self._fail)
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(self._start)

    @property
    def busy(self) -> bool:
        return self._due or self._task.busy

    def want(self, selection: Selection, settings: Settings, edited: bool = False) -> None:
        from napari_metal_trainer.data.survey.survey import reading_key

        plain = settings.replace(regions=()) if settings.needs_labels else settings
        key = (
            selection,
            reading_key(plain),
            settings.start_from,
            getattr(settings, "denoiser", None),
        )
        if key == self._key and not edited:
            return
        work = partial(_check, settings, *selection.sources(settings.needs_labels))
        if is_new := key != self._key:
            self.clear()
        self._key, self._work, self._due = key, work, True
        self._task.abandon()
        self._timer.start(0 if is_new else PAUSE_MS)

    def is_about(self, selection: Selection) -> bool:
        return self._key is not None and self._key[0] == selection

    def clear(self) -> None:
        self._task.abandon()
        self.result, self.problem, self.fraction = None, "", 0.0
        self._key = self._work = None
        self._due = False

    def pause(self, paused: bool) -> None:
        """Training has better use for the processor."""
        self._paused, self._due = paused, self.busy
        self._task.abandon()
        self._start()

    def _start(self) -> None:
        if self._due and not self._paused:
            self._due = False
            self._task.start(self._work)

    def _follow(self, event: Any) -> None:
        if isinstance(event, Progress) and self.result is None:
            self.fraction = event.done / max(event.total, 1)
            self.changed.emit()

    def _succeed(self, result: "Preflight") -> None:
        self.result, self.problem = result, ""
        self.changed.emit()

    def _fail(self, problem: str) -> None:
        self.result, self.problem = None, problem
        self.changed.emit()


def _check(
    settings: Settings, images: Any, labels: Any, on_event: Listener, stop: threading.Event
) -> "Preflight":
    from napari_metal_trainer.api.preflight import preflight

    return preflight(settings, images, labels, stop=stop, on_event=on_event)
