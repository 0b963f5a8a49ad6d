"""Boxes around the finished parts of a partly labelled image, each with a range of planes."""

from typing import Any
from weakref import WeakKeyDictionary, ref

import numpy as np
from magicgui.widgets import SpinBox
from napari.layers import Shapes
from qtpy.QtCore import QObject, Signal
from qtpy.QtWidgets import QLabel

from napari_metal_trainer.core.errors import InputError
from napari_metal_trainer.core.settings import Region
from napari_metal_trainer.core.words import count_text
from napari_metal_trainer.data.io.layer_sources import world_matrix
from napari_metal_trainer.data.io.layers import layer_axes, regions_from_shapes
from napari_metal_trainer.widget.ui.controls import button, row, tip
from napari_metal_trainer.widget.ui.draft import Draft
from napari_metal_trainer.widget.ui.forms import Selector
from napari_metal_trainer.widget.viewer.picker import Picker
from napari_metal_trainer.widget.viewer.selection import is_open, offered

BOX_COLOUR = "#ffd23f"
FIRST, LAST = "first_plane", "last_plane"
"""Features of each box, numbered as on napari's slider; both planes are inside."""
_PLANES_TIP = (
    "The {} plane in which everything inside the box is labelled, as numbered on napari's slider. "
    "It is for the selected boxes, or else the newest."
)


class Boxes(QObject):
    changed = Signal()

    def __init__(self, viewer: Any, picker: Picker, draft: Draft) -> None:
        super().__init__(picker)
        self._viewer, self._picker, self._draft = viewer, picker, draft
        self._shapes: WeakKeyDictionary[Any, ref[Any]] = WeakKeyDictionary()
        self.selector = Selector(
            "Unlabelled nuclei would be learnt as background. If only parts of the image are "
            "labelled, put boxes around them; everything outside is then ignored.",
            self._pick,
        )
        self.add = button("Add box", "Drag a box around a part that is fully labelled.", self.draw)
        self.first = SpinBox(tooltip=tip(_PLANES_TIP.format("first")))
        self.last = SpinBox(tooltip=tip(_PLANES_TIP.format("last")))
        self.planes = row(QLabel("planes"), self.first.native, QLabel("to"), self.last.native)
        for spin in (self.first, self.last):
            spin.native.setKeyboardTracking(False)
            spin.changed.connect(self._set_planes)

    @property
    def image(self) -> Any:
        """The image that the row is about: of several, the one whose layer is selected."""
        pairs, active = self._picker.selection.pairs, self._viewer.layers.selection.active
        for pair in pairs if active is not None else ():
            if active in (*pair.layers, self.shapes_of(pair.images[0])):
                return pair.images[0]
        return pairs[0].images[0] if pairs else None

    @property
    def has_planes(self) -> bool:
        return self.shapes_of(self.image) is not None and self._depth() > 1

    def shapes_of(self, image: Any) -> Any:
        shapes = self._shapes[image]() if image is not None and image in self._shapes else None
        return shapes if is_open(self._viewer, shapes) else None

    def uses(self, layer: Any) -> bool:
        return any(layer is self.shapes_of(pair.images[0]) for pair in self._picker.selection.pairs)

    def regions(self) -> tuple[Region, ...]:
        """Raises InputError for a shape that is no box."""
        pairs = enumerate(self._picker.selection.pairs)
        return tuple(r for number, pair in pairs for r in self.regions_of(pair.images[0], number))

    def regions_of(self, image: Any, number: int = 0) -> list[Region]:
        if (shapes := self.shapes_of(image)) is None:
            return []
        axes = self._draft.get("axes")
        return list(regions_from_shapes(shapes, image, _planes(shapes), axes=axes, image=number))

    def draw(self) -> None:
        image = self.image
        if self.shapes_of(image) is None:
            name = f"{image.name} finished"
            self._pick(add_boxes_layer(self._viewer, image, self._draft.get("axes"), name))
        shapes = self.shapes_of(image)
        self._viewer.dims.ndisplay = 2
        self._viewer.layers.selection.active = shapes
        shapes.visible = True
        shapes.mode = "add_rectangle"

    def show(self) -> None:
        image = self.image
        shapes = self.shapes_of(image)
        whole = f"All of {image.name}" if self._picker.selection.is_several else "Everywhere"
        options = [
            (f"In {count_text(layer.nshapes, 'box', 'boxes')} ({layer.name})", layer)
            for layer in offered(self._viewer, Shapes)
        ]
        self.selector.offer([(whole, None), *options], shapes)
        self.show_planes()

    def show_planes(self) -> None:
        if not self.has_planes:
            return
        shapes, depth = self.shapes_of(self.image), self._depth()
        ranges = _planes(shapes)
        shown = ranges[max(_meant(shapes))] if ranges else None
        first, stop = shown or (0, depth)
        for spin, value in ((self.first, first), (self.last, stop - 1)):
            with spin.changed.blocked():
                spin.max, spin.value = depth - 1, min(max(value, 0), depth - 1)
        self.planes.setEnabled(bool(ranges))

    def _depth(self) -> int:
        try:
            return dict(axis_sizes(self.image, self._draft.get("axes"))).get("Z", 1)
        except InputError:  # the form says what is wrong with the axes
            return 1

    def _pick(self, shapes: Any) -> None:
        if (image := self.image) is None:
            return
        self._shapes.pop(image, None)
        if shapes is not None:
            self._shapes[image] = ref(shapes)
            if (depth := self._depth()) > 1 and FIRST not in shapes.features:
                whole = {FIRST: 0, LAST: depth - 1}
                columns = {name: np.full(shapes.nshapes, n) for name, n in whole.items()}
                shapes.features = shapes.features.assign(**columns)
                shapes.feature_defaults = shapes.feature_defaults.assign(**whole)
                text = f"planes {{{FIRST}}} to {{{LAST}}}"
                shapes.text = {"string": text, "color": BOX_COLOUR, "anchor": "upper_left"}
        self.changed.emit()

    def _set_planes(self) -> None:
        shapes = self.shapes_of(self.image)
        features, defaults = shapes.features.copy(), shapes.feature_defaults.copy()
        features.loc[_meant(shapes), [FIRST, LAST]] = self.first.value, self.last.value
        shapes.features, shapes.feature_defaults = features, defaults
        shapes.refresh_text()
        self.changed.emit()


def _meant(shapes: Any) -> list[int]:
    return [i for i in shapes.selected_data if i < shapes.nshapes] or [shapes.nshapes - 1]


def _planes(shapes: Any) -> list[tuple[int, int] | None]:
    if FIRST not in shapes.features or LAST not in shapes.features:
        return [None] * shapes.nshapes
    ranges = shapes.features[[FIRST, LAST]].to_numpy(float)
    return [None if np.isnan(a + b) else (int(a), int(b) + 1) for a, b in ranges]


def axis_sizes(image: Any, axes: str | None) -> list[tuple[str, int]]:
    return list(zip(layer_axes(image, axes), image.data.shape, strict=False))


def add_boxes_layer(viewer: Any, image: Any, axes: str | None, name: str, **extras: Any) -> Any:
    """Flat where that is possible, so that a box shows on every plane."""
    sizes = axis_sizes(image, axes)
    flat = {a for a, _ in sizes[-2:]} == set("YX") and not any(a == "T" and n > 1 for a, n in sizes)
    ndim = 2 if flat else image.ndim
    return viewer.add_shapes(
        ndim=ndim,
        name=name,
        affine=world_matrix(image)[-ndim - 1 :, -ndim - 1 :],
        units=image.units[-ndim:],
        axis_labels=image.axis_labels[-ndim:],
        edge_color=BOX_COLOUR,
        face_color="transparent",
        edge_width=max(0.7, max(n for _, n in sizes[-2:]) / 300),
        opacity=1,
        **extras,
    )
