"""The Review tab, on runs that were trained elsewhere."""

import shutil

import numpy as np
import pytest
from qtpy.QtCore import Qt
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QFileDialog
from run_copies import copy_of

from napari_metal_trainer.core.run.folder import RunFolder
from napari_metal_trainer.supervisor.journal import holding
from napari_metal_trainer.widget.viewer.selection import LayerPair, Selection


def review(user, run):
    user.dock.state.review_requested.emit(run)
    tab = user.dock.tab("Review")
    user.wait(lambda: tab.opened and tab.opened.run.path == run.path)
    return tab


def label_in_the_middle(viewer, labels):
    camera = getattr(viewer, "scene", viewer).camera
    return labels.get_value((*viewer.dims.point[:-2], *camera.center[-2:]), world=True)


@pytest.fixture
def run(stardist_run, tmp_path):
    return copy_of(
        stardist_run, tmp_path / "<b>run&co" if tmp_path.drive == "" else tmp_path / "run"
    )


def test_a_run_without_layers_is_tuned_visited_and_shared(user, run, tmp_path, monkeypatch):
    tab = review(user, run)
    panel, slider = tab.segmentation, tab.segmentation.slider
    assert panel.headline.text() == run.scores.sentence
    assert tab.heightForWidth(380) < 660

    user.qtbot.keyClick(slider.slider, Qt.Key.Key_Home)
    assert panel.headline.text().startswith("0 of") and not tab.apply.isEnabled()
    user.wait(tab.apply.isEnabled)
    assert run.scores.thresholds.prob == 0.99
    user.wait(lambda: f"F1 0.00: {run.path.name}" in tab.runs.selector.native.currentText())

    seen = set()
    for _ in range(3):
        user.click(panel.missed.text())
        seen.add(label_in_the_middle(user.viewer, user.viewer.layers["nuclei (held out) labels"]))
    assert len(seen - {0, None}) == 3
    assert user.viewer.dims.range[0].step == 1.5

    user.viewer.layers.clear()
    user.click("Reset")
    user.wait(tab.apply.isEnabled)
    assert run.scores.suggested_prob is None and panel.layer in user.viewer.layers

    user.viewer.add_labels(np.ones((32, 128, 128), int), name="unrelated")
    user.click("Train again")
    assert not user.tab.task.busy and user.form.draft.get("start_from") == run.path
    user.dock.show_tab("Review")

    opened = []
    monkeypatch.setattr(QDesktopServices, "openUrl", opened.append)
    user.click("Open report")
    user.wait(lambda: opened)
    assert opened[0].fileName() == "report.html"

    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / "m"), ""))
    user.click("Export…")
    user.qtbot.keyClicks(user.dialog.license, "mine")
    user.click("Export…", user.dialog)
    assert "SPDX" in user.dialog.problem.text()
    user.pick(user.dialog.kind, "Model folder")
    user.click("Export…", user.dialog)
    user.wait(lambda: "Exported" in tab.sharing.message.text())
    assert (tmp_path / "m" / "weights_best.h5").is_file()


def test_trouble_with_a_run_is_said_in_the_tab(user, run, tmp_path):
    tab = review(user, run)
    slider = tab.segmentation.slider
    with holding(RunFolder(run.path)):
        user.qtbot.keyClick(slider.slider, Qt.Key.Key_Home)
        user.wait(lambda: "not saved" in tab.problem.text() and tab.opened)
    assert slider.threshold == run.scores.thresholds.prob

    tab.runs.pick(tmp_path)
    assert "not a run folder" in tab.problem.text()
    shutil.rmtree((broken := copy_of(run, tmp_path / "broken")).path / "review")
    assert "missing or damaged" in review(user, broken).problem.text()
    assert not tab.segmentation.isVisible()


def test_before_after_and_residual_keep_matched_contrast(user, n2v_run, noisy_stack, tmp_path):
    image = user.viewer.add_image(noisy_stack[0], scale=(2, 1, 1), translate=(4, 50, -9))
    run = copy_of(n2v_run, tmp_path / "run")
    user.dock.state.remember_selection(run.path, Selection((LayerPair((image,)),)))
    panel = review(user, run).denoising
    user.click("Residual")
    before, after, residual = panel.layers.values()
    assert [layer.visible for layer in (before, after, residual)] == [False, False, True]
    corner = np.round(image.world_to_data(before.data_to_world((0, 0, 0)))).astype(int)
    assert before.data[0, 0, 0] == pytest.approx(image.data[tuple(corner)], abs=0.01)
    np.testing.assert_allclose(before.data - after.data, residual.data)
    after.contrast_limits = (100, 300)
    assert (list(before.contrast_limits), list(residual.contrast_limits)) == (
        [100, 300],
        [-100, 100],
    )
    panel.truth_chosen.emit(noisy_stack[1])
    user.wait(lambda: "PSNR" in panel.fidelity.text())


def test_an_interrupted_run_is_resumed(user, n2v_run, tmp_path):
    run = copy_of(n2v_run, tmp_path / "run", status="running", fraction=0.99, scores=None)
    shutil.rmtree(run.path / "model")
    tab = review(user, run)
    assert "cut short at 99%" in tab.status.text() and not user.buttons("Train again")
    user.click("Resume")
    user.wait_for_the_end()
    user.click("Review")
    user.wait(tab.denoising.isVisible)
    assert run.status == "finished" and not user.buttons("Resume")
