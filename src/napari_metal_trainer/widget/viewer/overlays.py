"""Shows a result over the layer that it came from."""

from typing import Any

import numpy as np

from napari_metal_trainer.apply.inputs import Scene
from napari_metal_trainer.core.base import Array
from napari_metal_trainer.data.io.layers import result_layer


def add_result(viewer: Any, layer: Any, scene: Scene, result: Array) -> Any:
    """`result` is in the layer's own axes, as `Run.predict` gives it."""
    first, stack, labels = scene.samples[0], scene.stack, result.dtype.kind == "i"
    voxel = np.zeros((1,) * first.ndim + (() if labels else (len(first.channels),)), result.dtype)
    shown, keywords = result_layer(layer, first.info, (0,) * first.ndim, voxel, axes=stack.axes)
    channel = stack.axes.find("C")
    if shown.ndim > result.ndim:  # labels show on every channel
        result = np.expand_dims(result, channel).repeat(stack.size("C"), channel)
    elif shown.ndim < result.ndim:
        result = result.squeeze(channel)
    if labels:
        return viewer.add_labels(result, name=f"{layer.name} segmented", **keywords)
    if shown.dtype != result.dtype:  # a colour image keeps its type
        result = result.round().clip(0, np.iinfo(shown.dtype).max).astype(shown.dtype)
    look = {"contrast_limits": layer.contrast_limits, "gamma": layer.gamma}
    if not keywords["rgb"]:
        look |= {"colormap": layer.colormap}
    return viewer.add_image(result, name=f"{layer.name} denoised", **keywords, **look)
