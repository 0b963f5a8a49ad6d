"""A run never looks better than it is, and a refused command changes nothing."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from run_copies import change_record, contents, copy_of
from runs import events_of, story

import napari_metal_trainer as nmt
from napari_metal_trainer.cli import main
from napari_metal_trainer.core.events import ignore
from napari_metal_trainer.core.run.folder import RunFolder
from napari_metal_trainer.supervisor.shortfall import Shortfall

RESUME = [sys.executable, "-m", "napari_metal_trainer", "resume"]


@pytest.mark.parametrize(
    ("how", "lost"),
    [
        ({"device": "gpu"}, None),
        ({"device": "tpu"}, None),
        ({"more_minutes": -1}, None),
        ({}, "data"),
        ({}, "checkpoint"),
    ],
)
def test_a_refused_resume_changes_nothing(how, lost, n2v_run, tmp_path):
    run = copy_of(n2v_run, tmp_path / "run")
    if lost:
        shutil.rmtree(run.path / lost)
    before = contents(run.path)
    with pytest.raises(nmt.InputError):
        nmt.resume(run, **{"more_minutes": 30} | how, on_event=ignore)
    assert contents(run.path) | {run.path / ".lock": b""} == before | {run.path / ".lock": b""}


def test_a_copy_made_during_training_goes_on_from_the_checkpoint_that_it_has(n2v_run, tmp_path):
    run = copy_of(n2v_run, tmp_path / "run", status="running", checkpoint="000000.npz", step=7)
    change_record(run, plan=run.record.plan.replace(steps=203), fraction=0.03)
    (run.path / "checkpoint" / "999999.npz").write_bytes(b"PK torn")
    nmt.resume(run, on_event=ignore)
    assert (run.status, run.record.attempts[-1].first_step) == ("finished", 200)


def test_ctrl_z_costs_no_training_and_ctrl_c_through_tee_exits_with_130(denoise):
    run = denoise(minutes=1, prepare_only=True)
    with subprocess.Popen([*RESUME, run.path, "--json"], stdout=subprocess.PIPE) as host:
        steps = (event for event in map(json.loads, host.stdout) if event["event"] == "step")
        before = next(step for step in steps if step["step"] > 5)
        family = [psutil.Process(host.pid), *psutil.Process(host.pid).children()]
        for process in family:
            process.suspend()
        time.sleep(6)
        for process in family:
            process.resume()
        after = next(step for step in steps if step["step"] > before["step"] + 30)
        host.stdout.close()
        os.kill(host.pid, signal.SIGINT)
    assert before["seconds_left"] - after["seconds_left"] < 5
    assert (host.returncode, run.status, run.has_model) == (130, "stopped", True)


def test_a_slow_first_start_is_no_freeze_and_costs_no_training(faulty, denoise):
    faulty("slow_start")
    stop = threading.Event()
    run = denoise(lambda e: e.event == "step" and stop.set(), stop, minutes=1, freeze_timeout_s=2)
    assert story(run) == [("cpu", 2, None)]
    assert events_of(run, "step")[0].seconds_left > 60 - 9


def test_a_useless_model_says_so_before_and_after(nuclei, tmp_path):
    settings = nmt.StarDistSettings(steps=2, filters=4, rays=8)
    run = nmt.train(settings, *nuclei, out=tmp_path, on_event=ignore)
    assert "few_steps" in [finding.code for finding in run.record.plan.findings]
    assert "finds next to nothing" in run.record.message == events_of(run, "ended")[0].message


def test_a_denoiser_that_removes_signal_says_so(denoise, n2v_run):
    assert "removes signal" in denoise(steps=2).record.message
    assert "removes signal" not in n2v_run.record.message


def test_a_run_that_is_far_short_of_its_plan_says_so(n2v_run):
    shortfall = Shortfall(n2v_run.record.plan.replace(steps=None, minutes=3, step_seconds=0.1))
    assert "far short of the 1,800 steps" in shortfall.verdict(21) and not shortfall.verdict(900)


def test_many_may_ask_for_the_status_at_once(n2v_run, tmp_path):
    run = copy_of(n2v_run, tmp_path / "run", status="running")
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: run.status, range(200))) == {"interrupted"}


@pytest.mark.parametrize("file", ["run.json", "model/metal_trainer.json", "data/dataset.json"])
def test_a_key_from_a_newer_version_is_not_called_damage(file, n2v_run, tmp_path):
    path = copy_of(n2v_run, tmp_path / "run").path / file
    path.write_text(json.dumps(json.loads(path.read_text()) | {"new_in_2030": 1}))
    with pytest.raises(nmt.InputError, match="newer"):
        nmt.Run(tmp_path / "run").review()


def test_a_run_without_its_data_can_be_fine_tuned(n2v_run, noisy_stack, tmp_path):
    shutil.rmtree(RunFolder((run := copy_of(n2v_run, tmp_path / "run")).path).data)
    settings = nmt.N2VSettings(start_from=run.path, axes="ZYX")
    assert nmt.plan(settings, noisy_stack[0]).network == n2v_run.record.plan.network


def test_truncated_weights_fail_the_review(stardist_run, tmp_path, capsys):
    weights = copy_of(stardist_run, tmp_path / "run").model_path / "weights_best.h5"
    weights.write_bytes(weights.read_bytes()[:5000])
    assert main(["review", str(tmp_path / "run")]) == 2
    assert "damaged or incomplete" in capsys.readouterr().err
