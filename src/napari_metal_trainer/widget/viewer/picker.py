"""The Image and Labels rows."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from napari.layers import Image, Labels
from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QWidget

from napari_metal_trainer.core.words import count_text
from napari_metal_trainer.widget.ui.controls import ask_for_path, button
from napari_metal_trainer.widget.ui.forms import Option, Selector
from napari_metal_trainer.widget.viewer.selection import (
    LayerPair,
    Selection,
    is_open,
    likely_labels,
    offered,
)
from napari_metal_trainer.widget.viewer.several_dialog import SeveralDialog

_SEVERAL = object()
_LABEL_FOLDERS = ("masks", "labels", "Masks", "Labels", "mask", "gt", "GT")


class Picker(QObject):
    changed = Signal()
    images_changed = Signal()
    """Comes before `changed`, if not only the labels are other ones."""

    def __init__(self, viewer: Any, parent: QWidget) -> None:
        super().__init__(parent)
        self._viewer, self._widget = viewer, parent
        self.selection = Selection()
        self.images = Selector(
            "The image to learn from. With more than one Image layer open you can also choose "
            "several, or join layers that are channels of one image.",
            self._pick_image,
        )
        self.labels = Selector(
            "The layer in which each nucleus is filled with a number of its own.", self._pick_labels
        )
        self.image_folder = button(
            "Folder…", "Learn from all the image files in a folder.", self._browse_images
        )
        self.labels_folder = button(
            "Folder…",
            "The folder with the label files. They are paired with the images by name.",
            self._browse_labels,
        )

    def choose(self, selection: Selection) -> None:
        before, self.selection = self.selection, selection
        self._show()
        if selection.images != before.images:
            self.images_changed.emit()
        if selection != before:
            self.changed.emit()

    def follow_layers(self) -> None:
        """Drop what has left the viewer, and fill what is empty with the obvious choice."""
        if self.selection.image_path:
            return self._show()
        pairs = [
            LayerPair(images, pair.labels if is_open(self._viewer, pair.labels) else None)
            for pair in self.selection.pairs
            if (images := tuple(i for i in pair.images if is_open(self._viewer, i)))
        ]
        if not pairs and (images_open := offered(self._viewer, Image)):
            pairs = [LayerPair((images_open[-1],))]
        if len(pairs) == 1 and pairs[0].labels is None:
            pairs = [self._with_labels(pairs[0].images)]
        self.choose(Selection(tuple(pairs)))

    def set_labels(self, image: Any, labels: Any) -> None:
        pairs = (
            replace(p, labels=labels) if image in p.images else p for p in self.selection.pairs
        )
        self.choose(Selection(tuple(pairs)))

    def choose_folder(self, images: Path) -> None:
        beside = (images.parent / name for name in _LABEL_FOLDERS)
        labels = next((path for path in beside if path != images and path.is_dir()), None)
        self.choose(Selection(image_path=images, labels_path=labels))

    def _with_labels(self, images: tuple[Any, ...]) -> LayerPair:
        return LayerPair(images, likely_labels(self._viewer, images[0]))

    def _show(self) -> None:
        selection = self.selection
        images: list[Option] = [(layer.name, layer) for layer in offered(self._viewer, Image)]
        several = [("Several layers…", _SEVERAL)] if len(images) > 1 else []
        if selection.image_path:
            self.images.offer([(_path_text(selection.image_path), selection), *images, *several])
            self.labels.offer([(_path_text(selection.labels_path), None)])
        elif selection.is_several:
            self.images.offer([(_several_text(selection), selection), *images, *several])
            labelled = sum(pair.labels is not None for pair in selection.pairs)
            self.labels.offer([(count_text(labelled, "layer"), None), ("Change…", _SEVERAL)])
        else:
            pair = selection.pairs[0] if selection.pairs else LayerPair((None,))
            self.images.offer(images + several or [("No image is open", None)], pair.images[0])
            labels: list[Option] = [(layer.name, layer) for layer in offered(self._viewer, Labels)]
            none: list[Option] = [("None yet", None)] if pair.labels is None else []
            self.labels.offer(none + labels, pair.labels)

    def _pick_image(self, picked: Any) -> None:
        if picked is _SEVERAL:
            self._pick_several()
        elif isinstance(picked, Image):
            self.choose(Selection((self._with_labels((picked,)),)))

    def _pick_labels(self, picked: Any) -> None:
        if picked is _SEVERAL:
            self._pick_several()
        elif self.selection.pairs:
            self.set_labels(self.selection.pairs[0].images[0], picked)

    def _pick_several(self) -> None:
        self._show()  # as it was, in case the user cancels
        SeveralDialog(self._widget, self._viewer, self.selection, self.choose).open()

    def _browse_images(self) -> None:
        title, start = "Choose the folder of images", self.selection.image_path
        if path := ask_for_path(self._widget, title, "folder", start):
            self.choose_folder(path)

    def _browse_labels(self) -> None:
        title, start = "Choose the folder of labels", self.selection.image_path
        if path := ask_for_path(self._widget, title, "folder", start):
            self.choose(replace(self.selection, labels_path=path))


def _path_text(path: Path | None) -> str:
    return "No folder yet" if path is None else str(Path(*path.parts[-2:]))


def _several_text(selection: Selection) -> str:
    layers = sum(len(pair.images) for pair in selection.pairs)
    images = count_text(len(selection.pairs), "image")
    return images if layers == len(selection.pairs) else f"{images} in {layers} layers"
