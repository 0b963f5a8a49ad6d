"""The model's result on a held-out crop, as layers that lie over their source."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from napari.experimental import link_layers

from napari_metal_trainer.core.base import Array
from napari_metal_trainer.data.io.layers import result_layer
from napari_metal_trainer.widget.train.jobs import Picture
from napari_metal_trainer.widget.viewer.camera import (
    Excerpt,
    OwnLayers,
    bring_forward,
    go_to,
    go_to_box,
)
from napari_metal_trainer.widget.viewer.selection import Selection, is_open

NAME = "training preview"
SURROUNDINGS = 1.6
_SHARED = ("contrast_limits", "gamma", "colormap")
_Part = tuple[Any, Array, dict[str, Any]]
"""A source layer, and the data and keywords of the layer over it."""


class PreviewLayers:
    """Layers are added for the first picture and updated in place afterwards."""

    def __init__(self, viewer: Any) -> None:
        self._viewer = viewer
        self._own = OwnLayers(viewer)
        self.begin(Selection(), None)

    def begin(self, selection: Selection, axes: str | None) -> None:
        self._own.clear()
        self._selection, self._axes = selection, axes
        self.layers: list[Any] = []
        self.picture: Picture | None = None
        self._sources: list[Any] = []
        self._is_excerpt = False

    def update(self, picture: Picture) -> None:
        before, self.picture = self.picture, picture
        same_crop = before is not None and _crop(before) == _crop(picture)
        if not same_crop:  # a fallback can shrink the crop
            self._add(picture)
            if before is None:
                self.look()
        elif self._is_whole():  # otherwise the user has closed a layer, and wants none
            for layer, (_, data, _) in zip(self.layers, self._parts(picture), strict=True):
                layer.data = data

    def look(self) -> None:
        if (picture := self.picture) is None:
            return
        if not self._is_whole():
            self._add(picture)
        for layer in self.layers:
            layer.visible = True
        if self._is_excerpt:
            low, high = self.layers[0].extent.world
            go_to(self._viewer, low, high, SURROUNDINGS)
        else:
            info = picture.dataset.samples[picture.sample]
            stop = tuple(np.add(picture.origin, picture.image.shape[:-1]))
            bring_forward(self._selection, info.source)
            go_to_box(
                self._viewer, self._sources[0], info, picture.origin, stop, self._axes, SURROUNDINGS
            )

    def _is_whole(self) -> bool:
        return all(is_open(self._viewer, layer) for layer in self.layers + self._sources)

    def _add(self, picture: Picture) -> None:
        active = self._viewer.layers.selection.active
        self._own.clear()
        info, pairs = picture.dataset.samples[picture.sample], self._selection.pairs
        self._sources = list(pairs[info.source].images) if pairs else []
        self._is_excerpt = not (pairs and all(is_open(self._viewer, s) for s in self._sources))
        if self._is_excerpt:
            self._sources = self._own.add_excerpt(_excerpt(picture))
        self.layers = []
        for source, data, keywords in self._parts(picture):
            self.layers.append(self._add_layer(source, data, keywords, _is_labels(picture)))
        if is_open(self._viewer, active):  # the user may be painting
            self._viewer.layers.selection.active = active

    def _add_layer(self, source: Any, data: Array, keywords: dict[str, Any], labels: bool) -> Any:
        if labels:
            layer = self._own.add("labels", data, name=NAME, opacity=1.0, **keywords)
            layer.contour = 1  # so that the user's own labels show inside
            return layer
        blending = "additive" if self.layers else "translucent_no_depth"
        layer = self._own.add("image", data, name=NAME, blending=blending, **keywords)
        layer.contrast_limits_range = source.contrast_limits_range
        for name in _SHARED:
            setattr(layer, name, getattr(source, name))
        link_layers([source, layer], _SHARED)
        return layer

    def _parts(self, picture: Picture) -> Iterator[_Part]:
        for source, result in self._by_source(picture):
            if self._is_excerpt:
                flat = result if _is_labels(picture) else result[..., 0]
                extra = {} if _is_labels(picture) else {"rgb": False}
                yield source, flat, _excerpt(picture).placement | extra
            else:
                info = picture.dataset.samples[picture.sample]
                yield source, *result_layer(source, info, picture.origin, result, axes=self._axes)

    def _by_source(self, picture: Picture) -> Iterator[tuple[Any, Array]]:
        result, dataset = picture.result, picture.dataset
        if _is_labels(picture) or getattr(self._sources[0], "rgb", False):
            yield self._sources[0], result
        elif self._is_excerpt:
            yield from zip(self._sources, np.split(result, result.shape[-1], -1), strict=True)
        else:  # each denoised channel goes where its noisy one is
            whole = np.zeros((*result.shape[:-1], dataset.source_channels), result.dtype)
            whole[..., list(dataset.channels)] = result
            each = dataset.source_channels // len(self._sources)
            for number in sorted({channel // each for channel in dataset.channels}):
                yield self._sources[number], whole[..., number * each : (number + 1) * each]


def _is_labels(picture: Picture) -> bool:
    return picture.result.ndim < picture.image.ndim


def _crop(picture: Picture) -> object:
    return picture.sample, picture.origin, picture.image.shape


def _excerpt(picture: Picture) -> Excerpt:
    name = f"{picture.dataset.samples[picture.sample].name} (previewed)"
    return Excerpt(name, picture.origin, picture.dataset.facts.voxel_size_um, picture.image)
