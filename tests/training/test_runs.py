"""Healthy runs, through the API and the command line."""

import json
import threading

import numpy as np
import pytest
import tifffile
from runs import events_of

import napari_metal_trainer as nmt
from napari_metal_trainer.cli import main
from napari_metal_trainer.core.events import ignore
from napari_metal_trainer.core.run.record import FORMAT


def test_stardist_learns_and_keeps_its_best_weights(stardist_run):
    scores, losses = stardist_run.scores, events_of(stardist_run, "validation")
    assert stardist_run.status == "finished" and scores.f1 > 0.7
    assert (scores.best_step, scores.held_out_loss) == (losses[-1].step, losses[-1].loss)
    assert scores.held_out_loss < 1.1 * min(event.loss for event in losses)
    saved = json.loads((stardist_run.model_path / "thresholds.json").read_text())
    assert saved == scores.thresholds.model_dump()


def test_n2v_previews_lie_where_they_say_and_are_denoised(n2v_run, noisy_stack):
    preview = events_of(n2v_run, "preview")[-1]
    image, result = (np.load(path)[..., 0] for path in (preview.image, preview.result))
    where = tuple(slice(o, o + n) for o, n in zip(preview.origin, image.shape, strict=True))
    noisy, clean = (array[where].astype(float) for array in noisy_stack)
    np.testing.assert_allclose(image, noisy, atol=0.01)
    assert np.mean((result - clean) ** 2) < np.mean((noisy - clean) ** 2) / 3


def test_a_stopped_run_has_a_model_and_can_be_finished_and_lengthened(denoise):
    stop = threading.Event()
    run = denoise(lambda event: event.event == "step" and stop.set(), stop, steps=150)
    assert run.status == "stopped" and run.has_model and run.record.step < 150
    assert nmt.resume(run, on_event=ignore).record.step == 150
    assert len(nmt.resume(run, on_event=ignore).record.attempts) == 2  # nothing was left to do
    nmt.resume(run, more_minutes=0.02, on_event=ignore)
    assert run.status == "finished" and run.record.step > 150
    assert [file.name for file in (run.path / "checkpoint").iterdir()] == [run.record.checkpoint]


def test_a_flat_loss_ends_the_run_early_and_more_time_is_only_what_was_asked_for(denoise, faulty):
    faulty("flat")
    run = denoise(minutes=3, device="cpu")
    ((flat,), (notice,)) = events_of(run, "flattened"), events_of(run, "notice")
    assert (run.status, run.record.fraction) == ("finished", 1)
    assert 2 * flat.best_step <= flat.step < run.record.step
    assert f"since step {flat.best_step}, so training will finish early" in notice.message
    spent = run.record.seconds / 60
    assert spent < 2
    nmt.resume(run, more_minutes=0.02, on_event=ignore)
    assert run.record.plan.minutes == pytest.approx(spent + 0.02)


def test_a_stop_before_the_first_step_says_that_there_is_no_model(denoise):
    stop = threading.Event()
    run = denoise(lambda event: event.event == "started" and stop.set(), stop)
    assert (run.status, run.has_model) == ("stopped", False)
    assert "before there was a model" in run.record.message


def test_a_stack_thinner_than_any_patch_trains_a_resnet_on_two_channels(nuclei, tmp_path):
    image, labels = (array[14:17, :101, :115] for array in nuclei)
    settings = nmt.StarDistSettings(
        minutes=0.03, filters=4, rays=16, backbone="resnet", patch=(4, 32, 32), axes="CZYX"
    )
    run = nmt.train(settings, np.stack([image, image // 2]), labels, out=tmp_path, on_event=ignore)
    config = json.loads((run.model_path / "config.json").read_text())
    assert (run.status, config["backbone"], config["n_channel_in"]) == ("finished", "resnet", 2)
    assert events_of(run, "step")[-1].fraction == 1


def test_a_run_is_prepared_for_a_gpu_that_this_machine_lacks(denoise):
    run = denoise(device="gpu", prepare_only=True)
    assert (run.status, run.record.settings.device) == ("prepared", "gpu")
    with pytest.raises(nmt.InputError, match="'gpu' was not found"):
        nmt.resume(run)


def test_a_folder_is_never_reused(denoise, tmp_path):
    denoise(prepare_only=True)
    with pytest.raises(nmt.InputError, match="already holds a run"):
        denoise()
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/thesis.txt").write_text("precious")
    with pytest.raises(nmt.InputError, match="not an empty folder"):
        denoise(out="mine")
    assert [file.name for file in (tmp_path / "mine").iterdir()] == ["thesis.txt"]


@pytest.mark.parametrize(
    ("text", "words"),
    [("{", "damaged"), ("[]", "damaged"), (json.dumps({"format": FORMAT + 1}), "newer")],
)
def test_an_unreadable_record_says_why(text, words, tmp_path):
    (tmp_path / "run.json").write_text(text)
    with pytest.raises(nmt.InputError, match=words):
        nmt.Run(tmp_path)


@pytest.fixture
def noisy_file(noisy_stack, tmp_path):
    tifffile.imwrite(path := tmp_path / "a noisy plane.tif", noisy_stack[0][16])
    return str(path)


def test_train_prints_one_event_per_line(noisy_file, tmp_path, capsys):
    flags = ["--steps", "3", "--filters", "4", "--out", str(tmp_path / "run"), "--json"]
    assert main(["train", "n2v", "--images", noisy_file, *flags]) == 0
    events = list(map(json.loads, capsys.readouterr().out.splitlines()))
    assert [event["step"] for event in events if event["event"] == "step"] == [1, 2, 3]
    assert (events[-1]["event"], events[-1]["status"]) == ("ended", "finished")


def test_the_demo_runs_in_a_terminal(tmp_path, capsys):
    assert main(["demo", "--no-window", "--minutes", "0.02", "--out", str(tmp_path)]) == 0
    printed = capsys.readouterr()
    assert "Device in use" in printed.err and "held-out nuclei found" in printed.err
    assert printed.out == f"Model: {tmp_path / 'model'}\n"


def test_flags_win_over_the_settings_file(noisy_file, tmp_path, capsys):
    (file := tmp_path / "mine.toml").write_text("minutes = 3\nbatch = 7\npatch = [32, 32]\n")
    flags = ["--settings", str(file), "--steps", "5", "--patch", "16x48", "--json"]
    assert main(["plan", "n2v", "--images", noisy_file, *flags]) == 0
    plan = json.loads(capsys.readouterr().out)
    assert (plan["steps"], plan["minutes"], plan["batch"], plan["patch"]) == (5, None, 7, [16, 48])
    assert plan["fits"] and plan["peak_memory_bytes"] == sum(plan["memory"]["parts"].values())


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--minutes", "-1"], "minutes"),
        (["--minutes", "nan"], "minutes"),
        (["--patch", "8,16,16"], "are 2D"),
        (["--patch", "big"], "patch"),
        (["--grid", "2,2"], "grid"),
        (["--device", "gpu:7"], "was not found"),
        (["--memory-limit", "0.1"], "100 MB"),
        (["--memory-limit", "1e308"], "memory_limit_gb"),
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(flags, words, noisy_file, tmp_path, capsys):
    out = tmp_path / "run"
    assert main(["train", "n2v", "--images", noisy_file, "--out", str(out), *flags]) == 2
    assert words in capsys.readouterr().err
    assert not out.exists()
