"""The list of runs, and what the worker reads about the chosen one."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QLineEdit, QMenu, QWidget

from napari_metal_trainer.api.history import (
    RunEntry,
    delete_run,
    list_runs,
    remember_run,
    rename_run,
)
from napari_metal_trainer.api.run import Run
from napari_metal_trainer.core.errors import InputError
from napari_metal_trainer.core.run.record import RunRecord
from napari_metal_trainer.widget.ui.controls import Message, ask_for_path, button, column, row, tip
from napari_metal_trainer.widget.ui.forms import Dialog, Selector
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
    deleted = Signal()
    failed = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.entries: list[tuple[str, Path]] = []
        self._chosen: Path | None = None
        self.task = Task(self, "Listing the runs")
        self.selector = Selector("Your runs, the newest first.", self.pick)
        self.browse = button("Runs", "Open a run folder from elsewhere; rename or delete this one.")
        menu = QMenu(self.browse)
        menu.addAction("Open…", self._browse)
        self._own = [menu.addAction("Rename…", self.rename), menu.addAction("Delete…", self.delete)]
        self.browse.setMenu(menu)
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
        for action in filter(None, self._own):
            action.setEnabled(self._chosen is not None)

    def rename(self) -> None:
        edit = QLineEdit(maxLength=80)
        edit.setToolTip(tip("It shows in the lists of runs and models."))
        self._ask("Rename", edit, lambda path: rename_run(path, edit.text()))

    def delete(self) -> None:
        question = f"Delete the model and data in {self._chosen}? This cannot be undone."
        self._ask("Delete", Message(question), self._delete)

    def _delete(self, path: Path) -> None:
        delete_run(path)
        self._chosen = None
        self.deleted.emit()

    def _ask(self, verb: str, content: QWidget, act: Callable[[Path], None]) -> None:
        def agree() -> None:
            try:
                act(path)
            except InputError as error:
                self.failed.emit(str(error))
            self.task.call(list_runs)

        assert self._chosen is not None
        path, dialog = self._chosen, Dialog(self, f"{verb} the run")
        dialog.accepted.connect(agree)
        cancel = button("Cancel", "Change nothing.", dialog.reject)
        dialog.lay_out([content], cancel, button(verb, f"{verb} it.", dialog.accept))
        dialog.open()

    def _browse(self) -> None:
        start = self._chosen.parent if self._chosen else None
        self.pick(ask_for_path(self, "Choose a run folder", "folder", start))
