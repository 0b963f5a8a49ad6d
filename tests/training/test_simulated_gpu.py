"""Healthy work on a TensorFlow plugin that has exactly the kernels of Apple's."""

import json
import subprocess
import threading
from pathlib import Path
from statistics import median

import pytest
from metal_sim import build as metal_sim
from networks import NETWORKS
from runs import events_of, story

import napari_metal_trainer as nmt
from napari_metal_trainer.api.doctor.checks import run_checks
from napari_metal_trainer.api.doctor.examination import doctor
from napari_metal_trainer.core.events import ignore
from napari_metal_trainer.supervisor.home import home
from napari_metal_trainer.supervisor.machine.hardware import measure_hardware, probe


def test_every_network_steps_and_predicts_there_as_on_the_cpu_with_nothing_left_to_it(metal):
    script = Path(metal_sim.__file__).with_name("every_network.py")
    done = subprocess.run([metal_sim.build(), script], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-3000:]
    assert json.loads(done.stdout.splitlines()[-1]) == {name: [] for name in NETWORKS}


def test_stardist_trains_resumes_and_predicts(metal, stardist_run, nuclei, tmp_path, monkeypatch):
    metal()
    settings = nmt.StarDistSettings(steps=4, start_from=stardist_run.path, device="gpu")
    run = nmt.train(settings, *nuclei, out=tmp_path / "run", on_event=ignore)
    nmt.resume(run, more_minutes=0.02, on_event=ignore)
    assert story(run) == [("gpu", 4, None)] * 2 and run.scores.f1 > 0.5

    events, trace = [], tmp_path / "trace"
    monkeypatch.setenv("METAL_SIM_TRACE", str(trace))
    labels = run.predict(nuclei[0], device="gpu", on_event=events.append)
    (placement,) = (event for event in events if event.event == "placement")
    assert placement.on_gpu == placement.convolutions > 0
    assert (labels != run.predict(nuclei[0], device="cpu", on_event=ignore)).mean() < 1e-3
    copies = [line.split("\t")[3] for line in trace.read_text().splitlines() if "\td2h" in line]
    # Beside the shapes of the padding: two outputs for each round of slabs, and no empty tensor.
    assert "0" not in copies and 0 < len(copies) - copies.count("4") <= len(nuclei[0])


def test_the_trial_times_the_step_that_training_takes(metal, denoise):
    metal("slow", in_trial=True)  # launches take most of the time, the update's among them
    run = denoise(device="gpu", optimiser="muon", steps=12)
    step = median(event.seconds for event in events_of(run, "step"))
    # Gradients alone would be under half. benchmarks/step_time.py holds the two to 20 %.
    assert 0.55 < run.record.plan.step_seconds / step < 1.8


@pytest.mark.parametrize(("gpu", "batch"), [("launch_bound", 4), ("arithmetic_bound", 2)])
def test_a_larger_batch_is_taken_where_it_is_nearly_free(metal, denoise, gpu, batch):
    metal(gpu, in_trial=True)
    run = denoise(device="gpu", minutes=0.02, batch=None)
    assert run.record.plan.batch == batch and story(run) == [("gpu", batch, None)]


def test_the_doctor_passes_it_and_clears_the_trials(metal):
    metal()
    (home() / "remembered").mkdir(exist_ok=True)
    (trial := home() / "remembered" / "trial-0.json").touch()
    checks = run_checks(measure_hardware(probe()), ignore, threading.Event())
    on_gpu = {(c.method, c.layout): c.cells()[-1] for c in checks if c.device.kind == "metal"}
    assert on_gpu == {
        (method, layout): verdict
        for method in ("stardist", "n2v")
        for layout, verdict in (("folded", "ok"), ("native", "not used"))
    }
    doctor()  # this stand-in Python answers none of its questions
    assert not trial.exists()
