"""Tiles and slabs change no result."""

import numpy as np
import pytest
import tensorflow as tf
from libraries import keras_model
from networks import NETWORKS, random_weights

from napari_metal_trainer.core.arrays.boxes import slices
from napari_metal_trainer.core.arrays.tiling import Tiling
from napari_metal_trainer.core.plan import Attempt
from napari_metal_trainer.engine.applying.tiles import NetworkImage, Tiler
from napari_metal_trainer.engine.backends.tensorflow.backend import TensorFlow


@pytest.mark.parametrize("name", NETWORKS)
def test_parts_equal_the_whole(name, rng):
    network = NETWORKS[name][0]
    shape = (13, 9, 3 * network.reach[-1] + 21)[-network.ndim :]
    values = rng.normal(size=(*shape, network.channels)).astype(np.float32)
    image, tiling = NetworkImage(values.__getitem__, shape, network, None), Tiling.of(network, 0)
    assert len(tiling.tiles(image.shape[-2:])) > 1

    library, weights = keras_model(network), random_weights(network, rng)
    library.set_weights(weights)
    if network.gives_logits:
        library.get_layer("prob").activation = tf.identity
    whole = tf.nest.flatten(library(image.read(*map(range, image.shape))[None]))
    for layout in ("native", "folded"):
        joined = [np.full(output.shape[1:], np.nan) for output in whole]
        model = TensorFlow().model(network, weights, Attempt(threads=1, layout=layout))
        for part in Tiler(model, tiling).parts(image, lambda fraction: None):
            for target, output in zip(joined, part.outputs, strict=True):
                target[slices(part.origin, output.shape[:-1])] = output
        for ours, expected in zip(joined, whole, strict=True):
            np.testing.assert_allclose(ours, expected[0], atol=1e-5 * np.abs(expected).max())
