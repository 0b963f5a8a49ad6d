"""The Train tab: the form, or the run that it has started."""

from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtWidgets import QWidget

from napari_metal_trainer.api.history import RunEntry, list_runs
from napari_metal_trainer.api.run import Run
from napari_metal_trainer.core.errors import InputError
from napari_metal_trainer.core.events import Planned
from napari_metal_trainer.methods import METHODS
from napari_metal_trainer.widget.state import DockState
from napari_metal_trainer.widget.train import jobs
from napari_metal_trainer.widget.train.form.page import TrainForm
from napari_metal_trainer.widget.train.run.page import RunPage
from napari_metal_trainer.widget.ui.controls import column
from napari_metal_trainer.widget.ui.draft import ABOUT_THE_DATA
from napari_metal_trainer.widget.ui.forms import Card, link
from napari_metal_trainer.widget.ui.preferences import prefer, preferences
from napari_metal_trainer.widget.ui.tasks import Task, explain
from napari_metal_trainer.widget.viewer.selection import Selection

_CHOOSE_AGAIN = "The next training starts from that model. Check the data below, and press Train."
_HAD_BOXES = " That run used boxes: add them again, or all of the image counts as labelled."


class TrainTab(QWidget):
    def __init__(self, state: DockState) -> None:
        super().__init__()
        self._state = state
        self.next_out: Path | None = None
        """A folder for the next run, in place of one that is named by the time."""
        self._run: Run | None = None
        self._selection = Selection()
        self.task = Task(self, "Training")
        self._history = Task(self, "Looking for earlier runs")
        self.form = TrainForm(state.viewer)
        self.page = RunPage(state.viewer, self.task)
        column(self, self.form, self.page, margin=6)
        self._show_form()
        self._connect()
        self._history.call(list_runs)

    def _connect(self) -> None:
        self.task.reported.connect(self._follow)
        self.task.succeeded.connect(self._succeed)
        self.task.failed.connect(self._fail)
        self.task.cancelled.connect(self._show_form)
        self.task.busy_changed.connect(self.form.checker.pause)
        self._history.succeeded.connect(self._show_earlier)
        self._history.failed.connect(self.form.complain)
        self.task.busy_changed.connect(self._state.set_training)
        self._state.resume_requested.connect(self.resume)
        self.form.train_requested.connect(self.train)
        self.form.label_requested.connect(self._label)
        self.form.footer.last_run.clicked.connect(self._show_run)
        outcome = self.page.outcome
        outcome.back.clicked.connect(self._show_form)
        outcome.review.clicked.connect(self._review)
        outcome.apply.clicked.connect(self._apply)
        outcome.resume_requested.connect(self._resume_last)
        self._state.retrain_requested.connect(self._retrain)
        self._state.closed.connect(self.form.watcher.close)

    def train(self) -> None:
        self._selection = selection = self.form.picker.selection
        try:
            settings = self.form.settings()
            sources = selection.sources(settings.needs_labels)
        except Exception as error:
            return self._complain(explain(error))
        self._run = None
        self.page.preview.begin(selection, settings.axes)
        self._begin(settings.method, partial(jobs.train, settings, *sources, self.next_out))

    def resume(self, run: Run, **how: Any) -> None:
        try:
            settings = run.record.settings
        except InputError as error:
            return self._complain(str(error))
        if self._run is None or self._run.path != run.path:
            self._selection = Selection()
            self.page.preview.begin(self._selection, settings.axes)
        self._run = run
        self._begin(settings.method, partial(jobs.resume, run, **how))

    def _begin(self, method: str, job: Any) -> None:
        self.form.notices.clear()
        self.form.places.clear()
        self.form.footer.last_run.hide()
        self.page.begin(f"Learning to {METHODS[method].task.lower()} ({METHODS[method].title})")
        self._show_run()
        self.task.start(job)

    def _follow(self, event: Any) -> None:
        if isinstance(event, Planned):
            self._run, self.next_out = Run(event.run), None
            self._state.remember_selection(event.run, self._selection)
            self.page.add_plot()  # a slow import, while the engine is busy with its own

    def _succeed(self, run: Run) -> None:
        self._end(run, None)
        if run.has_model:
            self._state.set_run(run)
        if self.page.accepted_minutes and self.page.outcome.status == "finished":
            self.resume(run, more_minutes=self.page.accepted_minutes)

    def _fail(self, problem: str) -> None:
        if self._run is not None and self._run.path.joinpath("run.json").exists():
            self._end(self._run, problem)
        else:
            self._complain(problem)

    def _end(self, run: Run, problem: str | None) -> None:
        prefer(unfinished=None)
        self.page.end()
        self.page.outcome.show_end(run, problem, self.page.offered_minutes)
        self.form.footer.last_run.show()
        self.form.machine.measure()
        self._history.call(list_runs)

    def _complain(self, problem: str) -> None:
        self.form.complain(problem)
        self._show_form()

    def _retrain(self, run: Run) -> None:
        settings, selection = run.record.settings, self._state.selection_of(run)
        self.form.draft.set_method(settings.method)
        self.form.draft.change(start_from=run.path)
        if selection is not None:
            self.form.picker.choose(selection)
            self.form.draft.change(**{n: getattr(settings, n, None) for n in ABOUT_THE_DATA})
            return self.train()
        had_boxes = getattr(settings, "regions", ())
        self.form.notices.clear()
        self.form.notices.add(Card(_CHOOSE_AGAIN + (_HAD_BOXES if had_boxes else "")))
        self._show_form()

    def _show_earlier(self, runs: list[RunEntry]) -> None:
        self.form.set_earlier(runs)
        if (run := next(filter(_was_cut_short, runs), None)) and not (self._run or self.task.busy):
            resume = link(
                "Resume", "Go on from its last checkpoint.", lambda: self.resume(Run(run.path))
            )
            dismiss = link("Dismiss", "Stop asking. The run is kept.", lambda: self._dismiss(run))
            offer = f"A training was cut short at {run.fraction:.0%} ({run.title})."
            self.form.notices.add(Card(offer, "warning", resume, dismiss))

    def _dismiss(self, run: RunEntry) -> None:
        prefer(dismissed=(*preferences().dismissed, run.path))
        self.form.notices.clear()

    def _resume_last(self, how: dict[str, Any]) -> None:
        assert self._run is not None
        self.resume(self._run, **how)

    def _label(self) -> None:
        self._state.label_requested.emit(self.form.data.boxes.image)

    def _review(self) -> None:
        self._state.review_requested.emit(self._run)

    def _apply(self) -> None:
        self._state.apply_requested.emit(self._run)

    def _show_form(self) -> None:
        self.page.hide()
        self.form.setVisible(True)

    def _show_run(self) -> None:
        self.form.hide()
        self.page.show()


def _was_cut_short(run: RunEntry) -> bool:
    """By a crash, or by closing the dock."""
    liked = preferences()
    closed = run.status == "stopped" and liked.unfinished and liked.unfinished.resolve() == run.path
    return bool(closed or run.status == "interrupted") and run.path not in liked.dismissed
