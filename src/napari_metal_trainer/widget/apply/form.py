"""What to apply, to what, and how."""

from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QCheckBox, QLineEdit, QWidget

from napari_metal_trainer.api.outlook import Outlook, Request, look, model_text
from napari_metal_trainer.core.errors import InputError
from napari_metal_trainer.core.fields import About, about
from napari_metal_trainer.core.jobs.predict import ApplyOptions
from napari_metal_trainer.data.io.layers import source_from_channels
from napari_metal_trainer.widget.apply.choosers import ImageChooser, ModelChooser
from napari_metal_trainer.widget.ui.controls import Level, Message, PathPicker, column, tip
from napari_metal_trainer.widget.ui.fields import parsed
from napari_metal_trainer.widget.ui.forms import Card, Fold, Option, Rows, Selector, reveal
from napari_metal_trainer.widget.ui.tasks import Task
from napari_metal_trainer.widget.viewer.layer_events import LayerWatcher
from napari_metal_trainer.widget.viewer.selection import remember_voxel_size

FIELDS = {
    name: about(ApplyOptions)[name]
    for name in (
        "axes",
        "voxel_size_um",
        "nucleus_size",
        "intensity_range",
        "scenes",
        "dataset",
        "threshold",
        "memory_limit_gb",
    )
}
SWITCHES = {name: about(ApplyOptions)[name] for name in ("one_range", "keep_channels")}
DEVICES: list[Option] = [("Auto", "auto"), ("GPU", "gpu"), ("CPU", "cpu")]


class ApplyForm(QWidget):
    """Every change leads to `check`, whose outlook is then drawn."""

    changed = Signal()

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self.outlook = Outlook()
        self._suggested: Path | None = None
        self.task = Task(self, "Reading the images")
        self.watcher = LayerWatcher(viewer, self)
        self.models, self.images = ModelChooser(self), ImageChooser(viewer, self)
        self.model_hint, self.image_hint = Message(level="hint"), Message(level="hint")
        self.channel = Selector("The channel that the model is applied to.", self.check)
        self.channel.offer([("As in training", None)])
        self.out = PathPicker("The folder that gets one result for each image.")
        self.rescale = _switch("Rescale to the model's voxel size", "The result keeps its size.")
        self.warning = Card("", "warning")
        self.warning.append(self.rescale)
        self.device = Selector("Auto takes the GPU, and the CPU if the GPU fails.")
        self.device.offer(DEVICES)
        self.denoiser = Selector(about(ApplyOptions)["denoiser"].help, self.check)
        self.denoiser.offer([("As in training", None)])
        self.subfolders = _switch("Include subfolders", "The results get the same structure.")
        self.switches = {name: _switch(x.title, x.help) for name, x in SWITCHES.items()}
        self.edits = {name: _edit(field) for name, field in FIELDS.items()}
        self._lay_out()
        self._connect()
        self._show(self.outlook)

    @property
    def to_files(self) -> bool:
        return isinstance(self.images.chosen, Path)

    def request(self) -> Request | None:
        """None while the model or the images are missing. Raises InputError."""
        model, chosen = self.models.path, self.images.chosen
        if model is None or chosen is None:
            return None
        options = {name: parsed(FIELDS[name], edit.text()) for name, edit in self.edits.items()}
        options |= {"channels": self.channel.value, "device": self.device.value}
        options |= {"rescale": self.rescale.isChecked(), "denoiser": self.denoiser.value}
        options |= {name: switch.isChecked() for name, switch in self.switches.items()}
        images = chosen if isinstance(chosen, Path) else source_from_channels(chosen)
        return Request(model, images, self.out.path, options, self.subfolders.isChecked())

    def check(self, *_: object) -> None:
        try:
            if request := self.request():
                self.task.call(partial(look, request))
                self.changed.emit()
                return
            problem = ""
        except InputError as error:
            problem = str(error)
        self.task.abandon()
        self._fail(problem)

    def _lay_out(self) -> None:
        rows, self._advanced = Rows(), Rows(80)
        rows.add("Model", self.models.selector.native, self.models.browse)
        rows.add("", self.model_hint)
        rows.add("Images", self.images.selector.native, self.images.browse)
        rows.add("", self.image_hint)
        self._channel_row = rows.add("Channel", self.channel.native)
        self._denoiser_row = rows.add("Denoise", self.denoiser.native)
        self._out_row = rows.add("Save in", self.out) + rows.add("", self.subfolders)
        self._edit_rows = {n: self._advanced.add(FIELDS[n].title, e) for n, e in self.edits.items()}
        self._edit_rows |= {n: self._advanced.add("", box) for n, box in self.switches.items()}
        self._advanced.add("Device", self.device.native)
        self.more = Fold("Axes, sizes, the intensity range, device and memory.", self._advanced)
        column(self, rows, self.warning, self.more)

    def _connect(self) -> None:
        self.task.succeeded.connect(self._show)
        self.task.failed.connect(self._fail)
        self.models.task.failed.connect(self.model_hint.say)
        self.models.changed.connect(self._new_model)
        self.images.changed.connect(self._new_images)
        self.watcher.listed.connect(self.images.follow_layers)
        self.watcher.edited.connect(self._layer_edited)
        self.out.changed.connect(self.check)
        self.rescale.clicked.connect(self._draw_warning)
        self.models.listed.connect(self._offer_denoisers)
        for switch in (self.subfolders, *self.switches.values()):
            switch.clicked.connect(self.check)
        for edit in self.edits.values():
            edit.editingFinished.connect(partial(self._typed, edit))

    def _typed(self, edit: QLineEdit) -> None:
        if edit.isModified():  # merely leaving it must not disable the button that is clicked
            edit.setModified(False)
            self.check()

    def _layer_edited(self, layer: Any) -> None:
        if isinstance(self.images.chosen, tuple) and layer in self.images.chosen:
            self.check()

    def _new_model(self) -> None:
        for name in ("threshold", "nucleus_size"):
            self.edits[name].clear()
        self.denoiser.offer(self.models.denoisers or [("As in training", None)])
        self._start_afresh()

    def _new_images(self) -> None:
        for name in ("axes", "voxel_size_um", "intensity_range", "scenes", "dataset"):
            self.edits[name].clear()
        if isinstance(path := self.images.chosen, Path) and self.out.path in (
            None,
            self._suggested,
        ):
            self._suggested = path.parent / (f"{path.name}_results" if path.is_dir() else "results")
            self.out.set_path(self._suggested)
        self._start_afresh()

    def _start_afresh(self) -> None:
        self.channel.offer([("As in training", None)])
        self.rescale.setChecked(False)
        self.check()

    def _fail(self, problem: str) -> None:
        self._show(Outlook(problem=problem))

    def _show(self, outlook: Outlook) -> None:
        self.outlook, model = outlook, outlook.model
        self.model_hint.say(model_text(model) if model else "")
        self.image_hint.say(outlook.summary)
        reveal(self._out_row, self.to_files)
        reveal(self._edit_rows["threshold"], not model or model.method.gives_labels)
        reveal(self._edit_rows["nucleus_size"], bool(model and model.nucleus_width))
        reveal(self._edit_rows["keep_channels"], bool(model and not model.method.gives_labels))
        typed = self.edits["voxel_size_um"].text()
        if typed and outlook.scene and isinstance(self.images.chosen, tuple):
            remember_voxel_size(self.images.chosen, outlook.scene.samples[0].voxel_size_um)
        self._offer_denoisers()
        self._offer_channels()
        self._draw_warning()
        self.changed.emit()
        if model:
            self.images.expect_channels(
                (model.card and model.card.source_channels) or model.network.channels
            )

    def _offer_denoisers(self) -> None:
        model, options = self.outlook.model, self.models.denoisers
        self.denoiser.offer(options or [("As in training", None)], self.denoiser.value)
        reveal(self._denoiser_row, len(options) > 1 and bool(model and model.method.gives_labels))

    def _offer_channels(self) -> None:
        model, stack, scene = self.outlook.model, self.outlook.stack, self.outlook.scene
        count = stack.channels if stack and model and model.network.channels == 1 else 0
        if stack and count > 1:
            options: list[Option] = [(name, (n,)) for n, name in enumerate(stack.channel_titles)]
            chosen = scene.samples[0].channels if scene else None
            self.channel.offer(options if scene else [("Choose one", None), *options], chosen)
        elif stack:
            self.channel.offer([("As in training", None)])
        reveal(self._channel_row, count > 1)

    def _draw_warning(self) -> None:
        model, scene = self.outlook.model, self.outlook.scene
        # Of a folder only one file has been looked at.
        may_differ = self.outlook.files > 1 and model and model.card and model.card.voxel_size_um
        offer = bool(model and model.method.gives_labels and scene and (scene.zoom or may_differ))
        if scene and not offer:
            self.rescale.setChecked(False)
        text = " ".join(scene.warnings) if scene else ""
        level: Level = "warning" if text and not self.rescale.isChecked() else "info"
        self.warning.say(text or "If some of the files have another voxel size:", level)
        self.warning.setVisible(bool(text) or offer)
        self.rescale.setVisible(offer)


def _edit(field: About) -> QLineEdit:
    edit = QLineEdit(placeholderText=field.unset)
    edit.setToolTip(tip(field.help))
    return edit


def _switch(text: str, tooltip: str) -> QCheckBox:
    switch = QCheckBox(text)
    switch.setToolTip(tip(tooltip))
    return switch
