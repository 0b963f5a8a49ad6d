"""Faults that need no GPU: signals, memory, divergence, the disk, a killed host."""

import json
import signal
import subprocess
import sys
import threading

import numpy as np
import psutil
import pytest
from runs import engine_of, events_of, story, weights_of

import napari_metal_trainer as nmt
from napari_metal_trainer.core.events import ignore
from napari_metal_trainer.supervisor.machine.hardware import measure_hardware
from napari_metal_trainer.supervisor.resuming import next_attempt


def signalling(*signals):
    """Sends the next signal to each engine once it has a checkpoint."""
    left, armed = list(signals), []

    def listen(event):
        if event.event == "started" and left:
            armed.append(left.pop(0))
        elif event.event == "checkpoint" and armed:
            engine_of().send_signal(armed.pop())

    return listen


def test_signals_from_outside_lose_nothing(faulty, denoise):
    faulty("none")
    listen = signalling(signal.SIGSTOP, signal.SIGABRT, signal.SIGKILL)
    run = denoise(listen, device="cpu", batch=4, patch=(8, 16, 32), freeze_timeout_s=3)
    assert story(run) == [
        ("cpu", 4, "freeze"), ("cpu", 2, "device"), ("cpu", 1, "memory"), ("cpu", 1, None),
    ]  # fmt: skip
    starts = [attempt.first_step for attempt in run.record.attempts]
    assert starts == sorted(set(starts))
    assert (run.status, run.record.attempts[-1].patch) == ("finished", (8, 16, 16))


def test_a_real_memory_limit_halves_the_batch(denoise):
    """The user insists on a micro-batch that the estimate warns of."""
    sizes = {"patch": (16, 64, 64), "filters": 16, "batch": 16, "micro_batch": 16}
    run = denoise(steps=2, memory_limit_gb=1.1, device="cpu", **sizes)
    assert [finding.code for finding in run.record.plan.findings][0] == "too_large"  # noqa: RUF015
    assert run.status == "finished"
    assert story(run)[0] == ("cpu", 16, "memory")


def test_a_slow_leak_costs_a_restart_and_no_step(faulty, denoise):
    faulty("leak")
    run = denoise(device="cpu", steps=190, memory_limit_gb=0.9)
    assert run.status == "finished"
    assert story(run)[0] == ("cpu", 2, "leak")
    assert [event.step for event in events_of(run, "step")] == list(range(1, 191))


def test_divergence_on_the_cpu_lowers_the_learning_rate(denoise):
    run = denoise(device="cpu", learning_rate=1.0, steps=40)
    assert story(run)[0] == ("cpu", 2, "diverged")
    assert "with a lower learning rate" in events_of(run, "fallback")[0].message
    assert run.record.attempts[-1].learning_rate_factor < 1
    assert run.status == "finished" and run.scores.held_out_loss < 20


def test_a_bug_is_not_retried(faulty, denoise, tmp_path):
    faulty("bug")
    with pytest.raises(nmt.EngineError, match=r"KeyError.*report it"):
        denoise(device="cpu")
    assert story(nmt.Run(tmp_path / "run")) == [("cpu", 2, "bug")]


def test_a_full_disk_leaves_the_last_checkpoint_whole(faulty, denoise, tmp_path):
    faulty("disk_full")
    with pytest.raises(nmt.EngineError, match="The disk is full at step 12"):
        denoise(device="cpu")
    assert [file.name for file in (tmp_path / "run/checkpoint").iterdir()] == ["000011.npz"]
    with np.load(tmp_path / "run/checkpoint/000011.npz") as saved:
        assert json.loads(str(saved["position"]))["step"] == 11


def test_a_killed_host_takes_its_engine_along_and_resumes_to_the_same_weights(faulty, denoise):
    faulty("none")
    undisturbed = denoise(device="cpu", steps=60, out="undisturbed")
    run = denoise(device="cpu", steps=60, prepare_only=True)
    command = [sys.executable, "-m", "napari_metal_trainer", "resume", run.path, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as host:
        next(event for event in map(json.loads, host.stdout) if event.get("step") == 30)
        family = psutil.Process(host.pid).children(recursive=True)
        engine_of(host.pid).suspend()  # as deaf as one that hangs in a driver
        assert run.status == "running"
        with pytest.raises(nmt.InputError, match="Another process is training"):
            nmt.resume(run)
        host.kill()
    _, alive = psutil.wait_procs(family, timeout=5)
    assert [process for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []
    assert run.status == "interrupted"

    with (run.path / "events.jsonl").open("a") as file:
        file.write('{"event": "st')  # as a power cut leaves it
    moved = run.path.rename(run.path.with_name("moved élsewhere"))
    run = nmt.resume(moved, on_event=ignore)
    assert story(run) == [("cpu", 2, "interrupted"), ("cpu", 2, None)]
    assert 0 < run.record.attempts[1].first_step < 60
    assert len(events_of(run, "started")) == 2
    np.testing.assert_allclose(weights_of(run), weights_of(undisturbed), atol=1e-6)


def test_stop_keeps_a_model_even_if_the_engine_is_frozen(metal, denoise):
    metal("none")
    stop = threading.Event()

    def freeze_then_stop(event):
        if event.event == "checkpoint" and event.step >= 5 and not stop.is_set():
            engine_of().suspend()
            stop.set()

    run = denoise(freeze_then_stop, stop, device="gpu", steps=10_000)
    assert run.status == "stopped"
    assert np.isfinite(weights_of(run)).all()
    assert events_of(run, "fallback") == []
    assert story(run) == [("gpu", 2, None), ("cpu", 2, None)]
    again = next_attempt(run.record, measure_hardware(), False)
    assert again.device.is_gpu
