"""The fewer/more slider. It answers at once, and saves its threshold when it is let go."""

from functools import partial
from pathlib import Path

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QLabel, QSlider, QWidget

from napari_metal_trainer.api.run import Run
from napari_metal_trainer.methods.stardist.review import HIGHEST_THRESHOLD, SegmentationReview
from napari_metal_trainer.widget.review.runs import Opened
from napari_metal_trainer.widget.ui.controls import Message, column, row, tip
from napari_metal_trainer.widget.ui.forms import link
from napari_metal_trainer.widget.ui.tasks import Task

STEPS = 100


class _Slider(QSlider):
    def wheelEvent(self, event: object) -> None:
        """Scrolling the tab must not change the model."""
        event.ignore()  # type: ignore[attr-defined]


class ThresholdSlider(QWidget):
    moved = Signal()
    saved = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.threshold = self._suggested = 0.5
        self._unsaved: dict[Path, tuple[Run, float]] = {}
        self.task = Task(self, "Saving the threshold")
        self.slider = _Slider(Qt.Orientation.Horizontal)
        self.slider.setToolTip(
            tip("How sure the model must be of a nucleus. It is saved with the model.")
        )
        self.value = Message(level="hint")
        self.reset = link("Reset", "Back to the threshold that training chose.", self._reset)
        ends = row(QLabel("Fewer"), self.slider, QLabel("More"), stretch=self.slider)
        column(self, ends, row(self.value, self.reset, stretch=self.value)).setSpacing(0)
        self.slider.valueChanged.connect(self._move)
        self.slider.sliderReleased.connect(self._save)
        self.task.succeeded.connect(self._save_next)
        self.task.failed.connect(self._unsaved.clear)

    def show_run(self, opened: Opened, review: SegmentationReview) -> None:
        self._run, self.threshold = opened.run, review.threshold
        scores = opened.record.scores
        self._suggested = (scores and scores.suggested_prob) or review.threshold
        self.slider.blockSignals(True)
        self.slider.setRange(_position(HIGHEST_THRESHOLD), _position(review.lowest_threshold))
        self.slider.setValue(_position(review.threshold))
        self.slider.blockSignals(False)
        self._say("")

    def _say(self, state: str) -> None:
        chosen = self.threshold == self._suggested
        self.value.say(
            f"Threshold {self.threshold:.2f}{state or (', chosen by training' if chosen else '')}"
        )
        self.reset.setVisible(not chosen)

    def _move(self, position: int) -> None:
        self.threshold = (STEPS - position) / STEPS
        self._say("")
        self.moved.emit()
        if not self.slider.isSliderDown():
            self._save()

    def _reset(self) -> None:
        self.slider.setValue(_position(self._suggested))

    def _save(self) -> None:
        self._unsaved[self._run.path] = self._run, self.threshold
        if not self.task.busy:
            self._save_next()

    def _save_next(self) -> None:
        """One save at a time, and then only the latest wish."""
        if self._unsaved:
            _, (run, threshold) = self._unsaved.popitem()
            self.task.call(partial(run.review, threshold=threshold))
        elif not self.slider.isSliderDown():
            self._say(", saved")
            self.saved.emit()


def _position(threshold: float) -> int:
    return STEPS - round(STEPS * threshold)
