"""The form's rows about the data: image, labels and finished boxes."""

from typing import Any

from qtpy.QtCore import QObject

from napari_metal_trainer.widget.train.form.checker import Checker
from napari_metal_trainer.widget.ui.controls import Message, tip
from napari_metal_trainer.widget.ui.draft import Draft
from napari_metal_trainer.widget.ui.forms import Rows, link, reveal
from napari_metal_trainer.widget.viewer.axes_dialog import ReadingDialog
from napari_metal_trainer.widget.viewer.boxes import Boxes
from napari_metal_trainer.widget.viewer.picker import Picker

_HELD_OUT = "Held-out nuclei are not learnt from. They show how the model does on new ones."


class DataRows(QObject):
    def __init__(self, viewer: Any, draft: Draft, checker: Checker, rows: Rows) -> None:
        super().__init__(rows)
        self._viewer, self._draft, self._checker, self._rows = viewer, draft, checker, rows
        self.picker = picker = Picker(viewer, rows)
        self.boxes = Boxes(viewer, picker, draft)
        self.image_summary, self.label_summary = Message(level="hint"), Message(level="hint")
        self.label_summary.setToolTip(tip(_HELD_OUT))
        self.edit = link(
            "Edit", "Set the axes, the channels and the voxel size.", self.edit_reading
        )
        self.edit.setStyleSheet("text-align: center")
        rows.add("Image", picker.images.native, picker.image_folder)
        rows.add("", self.image_summary, self.edit)
        self._labels_row = rows.add("Labels", picker.labels.native, picker.labels_folder)
        self.learnt = link(
            "Show", "See the labels as they will be learnt, one image after another."
        )
        self.learnt.setStyleSheet("text-align: center")
        rows.add("", self.label_summary, self.learnt)
        self._boxes_row = rows.add("Labelled", self.boxes.selector.native, self.boxes.add)
        rows.add("", self.boxes.planes)

    def show(self) -> None:
        selection, segmenting = self.picker.selection, self._draft.needs_labels
        survey = self._checker.result.survey if self._checker.result else None
        # A blank keeps the line's room while the data is checked, so the form does not jump.
        blank = " " if selection.images else ""
        self.image_summary.say(survey.image_summary if survey else blank)
        self.edit.setVisible(bool(selection.images))
        self.edit.setEnabled(survey is not None or not self._checker.busy)
        reveal(self._labels_row, segmenting)
        self.picker.labels_folder.setVisible(bool(selection.image_path))
        labels = survey.label_summary if survey else blank if selection.has_labels else ""
        self.label_summary.say(labels if segmenting else "")
        self.learnt.setVisible(bool(segmenting and survey and survey.split))
        self.follow_selection()

    def follow_selection(self) -> None:
        shown = self._draft.needs_labels and bool(self.picker.selection.pairs)
        reveal(self._boxes_row, shown)
        self.boxes.planes.setVisible(shown and self.boxes.has_planes)
        self.boxes.show()

    def edit_reading(self) -> None:
        survey = self._checker.result.survey if self._checker.result else None
        layers = [layer for pair in self.picker.selection.pairs for layer in pair.images]
        sample = survey.opened[0] if survey and survey.opened else None
        ReadingDialog(self._rows, self._draft, sample, layers).open()
