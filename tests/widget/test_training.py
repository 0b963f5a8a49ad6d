"""Train is clicked in a real viewer, and the real engine runs."""

import subprocess
import sys
from contextlib import suppress

import numpy as np
import psutil
import pytest
from napari.utils.notifications import notification_manager

import napari_metal_trainer as nmt
from napari_metal_trainer.core.events import Checkpoint, Notice
from napari_metal_trainer.core.run.folder import RunFolder
from napari_metal_trainer.widget.ui.preferences import preferences
from napari_metal_trainer.widget.ui.tasks import stop_everything

PLACE = {"scale": (2.0, 0.5, 0.5), "translate": (7.0, -30.0, 12.5)}


def children():
    found = []
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            found += [child] * ("metal_trainer" in str(child.cmdline()))
    return found


def wait_for_a_checkpoint(user):
    saved = []
    user.tab.task.reported.connect(lambda e: saved.append(e) if isinstance(e, Checkpoint) else None)
    user.wait(lambda: saved)


def voxels_under(preview, source):
    """The source's voxels at the world positions of the preview's."""
    first, last = (
        np.array(source.world_to_data(preview.data_to_world(corner)))
        for corner in ((0, 0, 0), np.subtract(preview.data.shape, 1))
    )
    assert np.allclose([first, last], np.round([first, last]), atol=1e-4)
    return source.data[
        tuple(slice(round(a), round(b) + 1) for a, b in zip(first, last, strict=True))
    ]


def test_segmenting_survives_a_killed_engine_and_stop_keeps_a_model(user, nuclei, tmp_path):
    image = user.viewer.add_image(nuclei[0], name="nuclei", **PLACE)
    labels = user.viewer.add_labels(nuclei[1], name="mine", **PLACE)
    user.train(minutes=30, rays=16)
    wait_for_a_checkpoint(user)
    assert "On the CPU" in user.page.device.text()

    (engine,) = (p for p in children() if "boot.py" in str(p.cmdline()))
    engine.kill()
    user.wait(lambda: user.page.plot.marks)
    told = user.page.messages.cards[0].message.text()
    assert "Continued from step" in told
    assert told in [note.message for note in notification_manager.records]
    user.wait(lambda: "left" in user.page.progress.label.text())

    user.click("Stop and keep the best model")
    user.wait_for_the_end()
    run = user.dock.last_run
    assert (run.status, run.has_model, run.path.parent) == ("stopped", True, tmp_path / "runs")
    assert user.page.outcome.message.text().startswith("Stopped")
    assert user.buttons("Resume") and user.buttons("Review")
    assert user.dock.state.selection_of(run).layers == [image, labels]
    assert len(user.page.plot.training.xData) > 1 and len(user.page.plot.held_out.xData)
    (preview,) = user.page.preview.layers
    assert np.allclose(
        voxels_under(preview, image), user.page.preview.picture.image[..., 0], atol=1
    )
    assert not children()

    # Review asks for another round, on the same layers.
    user.form.draft.change(steps=2)
    user.dock.state.retrain_requested.emit(run)
    user.wait_for_the_end()
    assert user.dock.last_run.record.settings.start_from == run.path
    assert user.dock.last_run.status == "finished"
    assert len(user.viewer.layers) == 3
    user.viewer.layers.remove(labels)
    assert user.dock.state.selection_of(run) is None


def test_denoising_after_an_error_finishes_with_a_preview_over_its_source(
    user, noisy_stack, tmp_path
):
    source = user.viewer.add_image(
        noisy_stack[0], contrast_limits=(50, 700), colormap="magma", **PLACE
    )
    user.click("Denoise")
    user.form.advanced.toggle.click()
    (tmp_path / "file").touch()
    user.form.advanced.folder.set_path(tmp_path / "file")
    user.train(steps=60)
    user.wait_for_the_end()
    assert "cannot be used" in user.form.notices.cards[0].message.text()
    assert user.dock.last_run is None

    user.form.advanced.folder.set_path(tmp_path / "größe 1")
    added = []
    user.viewer.layers.events.inserted.connect(lambda event: added.append(event.value))
    user.train(steps=60)
    user.wait_for_the_end()
    run = user.dock.last_run
    assert (run.status, run.record.step, run.path.parent.name) == ("finished", 60, "größe 1")
    assert (user.page.outcome.message.level, user.buttons("Resume")) == ("success", [])

    (preview,) = added  # one layer, updated in place
    picture = user.page.preview.picture
    assert np.array_equal(preview.data, picture.result[..., 0])
    assert np.allclose(voxels_under(preview, source), picture.image[..., 0], atol=1)
    assert (preview.contrast_limits, preview.colormap.name) == ([50, 700], "magma")
    source.contrast_limits = (60, 500)
    assert preview.contrast_limits == [60, 500]
    user.click("Back to settings")
    assert user.form.picker.images.native.count() == 1  # the preview is not on offer


def test_closing_mid_run_leaves_no_process_and_the_next_dock_resumes(open_dock, noisy_stack):
    user = open_dock(images=noisy_stack[0][16])
    user.click("Denoise")
    user.train(minutes=30)
    user.wait(lambda: user.page.curves.training)
    assert children()
    user.viewer.window.remove_dock_widget(user.dock)
    user.wait(lambda: not children())
    stop_everything()

    user = open_dock()
    user.wait(lambda: user.buttons("Resume"))
    run = nmt.Run(preferences().unfinished)
    steps = run.record.step
    assert (run.status, run.has_model) == ("stopped", True)
    user.click("Resume")
    user.wait(lambda: user.page.curves.training and user.page.curves.training[-1][0] > steps)
    assert user.page.curves.training[0][0] <= steps  # the curve so far is there too

    # napari asks its workers to quit when its window closes.
    user.viewer.close()
    user.wait(lambda: not children())
    stop_everything()
    assert run.status == "stopped" and run.record.step > steps


def test_a_failed_run_is_shown_as_failed(user, noisy_stack, tmp_path):
    settings = nmt.N2VSettings(steps=5, filters=4, device="cpu")
    run = nmt.train(settings, noisy_stack[0][16], out=tmp_path / "run", prepare_only=True)
    for staged in RunFolder(run.path).data.glob("*.npy"):
        staged.write_bytes(b"")
    user.tab.resume(run)
    user.tab.task.reported.emit(Notice(message="Little time is left.", offer_minutes=7))
    user.click("Add 7 min")
    user.wait_for_the_end()
    assert (user.page.accepted_minutes, run.status) == (7, "failed")
    outcome = user.page.outcome.message
    assert outcome.level == "error" and outcome.text().startswith("Failed.")
    assert "Traceback" not in outcome.text()
    assert not user.buttons("Review") and user.dock.last_run is None
    user.click("Back to settings")
    assert user.buttons("Try it on a sample")


SCRIPT = """
import pathlib, sys, napari, napari_metal_trainer as nmt
from napari_metal_trainer.widget.launch import start_demo

slow = lambda: {"tensorflow", "keras", "stardist", "n2v", "bioio", "pyqtgraph"} & set(sys.modules)
dock = nmt.launch()
print(sorted(slow()))
start_demo(dock, 30, pathlib.Path(sys.argv[1]))
bench = dock.tab("Label").bench


def train(first):
    if first:
        bench.boxes.done.click()
        bench.boxes.train.click()


bench.finder.found.connect(train)
bench.training.reported.connect(lambda e: e.event == "step" and dock.window().close(quit_app=True))
for task in (bench.finder.task, bench.training):
    task.failed.connect(sys.exit)
napari.run()
print(sorted(slow() - {"bioio", "pyqtgraph"}))
"""


@pytest.mark.usefixtures("probed")
def test_napari_never_imports_tensorflow_and_quitting_keeps_the_model(tmp_path):
    command = [sys.executable, "-c", SCRIPT, tmp_path / "demo"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert (done.returncode, done.stdout.split()) == (0, ["[]", "[]"]), done.stderr
    assert "Traceback" not in done.stderr
    run = nmt.Run(tmp_path / "demo")
    assert (run.status, run.has_model) == ("stopped", True)
