"""These tests import TensorFlow, so they get a process of their own: `pytest tests/engine`."""

import numpy as np
import pytest

import napari_metal_trainer as nmt
from napari_metal_trainer.core.events import ignore
from napari_metal_trainer.core.run.folder import RunFolder
from napari_metal_trainer.engine.backends.tensorflow.backend import TensorFlow
from napari_metal_trainer.engine.training.learner import Learner


@pytest.fixture
def make_learner(tmp_path_factory):
    """A learner on really staged data, as the engine sets it up."""

    def make(settings, images, labels=None, **attempt):
        out = tmp_path_factory.mktemp("run")
        run = nmt.train(settings, images, labels, out=out, on_event=ignore, prepare_only=True)
        plan = run.record.plan
        learner = Learner(TensorFlow(), RunFolder(out), plan, plan.first_attempt.replace(**attempt))
        learner.trainer.set_weights(learner.starting_weights())
        return learner

    return make


@pytest.fixture
def rng():
    return np.random.default_rng(0)
