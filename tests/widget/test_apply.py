"""The Apply tab, with the real engine."""

import re

import numpy as np
import pytest
import tifffile
from napari.components import ViewerModel

from napari_metal_trainer.apply.inputs import Scene
from napari_metal_trainer.core.settings import ReadOptions
from napari_metal_trainer.data.io.samples import open_samples
from napari_metal_trainer.widget.viewer.overlays import add_result


@pytest.fixture
def tab(user, stardist_run):
    user.dock.state.apply_requested.emit(stardist_run)
    return user.dock.tab("Apply")


def settle(user, tab):
    user.qtbot.wait(20)
    user.wait(lambda: not (tab.form.task.busy or tab.task.busy))


def said(tab):
    return " ".join(card.message.text() for card in tab.outcome.cards if card.isVisible())


def test_a_layer_with_two_channels_and_finer_voxels(user, tab, nuclei):
    assert not tab.button.isEnabled()
    assert "Open an image" in tab.guide.text()
    stack = nuclei[0][:16, :64, :64].repeat(2, 1).repeat(2, 2)
    place = {"scale": (1.5, 1, 0.375, 0.375), "translate": (3, 0, 5, 7), "units": "um"}
    layer = user.viewer.add_image(np.stack([0 * stack, stack], 1), name="<b>two</b>", **place)
    settle(user, tab)
    assert "takes 1 channel" in tab.guide.text()
    user.pick(tab.form.channel, "Channel 1")
    settle(user, tab)
    assert "trained on 1.5×0.75×0.75 µm" in tab.form.warning.message.text()
    user.buttons("Rescale to the model's voxel size")[0].click()
    user.click("Apply")
    settle(user, tab)
    labels = user.viewer.layers["<b>two</b> segmented"]
    np.testing.assert_allclose(labels.extent.world, layer.extent.world)
    assert ((labels.data[:, 1, ::2, ::2] > 0) == (nuclei[1][:16, :64, :64] > 0)).mean() > 0.9
    assert f"{labels.data.max()} nuclei found" in said(tab)


def test_a_folder_with_a_bad_file_is_cancelled_and_then_finished(user, tab, nuclei, tmp_path):
    (images := tmp_path / "images").mkdir()
    (images / "a.tif").write_bytes(b"not an image")
    tifffile.imwrite(images / "b.tif", nuclei[0][:16, :64, :64])
    tab.form.images.choose(images)
    tab.form.out.set_path(images)
    settle(user, tab)
    assert "Choose another folder" in tab.guide.text()
    tab.form.out.set_path(out := tmp_path / "results")
    settle(user, tab)
    user.click("Apply to 2 files")
    user.click("Cancel", tab)
    settle(user, tab)
    assert "Cancelled" in said(tab)
    user.click("Apply to 2 files")
    settle(user, tab)
    assert re.search(r"1 result written, 1 file failed. \d+ nuclei found. a.tif: ", said(tab))
    assert sorted(path.name for path in out.glob("?.*")) == ["b.csv", "b.tif"]
    tab.form.edits["threshold"].setText("0.9")
    user.click("Apply to 2 files")
    settle(user, tab)
    assert user.buttons("Overwrite")


@pytest.mark.parametrize(
    ("axes", "shape", "result"),
    [
        ("TZYX", (2, 6, 8, 9), np.zeros((2, 6, 8, 9), np.int32)),
        ("CZYX", (2, 6, 8, 9), np.zeros((6, 8, 9), np.int32)),
        ("CZYX", (2, 6, 8, 9), np.zeros((1, 6, 8, 9), np.float32)),
        ("YXC", (40, 50, 3), np.zeros((40, 50, 1), np.float32)),
        ("YXC", (40, 50, 3), np.zeros((40, 50, 3), np.float32)),
    ],
)
def test_a_result_lies_over_its_layer(axes, shape, result):
    viewer, rgb = ViewerModel(), axes == "YXC"
    ndim = len(shape) - rgb
    layer = viewer.add_image(np.zeros(shape, np.uint8), rgb=rgb, scale=np.arange(ndim) + 2)
    channels = (0, 1, 2) if result.shape[-1] == 3 else (0,)
    samples = open_samples(layer, ReadOptions(axes=axes, channels=channels))
    added = add_result(viewer, layer, Scene(samples, None, ()), result)
    assert added.ndim == ndim - axes.startswith("C")
    np.testing.assert_allclose(added.extent.world, layer.extent.world[:, -added.ndim :])
