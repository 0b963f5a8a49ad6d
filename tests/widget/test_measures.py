"""The table and the plot, and stepping through a folder's results."""

import numpy as np
import pandas as pd
import pytest
import tifffile
from qtpy.QtCore import Qt

import napari_metal_trainer as nmt
from napari_metal_trainer.core.events import ignore


def results(user):
    user.dock.show_tab("Apply")
    user.click("Measure labels…")
    return user.dock.tab("Apply").results


@pytest.fixture
def measures(user):
    """Two time points, each with a cube of 27 voxels at the border and a larger one within."""
    labels = np.zeros((2, 10, 40, 40), np.int32)
    labels[:, :3, :3, :3], labels[0, 3:7, 20:24, 20:24], labels[1, 3:8, 10:15, 30:35] = 1, 2, 2
    place = {
        "axis_labels": list("tzyx"),
        "scale": (1, 2, 1, 1),
        "units": ("pixel", "um", "um", "um"),
    }
    user.viewer.add_image(10 * labels.astype(np.uint8), **place)
    user.viewer.add_labels(labels, **place)
    page = results(user).measures
    user.wait(lambda: page.table is not None)
    return page


def test_a_row_of_the_sorted_table_leads_to_its_nucleus(user, measures):
    view = measures.view
    view.sortByColumn(2, Qt.SortOrder.DescendingOrder)
    first = view.visualRect(view.rows.index(0, 2))
    assert view.rows.data(view.rows.index(0, 2)) == "250"
    user.qtbot.mouseClick(view.viewport(), Qt.MouseButton.LeftButton, pos=first.center())
    assert user.viewer.dims.point[:2] == (1, 10) and measures.labels.selected_label == 2
    assert measures.labels.features["volume_um3"].tolist() == [54, 250]


def test_the_table_follows_edits_and_their_undo(user, measures):
    measures.labels.fill((0, 4, 21, 21), 0)
    user.wait(lambda: measures.table["volume_voxels"].tolist() == [27, 48, 27, 125])
    measures.labels.undo()
    user.wait(lambda: measures.table["volume_voxels"].tolist() == [27, 64, 27, 125])


def test_filters_and_colours_reach_the_viewer(user, measures):
    measures.inner.click()
    assert measures.kept["label"].tolist() == [2, 2] and measures.labels.get_color(1)[3] == 0
    user.pick(measures.colour, "volume_voxels")
    np.testing.assert_allclose(measures.labels.get_color(2), (0.267, 0.005, 0.329, 1), atol=0.01)
    measures.smallest.setValue(200)
    assert measures.status.text() == "1 nucleus of 4"


def test_a_saved_correction_changes_the_folders_table(user, stardist_run, nuclei, tmp_path):
    (images := tmp_path / "images").mkdir()
    for name, image in (("a", nuclei[0][:16, :64, :64]), ("b", nuclei[0][16:, 64:, 64:])):
        tifffile.imwrite(images / f"{name}.tif", image)
    nmt.predict(stardist_run, images, out=(out := tmp_path / "out"), on_event=ignore)
    before, page = pd.read_csv(out / "all_nuclei.csv"), results(user)
    page.show_folder(out)
    user.click("Next", page)
    user.wait(lambda: page.measures.table is not None and "b.tif" in page.measures.labels.name)
    labels = page.measures.labels
    labels.data_setitem(np.nonzero(labels.data == 1), 0)
    user.wait(lambda: user.buttons("Save correction"))
    user.click("Save correction")
    user.wait(lambda: "Saved" in page.note.text())
    kept = before[(before["file"] != "b.tif") | (before["label"] != 1)]
    after = pd.read_csv(out / "all_nuclei.csv")
    assert after["volume_voxels"].tolist() == kept["volume_voxels"].tolist()
    assert len(user.viewer.layers) == 2
