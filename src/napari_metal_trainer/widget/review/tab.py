"""The Review tab: how good a run's model is, and what to do with it next."""

from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtWidgets import QWidget

from napari_metal_trainer.api.run import Run
from napari_metal_trainer.core.errors import InputError
from napari_metal_trainer.core.run.folder import LABELLING_FILE
from napari_metal_trainer.widget.review.denoising import DenoisingPanel
from napari_metal_trainer.widget.review.export import Sharing
from napari_metal_trainer.widget.review.runs import Opened, RunList, open_run
from napari_metal_trainer.widget.review.segmentation import SegmentationPanel
from napari_metal_trainer.widget.review.stage import Stage
from napari_metal_trainer.widget.state import DockState
from napari_metal_trainer.widget.ui.controls import Message, button, column, row
from napari_metal_trainer.widget.ui.tasks import Task

_NO_RUNS = "Train a model first, or open a run folder from elsewhere."
_BUSY = "Another training is still running. Stop it, or let it finish, and ask again."
_UNFINISHED = {
    "prepared": "This run is prepared, but has not been trained yet.",
    "running": "This run is training just now.",
    "interrupted": "This run was cut short at {done}. It can go on from its last checkpoint.",
    "stopped": "This run was stopped at {done}.",
    "failed": "This run failed. {message}",
}


class ReviewTab(QWidget):
    def __init__(self, state: DockState) -> None:
        super().__init__()
        self._state = state
        self.opened: Opened | None = None
        self._truth: Path | None = None
        self._stamp: object = None
        self.task = Task(self, "Judging the model")
        self.stage = Stage(state)
        self.runs = RunList()
        self.problem = Message(level="error")
        self.status = Message(level="hint")
        self.resume = button("Resume", "Go on from the last checkpoint.", self._resume)
        self.segmentation = SegmentationPanel(self.stage)
        self.denoising = DenoisingPanel(self.stage)
        self.warnings = Message(level="warning")
        self.notes = Message(level="hint")
        self.sharing = Sharing()
        self.retrain = button(
            "Train again",
            "Go on from this model, with your labels as they are now and the same held-out data.",
            self._retrain,
        )
        self.apply = button(
            "Apply", "Use the model on layers or a folder.", self._apply, primary=True
        )
        self.retrain.setProperty("segment", True)
        self._next = row(self.retrain, self.apply)
        top = self.runs, self.problem, row(self.status, self.resume, stretch=self.status)
        judged = self.segmentation, self.denoising, self.warnings, self.notes
        layout = column(self, *top, *judged, margin=6)
        layout.addStretch()
        layout.addWidget(self.sharing)
        layout.addWidget(self._next)
        self._connect()
        self._show(None)

    def showEvent(self, event: Any) -> None:
        super().showEvent(event)
        self._refresh()

    def hideEvent(self, event: Any) -> None:
        """Its layers would crowd the next tab's."""
        if not event.spontaneous():
            self.stage.clear()

    def _connect(self) -> None:
        slider = self.segmentation.slider
        self._state.run_changed.connect(self._follow_run)
        self.runs.picked.connect(self._state.set_run)
        self.runs.listed.connect(self._choose_newest)
        self.runs.deleted.connect(self._forget_run)
        self.runs.failed.connect(self.problem.say)
        self.task.succeeded.connect(self._show)
        self.task.failed.connect(self.problem.say)
        self.denoising.truth_chosen.connect(self._compare)
        slider.saved.connect(self._follow_threshold)
        slider.task.failed.connect(self._reopen_after)
        for task in (self.task, slider.task, self.sharing.task):
            task.busy_changed.connect(self._enable)

    def _follow_run(self) -> None:
        if self.isVisible():
            self._refresh()

    def _refresh(self) -> None:
        """Reads the run again only if it is another, or has changed."""
        run = self._state.current_run
        self.runs.refresh(run)
        if run is not None and _stamp(run) != self._stamp:
            self._stamp, self._truth = _stamp(run), None
            self.problem.say("")
            self._show(None)
            self.task.call(partial(open_run, run))

    def _forget_run(self) -> None:
        self._state.current_run = self._stamp = None
        self._show(None)
        self._refresh()

    def _choose_newest(self) -> None:
        if self._state.current_run is None and self.runs.entries:
            self.runs.pick(self.runs.entries[0][1])

    def _follow_threshold(self) -> None:
        if self.opened is not None:
            self._stamp = _stamp(self.opened.run)
            self.runs.refresh(self.opened.run)

    def _reopen_after(self, problem: str) -> None:
        self._stamp = None
        self._refresh()
        self.problem.say(f"The threshold was not saved. {problem}")

    def _compare(self, truth: Path) -> None:
        assert self.opened is not None
        self._truth = truth
        self.problem.say("")
        self.task.call(partial(open_run, self.opened.run, truth=truth))

    def _show(self, opened: Opened | None) -> None:
        self.opened, review = opened, opened and opened.review
        self.stage.clear()
        for panel in (self.segmentation, self.denoising):
            if suits := opened is not None and isinstance(review, panel.shows):
                assert opened is not None
                panel.show_run(opened)
            panel.setVisible(suits)
        self.warnings.say("\n".join(review.warnings) if review else "")
        self.notes.say(" ".join(review.notes) if review else "")
        self._show_state(opened)
        self._enable()

    def _show_state(self, opened: Opened | None) -> None:
        self.sharing.setVisible(opened is not None)
        self._next.setVisible(bool(opened and opened.run.has_model))
        self.resume.setVisible(bool(opened and opened.status not in ("finished", "running")))
        if opened is None:
            return self.status.say("Reading the run…" if self._state.current_run else _NO_RUNS)
        text = _UNFINISHED.get(opened.status, "")
        self.status.say(
            text.format(done=f"{opened.record.fraction:.0%}", message=opened.record.message)
        )
        self.sharing.show_run(opened.run, self._truth)
        if opened.problem:
            self.problem.say(opened.problem)

    def _enable(self) -> None:
        """Nothing may use the model while its threshold is on the way to the disk."""
        ready = not (self.task.busy or self.segmentation.slider.task.busy)
        has_model = self.opened is not None and self.opened.run.has_model
        self.apply.setEnabled(ready)
        self.retrain.setEnabled(ready)
        self.sharing.export.setEnabled(ready and has_model and not self.sharing.task.busy)

    def _is_training(self) -> bool:
        self.problem.say(_BUSY if self._state.is_training else "")
        return self._state.is_training

    def _resume(self) -> None:
        if self.opened is not None and not self._is_training():
            self.stage.clear()
            self._state.resume_requested.emit(self.opened.run)

    def _retrain(self) -> None:
        if self.opened is not None and not self._is_training():
            self.stage.clear()
            clicked = (self.opened.run.path / LABELLING_FILE).exists()
            request = self._state.label_requested if clicked else self._state.retrain_requested
            request.emit(self.opened.run)

    def _apply(self) -> None:
        assert self.opened is not None
        self._state.apply_requested.emit(self.opened.run)


def _stamp(run: Run) -> object:
    try:
        return run.path, run.record, run.status
    except InputError as error:
        return str(error)
