"""napari layers as Sources. Only their public attributes are used, and no voxel is read."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from napari_metal_trainer.core.base import Array
from napari_metal_trainer.core.errors import InputError
from napari_metal_trainer.data.io.axes import UNKNOWN, axes_from_names
from napari_metal_trainer.data.io.sources import Source
from napari_metal_trainer.data.io.stacks import in_micrometres


def source_from_layer(layer: Any) -> Source:
    """An Image or Labels layer, at its finest resolution. Call it on the GUI thread."""
    if not hasattr(layer, "dtype"):
        raise InputError(f"{layer.name} is neither an Image nor a Labels layer.")
    data = layer.data[0] if layer.multiscale else layer.data
    rgb = bool(getattr(layer, "rgb", False))
    axes = axes_from_names(layer.axis_labels)
    spacing = tuple(map(in_micrometres, np.abs(layer.scale).tolist(), layer.units))
    if rgb:
        axes, spacing = axes.replace("C", UNKNOWN) + "C", (*spacing, None)
    return Source(
        getattr(data, "__wrapped__", data),  # napari hands plugins a proxy
        axes if set(axes[: layer.ndim]) != {UNKNOWN} else None,
        str(layer.name),
        rgb=rgb,
        spacing_um=spacing if any(spacing) else None,
        to_world=world_matrix(layer),
    )


def source_from_channels(layers: Sequence[Any]) -> Source:
    """Layers that each hold one channel of the same image."""
    first, *others = sources = [source_from_layer(layer) for layer in layers]
    if not others:
        return first
    for other in others:
        if other.to_world.shape != first.to_world.shape or not np.allclose(
            other.to_world, first.to_world
        ):
            raise InputError(
                f"{first.name} and {other.name} do not lie over each other, so they cannot be "
                "channels of one image. Give them the same scale and position."
            )
    return replace(
        first,
        more_channels=tuple(other.data for other in others),
        channel_names=tuple(str(source.name) for source in sources),
    )


def world_matrix(layer: Any) -> Array:
    """The homogeneous matrix of all the layer's transforms together."""
    ndim = layer.ndim
    matrix = np.eye(ndim + 1)
    matrix[:ndim, ndim] = layer.data_to_world(np.zeros(ndim))
    for axis, step in enumerate(np.eye(ndim)):
        matrix[:ndim, axis] = np.subtract(layer.data_to_world(step), matrix[:ndim, ndim])
    return matrix


def between(source: Array, target: Array) -> Array:
    """The matrix from one layer's indices to another's, along the last axes that they share."""
    n = min(len(source), len(target))
    return np.asarray(np.linalg.solve(target[-n:, -n:], source[-n:, -n:]))
