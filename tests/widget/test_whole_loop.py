"""A biologist's whole job, by clicking in the real dock, with the real engine."""

from zipfile import ZipFile

import numpy as np
import tifffile
import yaml
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog

from napari_metal_trainer.core.arrays.matching import Overlaps
from napari_metal_trainer.core.run.folder import RunFolder
from napari_metal_trainer.data.simulated import VOXEL_SIZE_UM, simulated_nuclei

# More than a nucleus apart, or one that is copied whole could reach the held-out labels.
LABELLED_ROWS, CORRECTED_ROWS = (0, 70), (86, 116)


def draw_box(user, rows):
    user.click("Add box")
    top, bottom = np.subtract(rows, 0.5)
    user.viewer.layers.selection.active.add_rectangles(np.array([[top, -0.5], [bottom, 127.5]]))


def train(user):
    draw_box(user, LABELLED_ROWS)
    user.form.draft.change(steps=200, filters=8, rays=32, learning_rate=5e-3, device="cpu")
    user.settle()
    user.click("Train")
    return review(user)


def review(user):
    user.wait_for_the_end()
    user.click("Review")
    run, tab = user.dock.last_run, user.dock.tab("Review")
    user.wait(lambda: tab.opened and tab.opened.run.path == run.path)
    assert tab.segmentation.headline.text() == run.scores.sentence
    return run


def visit_a_missed_nucleus(user, tab, labels):
    """With the strictest threshold there is sure to be one."""
    user.qtbot.keyClick(tab.segmentation.slider.slider, Qt.Key.Key_Home)
    user.click(tab.segmentation.missed.text())
    camera = getattr(user.viewer, "scene", user.viewer).camera
    middle = (user.viewer.dims.point[0], *camera.center[-2:])
    assert labels.get_value(middle, world=True) > 0
    assert tab.segmentation.layer.get_value(middle, world=True) == 2
    assert user.viewer.layers.selection.active is labels
    user.click("Reset")
    user.wait(tab.apply.isEnabled)


def correct(user, tab, labels, truth):
    before = labels.data.copy()
    draw_box(user, np.add(CORRECTED_ROWS, (0, 2)))  # it is made smaller afterwards
    user.click("Copy predictions into it")
    user.wait(lambda: not tab.corrector.task.busy)
    assert "Copied" in tab.corrector.message.text()
    copied = np.where(before > 0, 0, labels.data)
    assert (labels.data[before > 0] == before[before > 0]).all()
    assert len(Overlaps(truth, copied).match().found) > 15
    labels.undo()
    assert (labels.data == before).all() and not tab.corrector.filled()
    labels.redo()
    labels.fill(tuple(np.argwhere(copied)[0]), 0)  # the user disagrees with one


def apply_to_a_folder(user, tmp_path, monkeypatch):
    image, truth = simulated_nuclei(seed=1, shape=(24, 64, 64))
    (folder := tmp_path / "experiment").mkdir()
    for name in ("a", "b"):
        tifffile.imwrite(folder / f"{name}.tif", image, imagej=True, metadata={"axes": "ZYX"})
    user.click("Apply")
    tab = user.dock.tab("Apply")
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(folder))
    tab.form.images.browse.menu().actions()[0].trigger()
    user.wait(lambda: user.buttons("Apply to 2 files") and tab.button.isEnabled())
    user.click("Apply to 2 files")
    user.wait(lambda: not tab.task.busy)
    for name in ("a", "b"):
        found = tifffile.imread(tab.form.out.path / f"{name}.tif")
        assert Overlaps(truth, found).match().tally.f1 > 0.6
    return tab.form.models.path


def export(user, out, monkeypatch):
    tab = user.dock.show_tab("Review")
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(out.with_suffix("")), ""))
    user.wait(tab.sharing.export.isEnabled)
    user.click("Export…")
    user.qtbot.keyClicks(user.dialog.license, "cc by 4.0")
    user.click("Export…", user.dialog)
    user.wait(tab.sharing.message.text)
    assert "Exported" in tab.sharing.message.text()
    with ZipFile(out) as package:
        return yaml.safe_load(package.read("rdf.yaml"))


def test_train_review_correct_retrain_apply_and_export(user, nuclei, tmp_path, monkeypatch):
    image, truth = nuclei
    painted = np.where(np.isin(truth, truth[:, slice(*LABELLED_ROWS)]), truth, 0)
    user.viewer.add_image(image, name="embryo", scale=VOXEL_SIZE_UM)
    labels = user.viewer.add_labels(painted, name="embryo labels", scale=VOXEL_SIZE_UM)

    first = train(user)
    tab = user.dock.tab("Review")
    visit_a_missed_nucleus(user, tab, labels)
    correct(user, tab, labels, truth)

    user.viewer.layers.remove("embryo finished")  # the run remembers its boxes
    drawn = user.viewer.layers["embryo to correct"]
    draw_box(user, (118, 126))
    user.click("Train again")
    assert "no predictions copied" in tab.problem.text()
    drawn.selected_data = {1}
    drawn.remove_selected()
    drawn.data = [np.minimum(drawn.data[0], (CORRECTED_ROWS[1] - 0.5, 128))]
    user.click("Train again")
    second = review(user)
    old, new = (RunFolder(run.path).read_dataset().facts for run in (first, second))
    assert second.record.settings.start_from == first.path
    assert [(r.start, r.stop) for r in second.record.settings.regions] == [
        ((0, top, 0), (32, bottom, 128)) for top, bottom in (LABELLED_ROWS, CORRECTED_ROWS)
    ]
    assert new.training_objects > old.training_objects + 5
    assert tab.opened.review.previous.difference is None
    assert first.scores.sentence in tab.segmentation.previous.text()

    assert apply_to_a_folder(user, tmp_path, monkeypatch) == second.path.resolve()
    description = export(user, tmp_path / "shared.zip", monkeypatch)
    (step,) = description["outputs"][0]["postprocessing"]
    assert step["kwargs"]["prob_threshold"] == second.scores.thresholds.prob
    assert description["license"] == "CC-BY-4.0"
