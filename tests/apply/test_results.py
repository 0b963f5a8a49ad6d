"""Results equal the libraries' own, however they are computed."""

import numpy as np
import pytest
import tifffile

import napari_metal_trainer as nmt
from napari_metal_trainer.api.predict import predict_image
from napari_metal_trainer.core.events import Started, ignore


def tile_of(events):
    (started,) = [event for event in events if isinstance(event, Started)]
    return started.attempt.patch[-2:]


def test_stardist_in_one_piece(stardist_run, wide_nuclei, library):
    expected, events = np.load(library / "stardist_run.npy"), []
    image = np.moveaxis(wide_nuclei, 0, -1)[None]
    labels = stardist_run.predict(image, axes="CYXZ", device="cpu", on_event=events.append)
    assert expected.max() > 100
    assert tile_of(events) >= wide_nuclei.shape[1:]
    np.testing.assert_array_equal(labels, np.moveaxis(expected, 0, -1))


def test_stardist_folded_and_tiled(stardist_run, wide_nuclei, library, small_tiles):
    events = []
    labels = stardist_run.predict(
        wide_nuclei, device="cpu", layout="folded", on_event=events.append
    )
    assert np.less(tile_of(events), wide_nuclei.shape[1:]).all()
    np.testing.assert_array_equal(labels, np.load(library / "stardist_run.npy"))


def test_n2v_tiled_over_time_points(n2v_run, noisy, library, small_tiles):
    events, holed = [], noisy.astype(np.float32)
    holed[0, 0, 0] = np.nan
    result = n2v_run.predict(
        np.stack([holed, noisy]), axes="TZYX", device="cpu", on_event=events.append
    )
    assert np.less(tile_of(events), noisy.shape[1:]).all()
    np.testing.assert_allclose(result[1], np.load(library / "n2v_run.npy"), atol=0.01)
    assert np.isfinite(result).all()
    assert any("NaN" in event.message for event in events if event.event == "notice")


def test_n2v_folded(n2v_run, noisy, library):
    result = n2v_run.predict(noisy, device="cpu", layout="folded", on_event=ignore)
    np.testing.assert_allclose(result, np.load(library / "n2v_run.npy"), atol=0.01)


def test_a_foreign_2d_n2v_denoises_plane_by_plane(noisy, library):
    result = predict_image(library / "n2v2d", noisy[:3], device="cpu", on_event=ignore)
    np.testing.assert_allclose(result, np.load(library / "n2v2d.npy"), atol=0.01)


def test_a_foreign_2d_stardist_numbers_planes_apart(wide_nuclei, library, tmp_path, small_tiles):
    tifffile.imwrite(tmp_path / "two.tif", wide_nuclei[[10, 10]], metadata={"axes": "ZYX"})
    out, expected = tmp_path / "out", np.load(library / "stardist2d.npy")
    nmt.predict(
        library / "stardist2d", tmp_path / "two.tif", out=out, device="cpu", on_event=ignore
    )
    first, second = tifffile.imread(out / "two.tif")
    assert expected.max() > 10
    # Rounding may swap the ids of two objects of all but equal probability.
    pairs = np.unique([first.ravel(), expected.ravel()], axis=1).T
    assert len(pairs) == len(np.unique(first)) == len(np.unique(expected))
    np.testing.assert_array_equal(second, np.where(first, first + first.max(), 0))
    assert (out / "two.csv").read_text().startswith("plane,label,centroid_y,centroid_x,area_pixels")


def test_rescaling_finds_the_nuclei_of_a_finer_image(stardist_run, wide_nuclei, library):
    finer, expected = wide_nuclei.repeat(2, 1).repeat(2, 2), np.load(library / "stardist_run.npy")
    labels = stardist_run.predict(
        finer, voxel_size_um=(1.5, 0.375, 0.375), rescale=True, device="cpu", on_event=ignore
    )
    assert labels.shape == finer.shape
    assert labels.max() == pytest.approx(expected.max(), rel=0.1)
    assert ((labels[:, ::2, ::2] > 0) == (expected > 0)).mean() > 0.95
