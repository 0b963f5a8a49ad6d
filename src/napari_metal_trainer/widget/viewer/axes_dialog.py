"""The dialog that says how to read the images: axes, channels and voxel size."""

from collections.abc import Sequence
from typing import Any

from magicgui.widgets import CheckBox, LineEdit
from qtpy.QtWidgets import QWidget

from napari_metal_trainer.core.errors import InputError
from napari_metal_trainer.core.fields import about
from napari_metal_trainer.core.settings import ReadOptions
from napari_metal_trainer.core.words import shape_text
from napari_metal_trainer.data.io.axes import with_axes
from napari_metal_trainer.data.io.samples import Sample
from napari_metal_trainer.data.settings_file import make_settings
from napari_metal_trainer.widget.ui.controls import Message, button, tip
from napari_metal_trainer.widget.ui.draft import Draft
from napari_metal_trainer.widget.ui.fields import parsed
from napari_metal_trainer.widget.ui.forms import Dialog, Rows, Selector
from napari_metal_trainer.widget.viewer.selection import remember_voxel_size

_AXES = [
    ("planes (Z)", "Z"), ("channels", "C"), ("time points or positions", "T"),
    ("rows (Y)", "Y"), ("columns (X)", "X"),
]  # fmt: skip
_VOXEL = about(ReadOptions)["voxel_size_um"]
_MORE = ("intensity_range", "scenes", "dataset")
_MOST_CHANNELS_LISTED = 16


class ReadingDialog(Dialog):
    """Without a sample, as when the images could not be read, only part of it is there."""

    def __init__(
        self,
        parent: QWidget,
        draft: Draft,
        sample: Sample | None,
        layers: Sequence[Any],
        *,
        choose_channels: bool = True,
    ) -> None:
        """No `layers` stands for a folder."""
        super().__init__(parent, "How to read the images")
        self._draft, self._rows = draft, Rows(90)
        self._sample, self._layers = sample, layers
        self.axes = self._add_axes()
        self.channels = self._add_channels(
            sample.stack.channel_titles if sample and choose_channels else ()
        )
        size = self._sample.voxel_size_um if self._sample else None
        self._voxel_text = shape_text(size or ())
        self.voxel = LineEdit(value=self._voxel_text, tooltip=tip(_VOXEL.help))
        self.voxel.native.setPlaceholderText("unknown")
        self._rows.add(_VOXEL.title, self.voxel.native)
        self.more = {name: _typed(draft, name) for name in _MORE if choose_channels}
        for name, edit in self.more.items():
            self._rows.add(about(ReadOptions)[name].title, edit.native)
        self.planes = CheckBox(
            value=bool(draft.get("files_are_planes")),
            text="The files are the planes of one stack",
            tooltip=tip("Otherwise each file in the folder is an image of its own."),
        )
        if not layers:
            self._rows.add("Folder", self.planes.native)
        self.problem = Message(level="error")
        name = self._sample.stack.name if self._sample else "the images"
        self.lay_out(
            [
                Message(f"How to read {name}. Nothing is changed in the data."),
                self._rows,
                self.problem,
            ],
            button("Reset", "Go by what the files or layers say.", self._reset),
            button("Cancel", "Change nothing.", self.reject),
            button("OK", "Read the images like this.", self.finish),
        )

    def _add_axes(self) -> list[Selector]:
        stack, selectors = self._sample.stack if self._sample else None, []
        for axis, size in zip(stack.axes, stack.shape, strict=True) if stack else ():
            if size > 1 or axis in "YX":
                selectors.append(selector := Selector(f"What the axis of length {size} counts."))
                selector.offer([(f"{size:,} {text}", letter) for text, letter in _AXES], axis)
                self._rows.add(f"Axis {len(selectors)}", selector.native)
        return selectors

    def _add_channels(self, names: tuple[str, ...]) -> list[CheckBox]:
        boxes: list[CheckBox] = []
        for number, name in enumerate(names if 1 < len(names) <= _MOST_CHANNELS_LISTED else ()):
            assert self._sample is not None
            box = CheckBox(value=number in self._sample.channels, text=name.replace("&", "&&"))
            box.tooltip = tip("Let the model see this channel.")
            self._rows.add("" if boxes else "Learn from", box.native)
            boxes.append(box)
        return boxes

    def finish(self) -> None:
        try:
            changes = self._changes()
            make_settings("n2v", {k: v for k, v in changes.items() if v is not None})
        except InputError as error:
            self.problem.say(str(error))
        else:
            if "voxel_size_um" in changes:
                remember_voxel_size(self._layers, changes["voxel_size_um"])
            self._draft.change(**changes)
            self.accept()

    def _changes(self) -> dict[str, Any]:
        if self.planes.value != bool(self._draft.get("files_are_planes")):
            return dict.fromkeys(ReadOptions.model_fields) | {"files_are_planes": self.planes.value}
        changes = {n: parsed(about(ReadOptions)[n], edit.value) for n, edit in self.more.items()}
        if self.voxel.value != self._voxel_text:
            changes["voxel_size_um"] = parsed(_VOXEL, self.voxel.value)
        if self.channels:
            chosen = tuple(number for number, box in enumerate(self.channels) if box.value)
            if not chosen:
                raise InputError("Tick at least one channel.")
            changes["channels"] = chosen if len(chosen) < len(self.channels) else None
        if self._sample is not None:
            stack, axes = self._sample.stack, "".join(selector.value for selector in self.axes)
            if axes != stack.short_axes or stack.guessed:  # OK confirms a guess
                changes["axes"] = axes
                if with_axes(stack, axes).channels != stack.channels:
                    changes["channels"] = None
        return changes

    def _reset(self) -> None:
        remember_voxel_size(self._layers, None)
        self._draft.change(**dict.fromkeys(ReadOptions.model_fields))
        self.accept()


def _typed(draft: Draft, name: str) -> LineEdit:
    field, value = about(ReadOptions)[name], draft.get(name)
    text = ", ".join(map(str, value)) if isinstance(value, list | tuple) else value or ""
    edit = LineEdit(value=text, tooltip=tip(field.help))
    edit.native.setPlaceholderText(field.unset)
    return edit
