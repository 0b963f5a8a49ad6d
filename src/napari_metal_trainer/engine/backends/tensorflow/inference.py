"""Runs a network on one image that fits in memory."""

import numpy as np
import tensorflow as tf

from napari_metal_trainer.core.base import Array
from napari_metal_trainer.core.model.networks import Network
from napari_metal_trainer.engine.backends.tensorflow.layouts.graph import Forward


def infer(forward: Forward, image: Array, network: Network) -> list[Array]:
    """The outputs for a normalised image. They start at its corner and may run past its end."""
    padding = network.padding(image.shape[:-1])
    padded = np.pad(image, [*padding, (0, 0)], "reflect")
    from_corner = (0, *(slice(before, None) for before, _ in padding))
    return [output.numpy()[from_corner] for output in forward(tf.constant(padded[None]))]
