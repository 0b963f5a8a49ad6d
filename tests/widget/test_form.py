"""The form guides, checks and plans. No engine runs here."""

import sys
import threading

import numpy as np
import pytest
import tifffile
from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QAbstractButton,
    QAbstractSpinBox,
    QApplication,
    QComboBox,
    QLabel,
    QLineEdit,
    QTabBar,
    QWidget,
)

import napari_metal_trainer as nmt
from napari_metal_trainer.core.hardware import Device
from napari_metal_trainer.core.settings import Region
from napari_metal_trainer.data.simulation.samples import simulated_nuclei
from napari_metal_trainer.supervisor.install.environment import PYTHON_VARIABLE
from napari_metal_trainer.widget.train.form.advanced import FIELDS

PLACE = {"scale": (2.0, 0.5, 0.5), "translate": (7.0, -30.0, 12.5)}


@pytest.fixture(scope="module")
def flat():
    return simulated_nuclei(shape=(192, 192))


def without_tooltip(root):
    kinds = QAbstractButton | QComboBox | QLineEdit | QAbstractSpinBox
    return [
        widget
        for widget in root.findChildren(QWidget)
        if isinstance(widget, kinds)
        and not isinstance(widget.parent(), kinds | QTabBar)
        and not widget.toolTip()
    ]


def test_the_dock_names_each_step_from_an_empty_viewer_to_train(open_dock, nuclei):
    user = open_dock(starter=True)
    train = user.form.footer.train
    assert "Open an image" in user.guide and "Open an image" in train.toolTip()
    image = user.viewer.add_image(nuclei[0], **PLACE)
    user.settle()
    assert user.form.data.image_summary.text() == "probably 32 planes"
    user.click("Start labelling")
    user.wait(lambda: user.buttons("Find nuclei"))
    assert user.dock.tab("Label").subject.layer is image

    user.dock.show_tab("Train")
    labels = user.viewer.add_labels(np.zeros_like(nuclei[1]), **PLACE)
    where = np.nonzero(nuclei[1])
    labels.data_setitem(where, nuclei[1][where])
    user.settle()
    assert "nuclei to learn from" in user.form.data.label_summary.text() and train.isEnabled()
    assert str(user.form.settings().start_from) == "starter" and user.form.plan.minutes == 1
    labels.undo()
    user.settle()
    assert "Give each nucleus" in user.guide and not train.isEnabled()

    user.viewer.layers.clear()
    user.click("Denoise")
    user.click("Try it on a sample")
    user.wait(train.isEnabled)
    assert [layer.name for layer in user.viewer.layers] == ["simulated noisy stack"]


def test_advanced_shows_every_planned_value_and_takes_typed_ones(user):
    user.viewer.open_sample("napari-metal-trainer", "nuclei")
    user.form.advanced.toggle.click()
    for method in ("Denoise", "Segment nuclei"):
        user.click(method)
        user.settle()
        for choice in user.form.plan.choices:
            line = user.form.advanced.lines[choice.name]
            assert line.editor.native.isVisible() and line.reason.text() == choice.reason
    assert without_tooltip(user.dock) == []

    user.override("patch", " 8 x 48, 48")
    assert user.form.plan.patch == (8, 48, 48)
    user.override("learning_rate", "0,001")
    assert "a point for decimals" in user.guide and not user.form.footer.train.isEnabled()
    user.override("learning_rate", "1e-3")
    user.pick(user.form.advanced.lines["allow_cpu_fallback"].editor, "No")
    user.pick(user.form.options.time, "About 30")
    user.settle()
    wanted = {"patch": (8, 48, 48), "learning_rate": 1e-3, "allow_cpu_fallback": False}
    assert user.form.settings() == nmt.StarDistSettings(minutes=30, **wanted)

    user.click("Copy as Python")
    names = {"viewer": user.viewer}
    exec(QApplication.clipboard().text().replace("nmt.train", "nmt.plan"), names)
    assert (names["settings"], names["run"].patch) == (user.form.settings(), (8, 48, 48))

    user.override("batch", "64")
    user.override("micro_batch", "64")
    user.override("memory_limit_gb", "1.2")
    assert user.form.gauge.bar.property("over") and not user.form.plan.fits
    user.click("Shrink to fit")
    assert user.form.plan.fits and user.form.gauge.bar.text().endswith("of 1.2 GB")
    user.click("Details")
    assert "activations and gradients" in user.form.gauge.breakdown.text()
    user.click("Reset all")
    assert user.form.settings() == nmt.StarDistSettings()

    gpu = Device(kind="metal", name="Apple M2 GPU")
    user.form.machine.hardware = user.form.machine.hardware.replace(gpus=[gpu])
    user.form.machine.changed.emit()
    box = user.form.options.device.native
    assert [box.itemText(i) for i in range(box.count())] == ["Auto: Apple M2 GPU", gpu.name, "CPU"]
    user.pick(user.form.options.device, "Apple")
    assert (user.form.settings().device, user.form.plan.layout) == ("gpu:0", "folded")


def test_advanced_has_every_setting_that_the_form_has_not():
    elsewhere = {"method", "axes", "channels", "voxel_size_um", "files_are_planes"}
    elsewhere |= {"intensity_range", "scenes", "dataset", "device", "start_from", "regions"}
    elsewhere |= {"denoiser"}
    every = {*nmt.StarDistSettings.model_fields, *nmt.N2VSettings.model_fields}
    assert set(FIELDS) == every - elsewhere


def test_findings_show_their_place_keep_names_as_text_and_fit_the_dock(user, nuclei):
    name = "<b>a & b</b>" + "_long" * 8
    image = user.viewer.add_image(nuclei[0], name=name, **PLACE)
    user.viewer.add_labels((nuclei[1] > 0).astype(np.uint8), **PLACE)
    user.settle()
    assert name in user.findings and not user.form.footer.train.isEnabled()
    mentions = [label for label in user.dock.findChildren(QLabel) if name in label.text()]
    assert mentions and {label.textFormat() for label in mentions} == {Qt.TextFormat.PlainText}
    assert not [w for w in user.dock.findChildren(QWidget) if name in w.toolTip()]

    user.click("Show")
    place = user.form.checker.result.survey.findings[0].place
    assert place.start[0] <= image.world_to_data(user.viewer.dims.point)[0] < place.stop[0]
    user.click("Split into objects")
    user.settle()
    assert user.form.footer.train.isEnabled()

    user.dock.setFixedSize(380, 700)
    user.qtbot.wait(50)
    for area in (user.form.scroller, user.dock.tabs.currentWidget()):
        assert area.verticalScrollBar().maximum() == 0
        assert area.widget().width() <= area.viewport().width()


def test_boxes_become_regions_with_their_planes(user, nuclei):
    image = user.viewer.add_image(nuclei[0], **PLACE)
    user.viewer.add_labels(nuclei[1], **PLACE)
    user.settle()
    whole = user.form.checker.result.survey.facts
    user.click("Add box")
    shapes, boxes = user.viewer.layers.selection.active, user.form.data.boxes
    assert shapes.mode == "add_rectangle"
    assert np.allclose(shapes.data_to_world((3, 4)), image.data_to_world((0, 3, 4))[1:])
    shapes.add_rectangles([[-0.5, -0.5], [63.5, 127.5]])
    boxes.first.value, boxes.last.value = 4, 27
    shapes.add_rectangles([[79.5, 9.5], [127.5, 59.5]])
    user.settle()
    assert user.form.settings().regions == (
        Region(start=(4, 0, 0), stop=(28, 64, 128)),
        Region(start=(0, 80, 10), stop=(32, 128, 60)),
    )
    assert user.form.checker.result.survey.facts.training_objects < whole.training_objects

    shapes.add_ellipses([[20, 20], [5, 5]])
    assert "Box 3 is not an upright rectangle" in user.guide
    user.viewer.layers.remove(shapes)
    user.settle()
    assert user.form.checker.result.survey.facts == whole


def test_a_guess_can_be_edited_and_channels_picked(open_dock, flat):
    user = open_dock(images=np.stack([flat[0], flat[0].T, flat[0][::-1]]))
    summary = user.form.data.image_summary
    user.click("Denoise")
    user.settle()
    assert summary.text() == "probably 3 channels, 2D"
    user.click("Edit")
    assert without_tooltip(user.dialog) == []
    user.dialog.channels[1].value = False
    user.dialog.voxel.value = "0.5 x big"
    user.click("OK")
    assert "should be a number" in user.dialog.problem.text()
    user.dialog.voxel.value = "0.5 x 0.5"
    user.click("OK")
    user.settle()
    assert summary.text() == "2 of 3 channels, 2D, 0.5 × 0.5 µm"
    user.click("Edit")
    user.pick(user.dialog.axes[0], "3 time points")
    user.click("OK")
    user.settle()
    assert summary.text() == "3 time points, 2D, 0.5 × 0.5 µm"

    user.viewer.add_image(flat[0], name="other")
    user.settle()
    user.pick(user.form.picker.images, "other")
    assert user.form.settings() == nmt.N2VSettings()


def test_several_pairs_with_channels_in_layers(user, flat):
    for name, turn in (("one", 0), ("two", 1)):
        image, labels = (np.rot90(array, turn) for array in flat)
        user.viewer.add_image(image, name=f"{name} dapi")
        user.viewer.add_image(image[::-1], name=f"{name} gfp")
        user.viewer.add_labels(labels, name=f"{name} labels")
    user.settle()
    user.pick(user.form.picker.images, "Several layers")
    assert without_tooltip(user.dialog) == []
    user.click("Use these")
    assert "chosen for two images" in user.dialog.problem.text()
    for name in ("one gfp", "two gfp"):
        user.pick(user.dialog.lines[user.viewer.layers[name]][0], "A channel")
    user.click("Use these")
    user.settle()
    assert user.form.data.image_summary.text() == "2 images, 2 channels, 2D"
    assert [pair.labels.name for pair in user.form.picker.selection.pairs] == [
        "one labels",
        "two labels",
    ]
    user.click("Copy as Python")
    names = {"viewer": user.viewer}
    exec(QApplication.clipboard().text().replace("nmt.train", "nmt.plan"), names)
    assert names["run"].network == user.form.plan.network

    user.viewer.layers.remove("one labels")
    user.settle()
    assert "Choose the labels of one dapi" in user.guide


def test_folders_are_paired_and_a_finding_is_shown_from_its_file(user, flat, tmp_path):
    labels = np.where(flat[1] == 2, 1, flat[1])
    for folder, array in (("images", flat[0]), ("masks", labels)):
        (tmp_path / folder).mkdir()
        tifffile.imwrite(tmp_path / folder / "a.tif", array)
    user.form.picker.choose_folder(tmp_path / "images")
    user.settle()
    assert user.form.footer.train.isEnabled() and "share an id" in user.findings
    user.click("Show", user.form.data.learnt.parent())
    user.wait(lambda: len(user.viewer.layers) == 2)
    assert "as learnt" in user.viewer.layers[1].name and user.viewer.layers[1].data.max() > 9
    user.viewer.layers.clear()
    user.click("Show", user.form.findings)
    user.wait(lambda: len(user.viewer.layers) == 2)
    shown = user.viewer.layers[1]
    (top, left), (height, width) = shown.translate.astype(int), shown.data.shape
    assert np.array_equal(shown.data, labels[top : top + height, left : left + width])

    user.form.draft.change(start_from=tmp_path / "masks")
    user.settle()
    assert "masks" in user.guide and not user.form.footer.train.isEnabled()


def test_no_voxel_is_read_on_the_gui_thread(user, flat):
    readers = set()

    class Watched:
        shape, dtype, ndim, size = flat[0].shape, flat[0].dtype, 2, flat[0].size

        def __getitem__(self, key):
            frame = sys._getframe()
            while frame and "napari_metal_trainer" not in frame.f_globals["__name__"]:
                frame = frame.f_back
            if frame:  # napari's own reading, to draw the layer, is not ours
                readers.add(threading.current_thread())
            return flat[0][key]

    user.viewer.add_image(Watched(), contrast_limits=(0, 1000))
    user.click("Denoise")
    user.settle()
    assert user.form.plan and readers and threading.main_thread() not in readers


def test_without_an_engine_the_dock_offers_set_up_and_the_doctor(open_dock, flat, monkeypatch):
    monkeypatch.setenv(PYTHON_VARIABLE, "no-such-python")
    user = open_dock(images=flat[0], labels=flat[1].astype(np.float32))
    user.settle()
    engine = user.form.engine
    user.wait(engine.isVisible)
    assert "set up the engine" in user.guide and not user.form.footer.train.isEnabled()
    assert engine.set_up.text().endswith("MB)")
    user.click(engine.set_up.text())
    user.wait(lambda: engine.level == "error")
    assert PYTHON_VARIABLE in engine.message.text()

    user.click("Check this machine")
    user.wait(user.dialog.copy.isEnabled)
    user.click("Copy")
    assert QApplication.clipboard().text().startswith("Problem: ")
    user.click("Close")

    monkeypatch.undo()
    user.click(engine.set_up.text())
    user.wait(user.form.footer.train.isEnabled)
    assert not engine.isVisible()


def test_launch_refuses_what_it_cannot_show(user, flat):
    assert nmt.launch(user.viewer) is user.dock
    for data, cause in (
        ({"labels": flat[1]}, "need their images"),
        ({"images": [flat[0]] * 2, "labels": flat[1]}, "2 images, but labels for 1"),
        ({"images": flat[0], "labels": flat[1] / 2}, "not whole numbers"),
    ):
        with pytest.raises(nmt.InputError, match=cause):
            nmt.launch(user.viewer, **data)


@pytest.mark.parametrize(
    ("module", "function", "tab"),
    [
        ("ui.engine", "measure_hardware", "Train"),
        ("ui.engine", "engine_ready", "Train"),
        ("train.tab", "list_runs", "Train"),
        ("apply.choosers", "list_runs", "Apply"),
    ],
)
def test_a_background_tasks_failure_is_shown(module, function, tab, open_dock, flat, monkeypatch):
    def fail(**_):
        raise nmt.InputError("The drive has gone.")

    monkeypatch.setattr(f"napari_metal_trainer.widget.{module}.{function}", fail)
    user = open_dock(images=flat[0], labels=flat[1])
    labels = user.dock.show_tab(tab).findChildren
    user.wait(lambda: any(x.isVisible() and "has gone" in x.text() for x in labels(QLabel)))
