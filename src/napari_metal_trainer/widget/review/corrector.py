"""Lets the model label a box, for the user to correct and train on."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QLabel, QWidget

from napari_metal_trainer.core.errors import InputError
from napari_metal_trainer.core.run.folder import RunFolder
from napari_metal_trainer.core.settings import Region
from napari_metal_trainer.core.words import count_text
from napari_metal_trainer.data.geometry import Box
from napari_metal_trainer.data.io.layer_sources import source_from_channels, source_from_layer
from napari_metal_trainer.widget.review.runs import Opened, own_pairs
from napari_metal_trainer.widget.state import DockState
from napari_metal_trainer.widget.train.draft import Draft
from napari_metal_trainer.widget.ui.controls import Message, ProgressRow, button, column, row
from napari_metal_trainer.widget.ui.layout import Rows
from napari_metal_trainer.widget.ui.tasks import Task
from napari_metal_trainer.widget.viewer.blank_layers import add_labels_layer
from napari_metal_trainer.widget.viewer.boxes import Boxes
from napari_metal_trainer.widget.viewer.picker import Picker
from napari_metal_trainer.widget.viewer.selection import Pair, Selection, is_open

if TYPE_CHECKING:
    from napari_metal_trainer.api.correct import Edit, Proposal

_NO_IMAGE = "To correct labels or add more, open an image in the viewer, with its labels if any."
_UNFILLED = (
    "A box on {} has had no predictions copied into it, so it may not be finished. "
    "Select it and copy them, or delete it."
)
_ADVICE = "Mend wrong labels with napari's brush, or let the model label a new box for you."


@dataclass(frozen=True)
class Filled:
    """A box that predictions were copied into."""

    pair: Pair
    region: Region
    proposal: "Proposal"
    edit: "Edit"

    def is_empty_now(self) -> Any:
        """For each voxel that was copied."""
        return np.asarray(self.pair.labels.data[self.edit.indices]) == 0

    def meets(self, region: Region) -> bool:
        shared = Box(self.region.start, self.region.stop) & Box(region.start, region.stop)
        return self.region.time == region.time and bool(shared.size)

    def was_undone(self) -> bool:
        return bool(self.edit.ids.size and self.is_empty_now().all())


class Corrector(QWidget):
    drawing = Signal(object)
    """A box is about to be drawn on this image layer."""

    def __init__(self, state: DockState) -> None:
        super().__init__()
        self._state, self._viewer = state, state.viewer
        self._filled: list[Filled] = []
        self._drawn: list[Any] = []
        self._draft = Draft(self)
        self.task = Task(self, "Labelling a box")
        self.picker = Picker(self._viewer, self)
        self.boxes = Boxes(self._viewer, self.picker, self._draft)
        self.draw = button("Add box", "Drag a box around the nuclei to label.", self._draw)
        self.copy = button(
            "Copy predictions into it",
            "Add the nuclei that the model finds in the newest box to your labels. Nothing that "
            "you have labelled changes, and one Undo takes it all back.",
            self._copy,
        )
        self.message = Message(_NO_IMAGE, "hint")
        rows = Rows()
        rows.add("Image", self.picker.images.native)
        rows.add("Labels", self.picker.labels.native)
        rows.add("", row(self.draw, self.copy, stretch=self.copy))
        rows.add("", self.boxes.planes)
        heading = QLabel("<b>Improve the model</b>")
        column(self, heading, rows, ProgressRow(self.task), self.message).insertSpacing(0, 6)
        self.task.succeeded.connect(self._paste)
        self.task.failed.connect(self._complain)
        self.task.busy_changed.connect(self._show)
        self.picker.changed.connect(self._show)
        self.picker.images_changed.connect(self._advise)
        self.boxes.changed.connect(self._show)

    def show_run(self, opened: Opened) -> None:
        self._run = opened.run
        self._draft.change(axes=opened.record.settings.axes)
        if (own := own_pairs(self._state, opened.run)) and not self.filled():
            self.picker.choose(Selection((own[0],)))
            self._advise()
        self.picker.follow_layers()
        self._show()

    def filled(self) -> list[Filled]:
        """Without those that were undone, or whose layers are gone."""
        return [
            box
            for box in self._filled
            if all(is_open(self._viewer, layer) for layer in box.pair.layers)
            and box.pair.labels.data is box.proposal.target.data
            and not box.was_undone()
        ]

    def finished(self) -> list[Filled]:
        """The boxes as they are drawn now. Raises InputError for one that nothing was copied to."""
        filled, finished = self.filled(), list[Filled]()
        pairs = (*self.picker.selection.pairs, *(box.pair for box in filled))
        for image in dict.fromkeys(pair.images[0] for pair in pairs):
            copies = [box for box in filled if box.pair.images[0] is image]
            if self.boxes.shapes_of(image) is None:
                finished += copies
            for region in self.boxes.regions_of(image):
                if not (met := [box for box in copies if box.meets(region)]):
                    raise InputError(_UNFILLED.format(image.name))
                finished.append(replace(met[0], region=region))
        return finished

    def forget_boxes(self) -> None:
        for layer in self._drawn:
            if is_open(self._viewer, layer):
                self._viewer.layers.remove(layer)
        self._filled, self._drawn = [], []
        self._advise()

    def follow_edit(self, layer: Any) -> None:
        if layer in self._drawn:
            self._show()

    def _advise(self) -> None:
        self.message.say(_ADVICE if self.picker.selection.pairs else _NO_IMAGE, "hint")

    def _show(self) -> None:
        self.copy.setEnabled(not self.task.busy)
        self.boxes.show_planes()
        self.boxes.planes.setVisible(self.boxes.has_planes)

    def _draw(self) -> None:
        if not self.picker.selection.pairs:
            return self._complain(_NO_IMAGE)
        self.drawing.emit(self.boxes.image)
        try:
            self.boxes.draw()
        except InputError as error:
            return self._complain(str(error))
        if (shapes := self.boxes.shapes_of(self.boxes.image)) not in self._drawn:
            shapes.name = f"{self.boxes.image.name} to correct"
            self._drawn.append(shapes)
        self.message.say("Drag a box in the viewer, then copy the predictions into it.", "hint")

    def _copy(self) -> None:
        from napari_metal_trainer.api.correct import propose

        try:
            self._pair, self._region = self._chosen()
            image, labels = source_from_channels(self._pair.images), self._pair.labels
            self.task.start(
                partial(
                    propose,
                    RunFolder(self._run.path),
                    image,
                    source_from_layer(labels),
                    self._region,
                )
            )
            self.message.say("")
        except InputError as error:
            self._complain(str(error))

    def _chosen(self) -> tuple[Pair, Region]:
        if not (pairs := self.picker.selection.pairs):
            raise InputError(_NO_IMAGE)
        image = self.boxes.image
        number = next(n for n, pair in enumerate(pairs) if pair.images[0] is image)
        if not (regions := [r for r in self.boxes.regions() if r.image == number]):
            raise InputError("Press Add box first, and drag a box around the nuclei to label.")
        region = regions[max(self.boxes.shapes_of(image).selected_data or [-1])]
        if pairs[number].labels is None:
            labels = add_labels_layer(self._viewer, image, self._draft.get("axes"))
            self.picker.set_labels(image, labels)
        pair = self.picker.selection.pairs[number]
        if not _is_writable(pair.labels):
            raise InputError(f"{pair.labels.name} cannot be painted in. Choose other labels.")
        return pair, region

    def _paste(self, proposal: "Proposal") -> None:
        from napari_metal_trainer.api.correct import FLATTERY

        labels = self._pair.labels
        if not is_open(self._viewer, labels) or labels.data is not proposal.target.data:
            return self._complain("The labels were closed or replaced meanwhile. Try again.")
        try:
            edit = proposal.edit(self._erased(labels), above=labels.selected_label)
        except InputError as error:
            return self._complain(str(error))
        labels.data_setitem(edit.indices, edit.ids)
        labels.refresh()
        labels.visible, self._viewer.layers.selection.active = True, labels
        self._filled.append(Filled(self._pair, self._region, proposal, edit))
        text = (
            f"Copied {count_text(edit.count, 'nucleus', 'nuclei')} into {labels.name}. Correct "
            "everything in the box: it counts as finished when you train again."
        )
        if self._state.layers_of(self._run) is None:
            text += " That learns from the corrected layers alone."
        self.message.say(
            *((f"{text} {FLATTERY}", "warning") if edit.in_held_out else (text, "success"))
        )

    def _erased(self, labels: Any) -> Any:
        """What the user has deleted from earlier copies must not come back."""
        earlier = [box for box in self.filled() if box.pair.labels is labels]
        gone = [np.array(box.edit.indices)[:, box.is_empty_now()] for box in earlier]
        return tuple(np.hstack(gone)) if gone else None

    def _complain(self, problem: str) -> None:
        self.message.say(problem, "error")


def _is_writable(labels: Any) -> bool:
    if isinstance(labels.data, np.ndarray):
        return bool(labels.data.flags.writeable)
    return hasattr(labels.data, "vindex") and not getattr(labels.data, "read_only", True)  # Zarr
