"""From a viewer's layers to samples and regions, and from results back onto the layers.

Every function takes the image layer (the first, if channels are split over several) and `axes`,
which is `Survey.axes` or `settings.axes`. Without it the axes are worked out as on reading.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from napari_metal_trainer.core.base import Array, Shape
from napari_metal_trainer.core.errors import InputError
from napari_metal_trainer.core.run.dataset import SampleInfo
from napari_metal_trainer.core.settings import Region
from napari_metal_trainer.data.io.axes import settled
from napari_metal_trainer.data.io.inputs import open_source
from napari_metal_trainer.data.io.layer_sources import (
    between,
    source_from_channels,
    source_from_layer,
    world_matrix,
)
from napari_metal_trainer.data.io.samples import time_index
from napari_metal_trainer.data.io.stacks import Stack

__all__ = [
    "layer_axes",
    "placed_like",
    "regions_from_shapes",
    "result_layer",
    "source_from_channels",
    "source_from_layer",
    "world_position",
]


def layer_axes(layer: Any, axes: str | None = None) -> str:
    """One of T, C, Z, Y and X for each of the layer's dimensions."""
    return _stack(layer, axes).axes[: layer.ndim]


def regions_from_shapes(
    shapes: Any,
    layer: Any,
    planes: Sequence[tuple[int, int] | None] = (),
    *,
    axes: str | None = None,
    image: int | str = 0,
) -> tuple[Region, ...]:
    """A Region for each rectangle: the voxels whose centres it encloses.

    `planes` has each rectangle's (start, stop), with stop excluded; None or nothing means all.
    A rectangle drawn on a time-lapse is for the time point that it was drawn at.
    """
    stack = _stack(layer, axes)
    matrix = between(world_matrix(shapes), world_matrix(layer))
    shared = stack.axes[: layer.ndim][1 - len(matrix) :]
    regions = []
    for number, (vertices, kind) in enumerate(zip(shapes.data, shapes.shape_type, strict=True)):
        corners = np.asarray(vertices)[:, -len(shared) :] @ matrix[:-1, :-1].T + matrix[:-1, -1]
        start, stop = _rectangle(number + 1, kind, corners, shared, stack)
        if stack.size("Z") > 1:
            first, last = (planes[number] if number < len(planes) else None) or (0, stack.size("Z"))
            if first >= last:
                raise InputError(f"Box {number + 1} has no planes. Let it end after it starts.")
            start, stop = (first, *start), (last, *stop)
        time = _time(corners[0], shared, stack)
        regions.append(Region(start=start, stop=stop, image=image, time=time))
    return tuple(regions)


def _rectangle(
    number: int, kind: str, corners: Array, axes: str, stack: Stack
) -> tuple[Shape, Shape]:
    if kind == "rectangle" and set("YX") <= set(axes):
        flat = corners[:, [axes.index("Y"), axes.index("X")]]
        low, high = flat.min(axis=0), flat.max(axis=0)
        upright = (np.minimum(flat - low, high - flat) < 0.5).all()
        start = np.maximum(np.ceil(low - 1e-4), 0).astype(int)
        stop = np.minimum(np.floor(high + 1e-4) + 1, [stack.size(a) for a in "YX"]).astype(int)
        if upright and (high - low >= 1).all():
            if (start >= stop).any():
                raise InputError(f"Box {number} lies outside {stack.name}. Move or remove it.")
            return tuple(start.tolist()), tuple(stop.tolist())
    raise InputError(
        f"Box {number} is not an upright rectangle in a plane of {stack.name}. "
        "Remove it, and draw a new one with the rectangle tool."
    )


def _time(corner: Array, axes: str, stack: Stack) -> int | None:
    index = [round(float(n)) for n, axis in zip(corner, axes, strict=True) if axis == "T"]
    lengths = [n for n, axis in zip(stack.shape, stack.axes, strict=True) if axis == "T"]
    if stack.size("T") == 1 or len(index) != len(lengths):
        return None
    return int(np.ravel_multi_index(index, lengths, mode="clip"))


def world_position(
    layer: Any, info: SampleInfo, voxel: Sequence[float], *, axes: str | None = None
) -> tuple[float, ...]:
    """Where a voxel of a sample is in the viewer, along each of the layer's dimensions."""
    index = _index(_stack(layer, axes, info), info, voxel)[: layer.ndim]
    return tuple(map(float, layer.data_to_world(index)))


def result_layer(
    layer: Any, info: SampleInfo, origin: Shape, result: Array, *, axes: str | None = None
) -> tuple[Array, dict[str, Any]]:
    """Data and keyword arguments for a layer that shows `result` exactly over its source.

    `result` is labels, or an image with channels last, starting at `origin` in the sample.
    Labels show on every channel. Where the layer has no channel axis, several channels get a
    first axis of their own.
    """
    stack = _stack(layer, axes, info)
    own, spatial = stack.axes[: layer.ndim], "ZYX"[-len(info.shape) :]
    is_image = result.ndim > len(spatial)
    data = result if is_image else result[..., None]
    if "C" in own and not is_image and own[0] != "C":
        data = data.repeat(stack.size("C"), axis=-1)
    rgb = is_image and bool(getattr(layer, "rgb", False)) and data.shape[-1] == 3
    if rgb and np.dtype(layer.dtype).kind in "ui":  # napari takes float colours to end at 1
        data = data.round().clip(0, np.iinfo(layer.dtype).max).astype(layer.dtype)
    # napari repeats a layer along the leading dimensions that it lacks.
    if own[0] == "C" and data.shape[-1] == 1:
        target, added = own[1:], -1
    elif "C" not in own and data.shape[-1] > 1 and not rgb:
        target, added = "C" + own, 1
    else:
        target, added = own + "C" if rgb else own, 0
    keywords = _placement(layer, _index(stack, info, origin)[: layer.ndim], added)
    return _arranged(data, spatial + "C", target), keywords | ({"rgb": rgb} if is_image else {})


def placed_like(layer: Any) -> dict[str, Any]:
    """Keyword arguments for a layer of the same shape that lies exactly over this one."""
    return _placement(layer, [0.0] * layer.ndim, 0)


def _arranged(data: Array, axes: str, target: str) -> Array:
    order = sorted(range(data.ndim), key=lambda i: target.find(axes[i]))
    sizes = dict(zip(axes, data.shape, strict=True))
    return data.transpose(order).reshape([sizes.get(axis, 1) for axis in target])


def _placement(layer: Any, index: list[float], added: int) -> dict[str, Any]:
    """The layer's transforms, moved to `index`, with a first axis `added` (1) or dropped (-1)."""

    def fitted(values: Any, first: object) -> tuple[Any, ...]:
        return (first, *values)[1 - added :]

    def fitted_matrix(matrix: Array) -> Array:
        grown = np.eye(len(matrix) + 1)
        grown[1:, 1:] = matrix
        return grown[1 - added :, 1 - added :]

    affine = np.asarray(layer.affine.affine_matrix)
    shift = np.linalg.solve(affine[:-1, :-1], world_matrix(layer)[:-1, :-1] @ index)
    shear = np.asarray(layer.shear)
    if shear.ndim == 1:  # the values above the diagonal
        shear, values = np.eye(layer.ndim), shear
        shear[np.triu_indices(layer.ndim, 1)] = values
    return {
        "scale": fitted(np.asarray(layer.scale).tolist(), 1.0),
        "translate": fitted((layer.translate + shift).tolist(), 0.0),
        "rotate": fitted_matrix(np.asarray(layer.rotate)),
        "shear": fitted_matrix(shear),
        "affine": fitted_matrix(affine),
        "units": fitted(map(str, layer.units), "pixel"),
        "axis_labels": fitted(layer.axis_labels, "channel"),
    }


def _stack(layer: Any, axes: str | None, info: SampleInfo | None = None) -> Stack:
    (stack,) = open_source(source_from_layer(layer), 0)
    whole = info is not None and info.time is None and info.plane is None
    return settled(stack, axes, info.shape if info and whole else None)


def _index(stack: Stack, info: SampleInfo, voxel: Sequence[float]) -> list[float]:
    along = {"Z": info.plane or 0, "C": 0, **dict(zip("XYZ", reversed(voxel), strict=False))}
    times = iter(time_index(stack, info.time))
    return [next(times) if axis == "T" else along[axis] for axis in stack.axes]
