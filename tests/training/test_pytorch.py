"""Whole runs on an engine that has PyTorch and no TensorFlow."""

import shutil
import threading

import numpy as np
import pytest
from runs import weights_of

import napari_metal_trainer as nmt
from napari_metal_trainer.core.events import ignore
from napari_metal_trainer.supervisor.install.environment import PYTHON_VARIABLES


@pytest.fixture(autouse=True)
def installed(pytorch_python, monkeypatch):
    monkeypatch.setenv(PYTHON_VARIABLES["pytorch"], str(pytorch_python))


def test_it_trains_a_model_that_both_back_ends_apply_alike(nuclei, tmp_path):
    settings = nmt.StarDistSettings(
        steps=150, filters=8, rays=32, learning_rate=5e-3, backend="pytorch"
    )
    run = nmt.train(settings, *nuclei, out=tmp_path, on_event=ignore)
    assert run.scores.f1 > 0.5 and "torch 2." in run.report().read_text()
    ours, theirs = (
        run.predict(nuclei[0], backend=b, on_event=ignore) for b in ("pytorch", "tensorflow")
    )
    assert ours.max() > 50 and (ours != theirs).mean() < 1e-3


def test_a_checkpoint_goes_on_in_the_other_back_end(denoise, tmp_path):
    stop = threading.Event()
    run = denoise(lambda e: e.event == "step" and stop.set(), stop, steps=120, optimiser="muon")
    assert run.status == "stopped"
    nmt.resume(shutil.copytree(run.path, tmp_path / "copy"), on_event=ignore)
    nmt.resume(run, backend="pytorch", on_event=ignore)
    assert [attempt.backend for attempt in run.record.attempts] == ["tensorflow", "pytorch"]
    stayed = nmt.Run(tmp_path / "copy")
    assert np.corrcoef(weights_of(run), weights_of(stayed))[0, 1] > 0.99
    assert run.scores.held_out_loss == pytest.approx(stayed.scores.held_out_loss, rel=0.02)
