"""The running average of the weights."""

import numpy as np
import pytest
import tensorflow as tf

from napari_metal_trainer.engine.averaging import WeightAverage


@pytest.fixture
def model():
    return tf.keras.Sequential([tf.keras.layers.Dense(1, use_bias=False, input_shape=(1,))])


def weight(model):
    return model.get_weights()[0].item()


def averaged(model, values):
    average = WeightAverage(model)
    for step, value in enumerate(values, 1):
        model.set_weights([np.full((1, 1), value, "float32")])
        average.update(step)
    return average


@pytest.mark.parametrize(("steps", "expected"), [(99, 99), (100, 100), (2000, 2005 * 20 / 21)])
def test_the_average_trails_by_a_twentieth_once_there_are_enough_steps(model, steps, expected):
    with averaged(model, range(1, steps + 1)).in_place():
        assert weight(model) == pytest.approx(expected, rel=1e-4)


def test_jumps_cancel_and_the_model_gets_its_own_weights_back(model):
    average = averaged(model, [3.0, 1.0] * 1000)
    with pytest.raises(KeyError), average.in_place():
        assert weight(model) == pytest.approx(2, abs=0.05)
        raise KeyError
    assert weight(model) == 1
