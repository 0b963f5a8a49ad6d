"""Takes the viewer to a place in the data."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from qtpy.QtWidgets import QAbstractButton, QWidget

from napari_metal_trainer.core.base import Array, Shape
from napari_metal_trainer.core.findings import Place
from napari_metal_trainer.core.run.dataset import SampleInfo
from napari_metal_trainer.data.io.layers import world_position
from napari_metal_trainer.widget.viewer.selection import OURS, Selection, is_open

SURROUNDINGS = 4
"""A place fills about one part in this many of the view."""


def bring_forward(selection: Selection, source: int) -> None:
    """Several images usually lie on top of each other."""
    if len(selection.pairs) > 1:
        for number, pair in enumerate(selection.pairs):
            for layer in pair.layers:
                layer.visible = number == source


def go_to(viewer: Any, start: Sequence[float], stop: Sequence[float], zoom: float = 0) -> None:
    """To the middle of a box in world coordinates. With `zoom`, show that many times its width."""
    middle, first = (np.add(start, stop) / 2).tolist(), viewer.dims.ndim - len(start)
    for axis, position in enumerate(middle, first):
        if axis not in viewer.dims.displayed:
            low, _, step = viewer.dims.range[axis]
            viewer.dims.set_point(axis, low + round((position - low) / step) * step)
    shown = [axis - first for axis in viewer.dims.displayed]
    if zoom and min(shown) >= 0:
        viewer.reset_view()
        everything = np.ptp(viewer.layers.extent.world, axis=0)[list(viewer.dims.displayed)].max()
        width = np.abs(np.subtract(stop, start))[shown].max()
        if 0 < zoom * width < everything:
            camera = getattr(viewer, "scene", viewer).camera  # it moved in napari 0.9
            camera.center = tuple(middle[axis] for axis in shown)
            camera.zoom *= everything / (zoom * width)


def go_to_box(
    viewer: Any,
    image: Any,
    info: SampleInfo,
    start: Shape,
    stop: Shape,
    axes: str | None,
    zoom: float,
) -> None:
    corners = (np.subtract(corner, 0.5).tolist() for corner in (start, stop))
    low, high = (world_position(image, info, corner, axes=axes) for corner in corners)
    go_to(viewer, low, high, zoom)


def show_in_layers(
    viewer: Any, selection: Selection, info: SampleInfo, place: Place, axes: str | None
) -> None:
    pair = selection.pairs[info.source]
    bring_forward(selection, info.source)
    go_to_box(viewer, pair.images[0], info, place.start, place.stop, axes, SURROUNDINGS)
    if pair.labels is not None:
        viewer.layers.selection.active = pair.labels


@dataclass(frozen=True)
class Excerpt:
    """A part of a file, which no layer shows."""

    name: str
    origin: Shape
    voxel_size: tuple[float, ...] | None
    image: Array
    """Channels last."""
    labels: Array | None = None

    @property
    def placement(self) -> dict[str, Any]:
        scale = self.voxel_size or (1.0,) * len(self.origin)
        return {"scale": scale, "translate": np.multiply(self.origin, scale).tolist()}


class OwnLayers:
    """Layers that the dock adds to the viewer, and takes away when it has newer ones."""

    def __init__(self, viewer: Any) -> None:
        self._viewer = viewer
        self.layers: list[Any] = []

    def add(self, kind: str, data: Any, **keywords: Any) -> Any:
        layer = getattr(self._viewer, f"add_{kind}")(data, metadata={OURS: True}, **keywords)
        self.layers.append(layer)
        return layer

    def add_excerpt(self, excerpt: Excerpt) -> list[Any]:
        """Returns the layers of its channels."""
        channels = np.moveaxis(excerpt.image, -1, 0)
        added = [
            self.add("image", channel, name=excerpt.name, rgb=False, **excerpt.placement)
            for channel in channels
        ]
        for layer, colour in zip(added[1:], ("green", "magenta", "cyan"), strict=False):
            layer.colormap, layer.blending = colour, "additive"
        if excerpt.labels is not None:
            self.add("labels", excerpt.labels, name=f"{excerpt.name} labels", **excerpt.placement)
        return added

    def clear(self) -> None:
        for layer in self.layers:
            if is_open(self._viewer, layer):
                with suppress(ValueError):
                    self._viewer.layers.remove(layer)
        self.layers = []


def focus_canvas(within: Any) -> None:
    """So that napari's keys work after a button in the dock. A field that is typed in keeps it."""
    window = within.window()
    if isinstance(window.focusWidget(), QAbstractButton):
        canvases = [w for w in window.findChildren(QWidget) if w.inherits("QOpenGLWidget")]
        for canvas in canvases[:1]:
            canvas.setFocus()
