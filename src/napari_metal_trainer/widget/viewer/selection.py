"""The data that the user has chosen: layers, or folders."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

from napari.layers import Image, Labels

from napari_metal_trainer.data.io.layer_sources import (
    FILE_KEY,
    VOXEL_KEY,
    source_from_channels,
    source_from_layer,
)

OURS = "metal_trainer_preview"
"""A key in the metadata of layers that the dock shows but must never offer to learn from."""
OWN_NUCLEI = "metal_trainer_nuclei"
"""Marks the one among them that holds the user's own labels, which can be measured."""


@dataclass(frozen=True)
class LayerPair:
    images: tuple[Any, ...]
    """One layer, or one for each channel."""
    labels: Any = None

    @property
    def layers(self) -> tuple[Any, ...]:
        return self.images if self.labels is None else (*self.images, self.labels)


@dataclass(frozen=True)
class Selection:
    pairs: tuple[LayerPair, ...] = ()
    image_path: Path | None = None
    labels_path: Path | None = None

    @property
    def layers(self) -> list[Any]:
        return [layer for pair in self.pairs for layer in pair.layers]

    @property
    def images(self) -> tuple[Any, ...]:
        """Equal for selections that differ only in their labels."""
        return (self.image_path,) if self.image_path else tuple(p.images for p in self.pairs)

    @property
    def is_several(self) -> bool:
        return sum(len(pair.images) for pair in self.pairs) > 1

    @property
    def has_labels(self) -> bool:
        if self.image_path:
            return self.labels_path is not None
        return bool(self.pairs) and all(pair.labels is not None for pair in self.pairs)

    def sources(self, needs_labels: bool) -> tuple[Any, Any]:
        """Images and labels for `train`. They refer to no layer, so any thread may read them."""
        labelled = needs_labels and self.has_labels
        if self.image_path:
            return self.image_path, self.labels_path if labelled else None
        images = [source_from_channels(pair.images) for pair in self.pairs]
        return images, [source_from_layer(pair.labels) for pair in self.pairs] if labelled else None

    def expressions(self, needs_labels: bool) -> tuple[str, str | None]:
        """The same as Python code, for napari's console."""
        if self.image_path:
            images, labels = repr(str(self.image_path)), repr(str(self.labels_path))
        else:
            images = _listing([_image_code(pair.images) for pair in self.pairs])
            labels = _listing([_layer_code(p.labels) for p in self.pairs if p.labels is not None])
        return images, labels if needs_labels else None


def _layer_code(layer: Any) -> str:
    return f"viewer.layers[{layer.name!r}]"


def _image_code(layers: tuple[Any, ...]) -> str:
    first, *others = map(_layer_code, layers)
    if not others:
        return first
    finest = ".data[0]" if layers[0].multiscale else ".data"
    return f"nmt.Source({first}, more_channels=({''.join(f'{o}{finest}, ' for o in others)}))"


def _listing(codes: list[str]) -> str:
    return codes[0] if len(codes) == 1 else f"[{', '.join(codes)}]"


def offered(viewer: Any, kind: type) -> list[Any]:
    """The layers of this kind that the user may choose."""
    return [each for each in viewer.layers if OURS not in each.metadata and isinstance(each, kind)]


def is_open(viewer: Any, layer: Any) -> bool:
    return any(layer is each for each in viewer.layers)


def likely_labels(viewer: Any, image: Any) -> Any:
    """Of the Labels layers of the image's size, the one whose name is most like the image's."""
    return max(
        (labels for labels in offered(viewer, Labels) if _fits(labels, image)),
        key=lambda labels: SequenceMatcher(None, labels.name, image.name).ratio(),
        default=None,
    )


def _fits(labels: Any, image: Any) -> bool:
    """Whether the sizes are the same, channels aside."""
    sizes = iter(image.data.shape)
    return all(n in sizes for n in labels.data.shape if n > 1)


def remember_voxel_size(layers: Iterable[Any], size: Any) -> None:
    """On the layers themselves, so that it holds in every tab."""
    for layer in layers:
        layer.metadata.pop(VOXEL_KEY, None)
        if size:
            layer.metadata[VOXEL_KEY] = tuple(map(float, size))


def channels_of(viewer: Any, layer: Any) -> tuple[Any, ...]:
    """With those that our reader has split off the same image."""

    def image(each: Any) -> object:
        origin = each is not None and each.metadata.get(FILE_KEY)
        return origin.opening if origin else each

    return tuple(each for each in offered(viewer, Image) if image(each) is image(layer))


def title_of(layer: Any) -> str:
    """Of the image that it is a channel of."""
    origin = layer.metadata.get(FILE_KEY)
    return str(origin.path.name if origin and origin.channel is not None else layer.name)
