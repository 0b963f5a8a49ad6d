"""The dialog for several image layers, and for channels that are split over layers."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from napari.layers import Image, Labels
from qtpy.QtWidgets import QScrollArea, QWidget

from napari_metal_trainer.widget.ui.controls import Message, button, column, row
from napari_metal_trainer.widget.ui.forms import Dialog, Rows, Selector
from napari_metal_trainer.widget.viewer.selection import (
    LayerPair,
    Selection,
    likely_labels,
    offered,
)

_ROLES = [("Not used", None), ("An image", "image"), ("A channel of the one above", "channel")]
_LONGEST_NAME = 32


class SeveralDialog(Dialog):
    def __init__(
        self, parent: QWidget, viewer: Any, now: Selection, on_done: Callable[[Selection], None]
    ) -> None:
        super().__init__(parent, "Learn from several layers")
        self._viewer, self._on_done = viewer, on_done
        self._rows = Rows()
        self.lines = {image: self._add_line(image, now) for image in offered(viewer, Image)}
        self.problem = Message(level="error")
        scroll, inside = QScrollArea(widgetResizable=True), QWidget()
        column(inside, self._rows).addStretch()
        scroll.setWidget(inside)
        ask = Message("Say what each layer is and, for segmenting, which labels belong to it.")
        self.lay_out(
            [ask, scroll, self.problem],
            button("Cancel", "Change nothing.", self.reject),
            button("Use these", "Learn from the layers as set here.", self.finish),
        )
        self.resize(620, min(150 + 32 * len(self.lines), 600))
        self._enable()

    def _add_line(self, image: Any, now: Selection) -> tuple[Selector, Selector]:
        pair = next((pair for pair in now.pairs if image in pair.images), None)
        role = Selector("How this layer is used.", lambda _: self._enable())
        if pair is None:
            role.offer(_ROLES, None if now.is_several else "image")
        else:
            role.offer(_ROLES, "image" if image is pair.images[0] else "channel")
        labels = Selector("The labels of this image. Denoising needs none.")
        options = [(layer.name, layer) for layer in offered(self._viewer, Labels)]
        chosen = pair.labels if pair else likely_labels(self._viewer, image)
        labels.offer([("No labels", None), *options], chosen)
        name = image.name if len(image.name) <= _LONGEST_NAME else f"…{image.name[-_LONGEST_NAME:]}"
        self._rows.add(name, row(role.native, labels.native))
        return role, labels

    def _enable(self) -> None:
        for role, labels in self.lines.values():
            labels.native.setEnabled(role.value == "image")

    def finish(self) -> None:
        pairs: list[LayerPair] = []
        for image, (role, labels) in self.lines.items():
            if role.value == "channel" and pairs:
                pairs[-1] = replace(pairs[-1], images=(*pairs[-1].images, image))
            elif role.value:
                pairs.append(LayerPair((image,), labels.value))
        chosen = [pair.labels for pair in pairs if pair.labels is not None]
        if not pairs:
            self.problem.say("Choose at least one image.")
        elif twice := [layer.name for layer in chosen if chosen.count(layer) > 1]:
            self.problem.say(
                f"{twice[0]} is chosen for two images. Give each its own labels or, if they are "
                "channels of one image, say so."
            )
        else:
            self._on_done(Selection(tuple(pairs)))
            self.accept()
