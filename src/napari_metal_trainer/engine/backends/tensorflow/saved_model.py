"""A model as a plain module, which loads under any Keras."""

from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from napari_metal_trainer.core.base import Array
from napari_metal_trainer.core.model.networks import Network
from napari_metal_trainer.engine.backends.tensorflow.keras_models import build_model


class SavedModel:
    """StarDist's two outputs become one tensor."""

    tensorflow_version: str = tf.__version__

    def __init__(self, network: Network, weights: Path) -> None:
        model = build_model(network)
        model.load_weights(str(weights))

        def serve(input: Any) -> dict[str, Any]:
            return {"output": tf.concat(tf.nest.flatten(model(input, training=False)), axis=-1)}

        self._module = tf.Module()
        self._module.weights = list(model.weights)
        signature = [tf.TensorSpec(model.input_shape, tf.float32, name="input")]
        self._module.serve = tf.function(serve, input_signature=signature, autograph=False)

    def predict(self, image: Array) -> Array:
        return np.asarray(self._module.serve(image[None])["output"][0])

    def save(self, folder: Path) -> None:
        signatures = {"serving_default": self._module.serve}
        tf.saved_model.save(self._module, str(folder), signatures=signatures)
