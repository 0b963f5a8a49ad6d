"""The Model and Images rows."""

from pathlib import Path
from typing import Any, Literal

from napari.layers import Image
from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QMenu, QWidget

from napari_metal_trainer.api.history import RunEntry, denoiser_options, list_runs
from napari_metal_trainer.core.settings import STARTER
from napari_metal_trainer.widget.ui.controls import ask_for_path, button
from napari_metal_trainer.widget.ui.forms import Option, Selector
from napari_metal_trainer.widget.ui.tasks import Task
from napari_metal_trainer.widget.viewer.selection import channels_of, offered, title_of

_STARTER = ("The starter: needs no training", Path(STARTER))


class ModelChooser(QObject):
    changed = Signal()
    listed = Signal()

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self._widget = parent
        self._runs = [_STARTER]
        self.denoisers: list[Option] = []
        self.path: Path | None = None
        self.selector = Selector("Your trained models, the newest first.", self.choose)
        self.browse = button(
            "Open…", "Use a run from elsewhere, or anybody's StarDist or N2V folder.", self._browse
        )
        self.task = Task(self, "Listing the models")
        self.task.succeeded.connect(self._list)
        self._show()

    def refresh(self) -> None:
        self.task.call(list_runs)

    def choose(self, path: Path | None) -> None:
        self.path = path.resolve() if path and path != Path(STARTER) else path
        self._show()
        self.changed.emit()

    def _list(self, runs: list[RunEntry]) -> None:
        self._runs = [*((r.title, r.path) for r in runs if r.has_model), _STARTER]
        self.denoisers = denoiser_options(runs, "As in training")
        if self.path is None or not (self.path == Path(STARTER) or self.path.exists()):
            self.choose(self._runs[0][1])
        self._show()
        self.listed.emit()

    def _show(self) -> None:
        options: list[Option] = list(self._runs)
        if self.path and self.path not in (path for _, path in self._runs):
            options.insert(0, (_short(self.path), self.path))
        self.selector.offer(options, self.path)

    def _browse(self) -> None:
        start = self.path.parent if self.path else None
        if path := ask_for_path(self._widget, "Choose a run or model folder", "folder", start):
            self.choose(path)


class ImageChooser(QObject):
    changed = Signal()

    def __init__(self, viewer: Any, parent: QWidget) -> None:
        super().__init__(parent)
        self._viewer, self._widget = viewer, parent
        self._channels = 1
        self.chosen: Path | tuple[Any, ...] | None = None
        """A file or folder, or the layers that are the channels of one image."""
        self.selector = Selector("The layer, file or folder to apply the model to.", self.choose)
        self.browse = button(
            "Files…", "Apply the model to a folder or a file, and save the results."
        )
        menu = QMenu(self.browse)
        menu.addAction("A folder…", lambda: self._browse("folder"))
        menu.addAction("One file…", lambda: self._browse("file"))
        self.browse.setMenu(menu)

    def choose(self, chosen: Path | tuple[Any, ...] | None) -> None:
        before, self.chosen = self.chosen, chosen
        self.selector.offer(self._options(), chosen)
        if chosen != before:
            self.changed.emit()

    def follow_layers(self) -> None:
        """Keep the choice while it is there; otherwise take the selected layer, or the top one."""
        values = [value for _, value in self._options()]
        active = channels_of(self._viewer, self._viewer.layers.selection.active)
        self.choose(next(v for v in (self.chosen or (), active, values[-1]) if v in values))

    def expect_channels(self, channels: int) -> None:
        """Offer to join that many layers of one size."""
        if channels != self._channels:
            self._channels = channels
            self.follow_layers()

    def _options(self) -> list[Option]:
        layers = offered(self._viewer, Image)
        whole = dict.fromkeys(channels_of(self._viewer, layer) for layer in layers)
        options: list[Option] = [(title_of(group[0]), group) for group in whole]
        for shape in dict.fromkeys(layer.data.shape for layer in layers):
            group = tuple(layer for layer in layers if layer.data.shape == shape)
            if len(group) == self._channels > 1 and group not in whole:
                options.append((" + ".join(layer.name for layer in group), group))
        if isinstance(self.chosen, Path):
            options.insert(0, (_short(self.chosen), self.chosen))
        return options or [("No image is open", None)]

    def _browse(self, kind: Literal["folder", "file"]) -> None:
        start = self.chosen.parent if isinstance(self.chosen, Path) else None
        if path := ask_for_path(self._widget, f"Choose the {kind} to apply it to", kind, start):
            self.choose(path)


def _short(path: Path) -> str:
    return str(Path(*path.parts[-2:]))
