"""Walks a Keras model's layers in a layout."""

from collections import Counter
from typing import Any

import tensorflow as tf

from napari_metal_trainer.core.settings import Layout
from napari_metal_trainer.engine.backends.base import Tensor
from napari_metal_trainer.engine.backends.tensorflow.layouts.folded import Folded
from napari_metal_trainer.engine.backends.tensorflow.layouts.native import Native


def inputs_of(layer: Any) -> list[Any]:
    return list(tf.nest.flatten(layer.inbound_nodes[0].inbound_layers))


class Forward:
    """The model as a function from a batch to its outputs, both in Keras' own shapes.

    A sigmoid head gives its logits, because a loss is only stable on those.
    """

    def __init__(self, model: Any, layout: Layout) -> None:
        self.model = model
        self.layout = layout
        # Noted now, because calling a layer can add nodes to it.
        self._steps = [
            (layer, [source.name for source in inputs_of(layer)]) for layer in model.layers[1:]
        ]

    def __call__(self, images: Tensor, training: bool = False) -> list[Tensor]:
        ops = Folded(images.shape, training) if self.layout == "folded" else Native(training)
        values = {self.model.layers[0].name: ops.enter(images)}
        uses = Counter(name for _, sources in self._steps for name in sources)
        for layer, sources in self._steps:
            values[layer.name] = ops.apply(layer, [values[name] for name in sources])
            uses.subtract(sources)
            for name in sources:
                if not uses[name]:
                    del values[name]  # or an eager prediction would hold every feature map
        return [ops.leave(values[name]) for name in self.model.output_names]
