"""Both layouts against the libraries' own Keras models."""

import numpy as np
import pytest
import tensorflow as tf
from networks import NETWORKS

from napari_metal_trainer.core.model.layers import layers_of
from napari_metal_trainer.engine.backends.tensorflow.keras_models import build_model
from napari_metal_trainer.engine.backends.tensorflow.layouts.graph import Forward
from napari_metal_trainer.engine.backends.tensorflow.weights import initialise


def randomised(network, rng):
    model = build_model(network)
    initialise(model, {}, rng)
    for weight in model.weights:
        if len(weight.shape) == 1:
            weight.assign_add(rng.uniform(0, 0.2, weight.shape).astype("float32"))
    return model


def results(model, call, images, training):
    """Outputs, gradients and batch-norm statistics. The weights are put back."""
    before = model.get_weights()
    with tf.GradientTape() as tape:
        tape.watch(images)
        outputs = call(images, training)
        rng = np.random.default_rng(1)
        loss = sum(tf.reduce_sum(y * rng.normal(size=y.shape).astype("float32")) for y in outputs)
    gradients = tape.gradient(loss, [images, *model.trainable_weights])
    statistics = [weight.numpy() for weight in model.non_trainable_weights]
    model.set_weights(before)
    return [y.numpy() for y in outputs], [g.numpy() for g in gradients], statistics


def assert_close(values, truths, floor=0.0):
    for value, truth in zip(values, truths, strict=True):
        assert value.shape == truth.shape
        assert np.abs(value - truth).max() <= 1e-4 * max(np.abs(truth).max(), floor)


@pytest.mark.parametrize("layout", ["folded", "native"])
@pytest.mark.parametrize(("batch", "training"), [(3, True), (1, False)])
@pytest.mark.parametrize("name", NETWORKS)
def test_equals_the_keras_model(name, batch, training, layout, rng):
    network, shape = NETWORKS[name]
    model = randomised(network, rng)
    images = tf.constant(rng.normal(size=(batch, *shape, network.channels)), tf.float32)

    def ours(x, training):
        first, *rest = Forward(model, layout)(x, training)
        return [tf.sigmoid(first) if network.method == "stardist" else first, *rest]

    outputs, gradients, statistics = results(model, ours, images, training)
    true = results(model, lambda x, t: tf.nest.flatten(model(x, training=t)), images, training)
    assert_close(outputs, true[0])
    # A bias before a batch norm has no gradient at all, only rounding noise.
    floor = 0.1 * max(np.abs(g).max() for g in true[1]) if network.batch_norm else 0.0
    assert_close(gradients, true[1], floor)
    assert_close(statistics, true[2])
    if network.batch_norm and training:
        unchanged = [weight.numpy() for weight in model.non_trainable_weights]
        assert not np.allclose(statistics[0], unchanged[0])


def test_pooling_drops_odd_remainders_as_keras_does(rng):
    layers = tf.keras.layers
    source = tf.keras.Input((None, None, None, 2))
    model = tf.keras.Model(source, layers.UpSampling3D((3, 1, 2))(layers.MaxPooling3D(2)(source)))
    images = tf.constant(rng.normal(size=(2, 7, 5, 9, 2)), tf.float32)
    folded = results(model, Forward(model, "folded"), images, False)
    true = results(model, lambda x, _: [model(x)], images, False)
    assert_close(folded[0], true[0])
    assert_close(folded[1], true[1])


@pytest.mark.parametrize("name", NETWORKS)
def test_the_host_knows_every_layer_shape(name):
    network, shape = NETWORKS[name]
    model = build_model(network)
    skipped = ("InputLayer", "Activation")
    layers = [layer for layer in model.layers if type(layer).__name__ not in skipped]
    if getattr(network, "residual", False):
        layers.pop()  # one channel wide: nothing to the estimate
    outputs = tf.keras.Model(model.input, [layer.output for layer in layers])(
        np.zeros((1, *shape, network.channels), "float32")
    )
    real = [
        (tuple(y.shape[1:]), int(np.prod(layer.kernel.shape)) if hasattr(layer, "kernel") else 0)
        for layer, y in zip(layers, outputs, strict=True)
    ]
    known = [((*x.shape, x.channels), x.kernel_weights) for x in layers_of(network, shape)]
    assert sorted(known) == sorted(real)
