"""The list of runs, and what the worker reads about the chosen one."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

from napari_metal_trainer.api.history import RunEntry, list_runs, remember_run
from napari_metal_trainer.api.run import Run
from napari_metal_trainer.core.errors import InputError
from napari_metal_trainer.core.run.record import RunRecord
from napari_metal_trainer.widget.ui.controls import ask_for_path, button, column, row
from napari_metal_trainer.widget.ui.forms import Selector
from napari_metal_trainer.widget.ui.tasks import Task

if TYPE_CHECKING:
    from napari_metal_trainer.review.base import Review


@dataclass(frozen=True)
class Opened:
    run: Run
    record: RunRecord
    status: str
    review: "Review | None"
    problem: str = ""


def open_run(run: Run, **how: Any) -> Opened:
    """Works everything out, so that the GUI thread reads no file."""
    review, problem = None, ""
    try:
        if run.has_model:
            review = run.review(**how)
            review.to_dict()
    except InputError as error:
        if how:
            raise
        problem = str(error)
    return Opened(run, run.record, run.status, review, problem)


class RunList(QWidget):
    picked = Signal(object)
    listed = Signal()
    failed = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.entries: list[tuple[str, Path]] = []
        self._chosen: Path | None = None
        self.task = Task(self, "Listing the runs")
        self.selector = Selector("Your runs, the newest first.", self.pick)
        self.browse = button("Open…", "Open a run folder from elsewhere.", self._browse)
        column(self, row(self.selector.native, self.browse, stretch=self.selector.native))
        self.task.succeeded.connect(self._list)
        self.task.failed.connect(self.failed)
        self._show()

    def refresh(self, chosen: Run | None) -> None:
        self._chosen = chosen.path.resolve() if chosen else None
        if chosen is not None:
            remember_run(chosen.path)
        self.task.call(list_runs)

    def pick(self, path: Path | None) -> None:
        try:
            if path is not None:
                self.picked.emit(Run(path))
        except InputError as error:
            self._show()
            self.failed.emit(str(error))

    def _list(self, runs: list[RunEntry]) -> None:
        self.entries = [(run.title, run.path) for run in runs]
        self._show()
        self.listed.emit()

    def _show(self) -> None:
        self.selector.offer(self.entries or [("No runs yet", None)], self._chosen)

    def _browse(self) -> None:
        start = self._chosen.parent if self._chosen else None
        self.pick(ask_for_path(self, "Choose a run folder", "folder", start))
