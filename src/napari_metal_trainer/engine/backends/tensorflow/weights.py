"""Starting weights, drawn with NumPy so that they are the same on every device."""

from math import prod
from typing import Any

import numpy as np

from napari_metal_trainer.core.base import Array
from napari_metal_trainer.engine.backends.tensorflow.layouts.graph import inputs_of


def initialise(model: Any, biases: dict[str, Array], rng: np.random.Generator) -> None:
    """He initialisation, damped in the heads and where two branches are added."""
    convolutions = [layer for layer in model.layers if hasattr(layer, "kernel")]
    sums = [layer for layer in model.layers if type(layer).__name__ == "Add"]
    gains = {source.name: 0.5 for layer in sums for source in inputs_of(layer)}
    gains |= dict.fromkeys([*biases, convolutions[-1].name], 0.1)
    for layer in convolutions:
        shape = layer.kernel.shape
        deviation = np.sqrt(gains.get(layer.name, 2.0) / prod(shape[:-1]))
        layer.kernel.assign(rng.normal(0, deviation, shape).astype(np.float32))
        if layer.name in biases:
            layer.bias.assign(biases[layer.name].astype(np.float32))
