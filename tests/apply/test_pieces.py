"""Tiles, boxes on disk and large TIFFs."""

from math import prod

import numpy as np
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from napari_metal_trainer.apply.outputs import ome_tiff
from napari_metal_trainer.apply.predictor import Prediction
from napari_metal_trainer.core.arrays import volumes
from napari_metal_trainer.core.arrays.resampling import Resampled
from napari_metal_trainer.core.arrays.tiling import LONGEST_SIDE, Tiling
from napari_metal_trainer.core.arrays.volumes import Volume, pieces
from napari_metal_trainer.core.settings import ReadOptions
from napari_metal_trainer.data.io.samples import open_samples
from napari_metal_trainer.data.io.sources import Source


@given(
    st.tuples(st.integers(1, 300), st.integers(1, 3000)),
    st.integers(1, 8),
    st.sampled_from([1, 4, 16]),
    st.integers(0, 10**9),
)
def test_tiles_cover_the_plane_once_with_their_halo(cells, halo, multiple, area):
    plane, halo = tuple(n * multiple for n in cells), halo * multiple
    tiling = Tiling(area=area + 2000, halo=(halo, halo), multiple=(multiple, multiple))
    tiles = tiling.tiles(plane)
    assert prod(tiling.tile(plane)) <= max(tiling.area, prod(tiling.smallest))
    for axis, length in enumerate(plane):
        spans = sorted({tile[axis] for tile in tiles}, key=lambda span: span.kept.start)
        assert [0, *(s.kept.stop for s in spans)] == [*(s.kept.start for s in spans), length]
        for seen, kept in ((span.seen, span.kept) for span in spans):
            assert seen == range(max(0, kept.start - halo), min(length, kept.stop + halo))
            assert seen.start % multiple == len(seen) % multiple == 0
            assert len(seen) <= LONGEST_SIDE


@given(st.lists(st.integers(1, 9), min_size=2, max_size=3), st.integers(1, 200), st.data())
def test_a_volume_behaves_as_an_array(tmp_path_factory, shape, voxels, data):
    expected = np.zeros((*shape, 2), np.int16)
    volume = Volume.create(tmp_path_factory.getbasetemp() / "volume.npy", shape, 2, np.int16)
    for value in (1, 100):
        starts = [data.draw(st.integers(0, n - 1)) for n in shape]
        box = tuple(
            slice(s, data.draw(st.integers(s + 1, n))) for s, n in zip(starts, shape, strict=True)
        )
        expected[box] = value + np.arange(expected[box].size).reshape(expected[box].shape)
        volume.write(box, expected[box])
        np.testing.assert_array_equal(volume.read(box), expected[box])
    np.testing.assert_array_equal(np.load(volume.path), expected)
    in_order = [volume.read(box).ravel() for box in pieces(volume.shape, voxels)]
    np.testing.assert_array_equal(np.concatenate(in_order), expected.ravel())


def stored(path, values):
    np.save(path, values)
    return Volume(path)


def test_resampling_keeps_positions_in_any_box():
    ramp = np.indices((8, 20, 30)).sum(axis=0)[..., None].astype(np.uint8)
    resampled = Resampled(ramp.__getitem__, (8, 20, 30), (16, 20, 15))
    z, y, x = np.indices((16, 20, 15))
    for box in (np.s_[1:15, 0:20, 1:14], np.s_[3:4, 7:9, 5:11]):
        expected = (z / 2 - 0.25 + y + 2 * x + 0.5)[box]
        np.testing.assert_allclose(resampled.read(box)[..., 0], expected, rtol=1e-6)


def test_a_large_result_is_a_tiled_bigtiff(tmp_path, monkeypatch):
    monkeypatch.setattr(volumes, "PIECE_BYTES", 1000)
    for name, value in {"CLASSIC_BYTES": 1000, "LARGEST_PLAIN_PLANE": 100, "TILE": 16}.items():
        monkeypatch.setattr(ome_tiff, name, value)
    values = np.random.default_rng(0).random((3, 40, 50, 2), np.float32)
    source = Source(values, "ZYXC", channel_names=("<DAPI>", "GFP & co"))
    (sample,) = open_samples(source, ReadOptions())
    prediction = Prediction(sample, stored(tmp_path / "result.npy", values), None)
    ome_tiff.write_ome_tiff(tmp_path / "a.tif", [[prediction]], "note", lambda: None)
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        assert file.is_bigtiff
        assert file.pages[0].is_tiled
        np.testing.assert_array_equal(file.asarray(), np.moveaxis(values, -1, 1))
        channels = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]["Channel"]
    assert [channel["Name"] for channel in channels] == ["<DAPI>", "GFP & co"]
