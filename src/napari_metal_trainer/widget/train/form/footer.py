"""The foot of the form: the next step, and the Train button."""

from typing import TYPE_CHECKING, Any

from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QWidget

from napari_metal_trainer.api.notebook.settings_code import as_python
from napari_metal_trainer.widget.train.form.guidance import Guide
from napari_metal_trainer.widget.ui.controls import Message, button, column, row, tip
from napari_metal_trainer.widget.ui.engine import DoctorDialog, copy_text
from napari_metal_trainer.widget.ui.forms import link
from napari_metal_trainer.widget.ui.tasks import Task

if TYPE_CHECKING:
    from napari_metal_trainer.widget.train.form.page import TrainForm

_COPY = "Copy as Python"
_TRAIN_TIP = "Start training. The viewer shows the model's result while it learns."


class Footer(QWidget):
    def __init__(self, viewer: Any, form: "TrainForm") -> None:
        super().__init__()
        self._viewer, self._form = viewer, form
        self._sampling = Task(self, "Making the sample")
        self._sampling.succeeded.connect(self._add_layers)
        self._sampling.failed.connect(form.notices.complain)
        self.guide = Message(level="info")
        self.sample = button(
            "Try it on a sample",
            "Open simulated images to try the plugin on.",
            self._open_sample,
            primary=True,
        )
        self._sampling.busy_changed.connect(self.sample.setDisabled)
        self.new_labels = button(
            "Start labelling",
            "Go to the Label tab, where a model outlines the nuclei and you correct it.",
            form.label_requested.emit,
            primary=True,
        )
        self.train = button("Train", _TRAIN_TIP, form.train_requested.emit, primary=True)
        self.doctor = link(
            "Check this machine",
            "Test the engine and each device, and get a report to paste into a bug report.",
            lambda: DoctorDialog(self).open(),
        )
        self.copy = link(_COPY, "Copy the code that trains with these settings.", self._copy)
        self.last_run = link("Last run", "Go back to the last training's result.")
        gap = QWidget()
        links = row(self.doctor, self.copy, gap, self.last_run, stretch=gap)
        links.setStyleSheet("QPushButton { margin-right: 6px; }")
        column(self, self.guide, row(self.sample, self.new_labels, self.train), links)
        self.last_run.hide()

    def show_guide(self, guide: Guide) -> None:
        self.guide.say(guide.text, guide.level)
        self.sample.setVisible(guide.action == "sample")
        self.new_labels.setVisible(guide.action == "new_labels")
        self.train.setEnabled(guide.ready)
        self.train.setToolTip(tip(_TRAIN_TIP if guide.ready else guide.text))
        self.copy.setEnabled(self._form.plan is not None)

    def _open_sample(self) -> None:
        segmenting = self._form.draft.needs_labels
        self._sampling.call(lambda: _sample(segmenting))

    def _add_layers(self, layers: list[tuple[Any, dict[str, Any], str]]) -> None:
        for data, keywords, kind in layers:
            getattr(self._viewer, f"add_{kind}")(data, **keywords)

    def _copy(self) -> None:
        settings = self._form.settings()
        copy_text(
            as_python(settings, *self._form.picker.selection.expressions(settings.needs_labels))
        )
        self.copy.setText("Copied")
        self._later = QTimer(self, singleShot=True)
        self._later.timeout.connect(self._offer_copy)
        self._later.start(2000)

    def _offer_copy(self) -> None:
        self.copy.setText(_COPY)


def _sample(segmenting: bool) -> Any:
    from napari_metal_trainer.widget.viewer import samples

    return samples.nuclei() if segmenting else samples.noisy_stack()
