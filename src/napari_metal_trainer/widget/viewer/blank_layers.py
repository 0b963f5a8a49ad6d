"""Empty layers to annotate in, which lie exactly over an image."""

from math import prod
from typing import Any

import numpy as np

from napari_metal_trainer.core.run.dataset import SampleInfo
from napari_metal_trainer.data.io.layer_sources import world_matrix
from napari_metal_trainer.data.io.layers import layer_axes, result_layer

MOST_VOXELS_IN_ONE_PIECE = 2**28
BOX_COLOUR = "#ffd23f"


def axis_sizes(image: Any, axes: str | None) -> list[tuple[str, int]]:
    return list(zip(layer_axes(image, axes), image.data.shape, strict=False))


def add_labels_layer(viewer: Any, image: Any, axes: str | None) -> Any:
    sizes = axis_sizes(image, axes)
    spatial = tuple(n for axis in "ZYX" for a, n in sizes if a == axis and n > 1)
    info, origin = SampleInfo(name=image.name, source=0, shape=spatial), (0,) * len(spatial)
    dot, keywords = result_layer(image, info, origin, np.zeros((1,) * len(spatial)), axes=axes)
    shape = [1 if axis == "C" else n for axis, n in sizes][-dot.ndim :]
    layer = viewer.add_labels(_zeros(shape), name=f"{image.name} labels", opacity=0.5, **keywords)
    layer.brush_size = 5
    layer.mode = "paint"
    return layer


def _zeros(shape: list[int]) -> Any:
    if prod(shape) <= MOST_VOXELS_IN_ONE_PIECE:
        return np.zeros(shape, np.int32)
    import zarr

    chunks = (*[1] * (len(shape) - 2), 512, 512)  # only painted chunks take memory
    return zarr.zeros(tuple(shape), chunks=chunks, dtype="int32")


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
