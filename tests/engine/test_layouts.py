"""Every layout against the libraries' own Keras models."""

from functools import cache

import numpy as np
import pytest
import tensorflow as tf
from libraries import keras_model
from networks import NETWORKS, assert_close, assert_same_step, one_step, random_weights

from napari_metal_trainer.core.model.weights import read_weights, write_weights
from napari_metal_trainer.engine.backends.tensorflow import folded, trainer
from napari_metal_trainer.engine.backends.tensorflow.backend import TensorFlow
from napari_metal_trainer.engine.backends.tensorflow.saved_model import save_model

STACKS = [name for name, (network, _) in NETWORKS.items() if network.ndim == 3]


@cache
def native(name):
    return one_step(TensorFlow(), name, "muon")


@pytest.mark.parametrize("name", NETWORKS)
def test_equals_the_librarys_model_and_shares_its_weights_file(name, tmp_path):
    network, step = NETWORKS[name][0], native(name)
    model = keras_model(network)
    write_weights(tmp_path / "ours.h5", network, step.before)
    model.load_weights(tmp_path / "ours.h5")
    model.save_weights(tmp_path / "theirs.h5")
    np.testing.assert_equal(read_weights(tmp_path / "theirs.h5", network), step.before)
    np.testing.assert_equal(model.get_weights(), step.before)  # the order of checkpoints

    if network.gives_logits:
        model.get_layer("prob").activation = tf.identity
    assert_close(step.outputs, [y.numpy()[0] for y in tf.nest.flatten(model(step.images[:1]))])
    with tf.GradientTape() as tape:
        outputs = tf.nest.flatten(model(step.images, training=True))
        loss = sum(tf.reduce_sum(y * f) for y, f in zip(outputs, step.factors, strict=True))
    gradients = [g.numpy() for g in tape.gradient(loss, model.trainable_weights)]
    assert_close(step.gradients, gradients, 0.1 * max(np.abs(g).max() for g in gradients))
    fixed = [i for i, weight in enumerate(model.weights) if not weight.trainable]
    assert_close([step.weights[i] for i in fixed], [model.weights[i].numpy() for i in fixed])


@pytest.mark.parametrize("layout", [folded.Folded, folded.FewLaunches])
@pytest.mark.parametrize("name", STACKS)
def test_a_folded_step_equals_the_native_one(name, layout, monkeypatch):
    monkeypatch.setattr(trainer, "Folded", layout)
    monkeypatch.setattr(folded, "LONGEST_SIDE", 200)
    assert_same_step(one_step(TensorFlow(), name, "muon", layout="folded"), native(name))


@pytest.mark.parametrize("layout", ["native", "folded"])
def test_micro_batches_and_lanes_add_up_to_the_whole_batch(layout):
    divided = one_step(TensorFlow(), "stardist3d", "muon", micro_batch=2, threads=2, layout=layout)
    assert_same_step(divided, native("stardist3d"))


@pytest.mark.parametrize("name", ["stardist3d_norm", "resnet", "n2v2d_v2"])
def test_a_saved_model_takes_any_size(name, rng, tmp_path):
    network, shape = NETWORKS[name]
    model, weights = keras_model(network), random_weights(network, rng)
    model.set_weights(weights)
    save_model(tmp_path, network, weights)
    images = rng.normal(size=(2, *shape, network.channels)).astype(np.float32)
    loaded = tf.saved_model.load(str(tmp_path))
    output = loaded.serve(images)["output"].numpy()
    assert_close([output], [np.concatenate(tf.nest.flatten(model(images)), -1)])
