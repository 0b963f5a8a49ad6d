"""Masks in other tools' conventions and layouts give the objects that were drawn, or a refusal."""

import json
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
import roifile
import tifffile
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage
from skimage.measure import regionprops

import napari_metal_trainer as nmt
from napari_metal_trainer.data.survey.survey import survey


def drawn(seed, depth=()):
    """An image of 12 separate bright cuboids with shuffled ids, and their labels."""
    rng, labels = np.random.default_rng(seed), np.zeros((*depth, 60, 80), np.uint8)
    for number, (row, column) in zip(rng.permutation(12) + 1, np.ndindex(3, 4), strict=True):
        (y, x), (height, width) = rng.integers(1, 5, 2), rng.integers(9, 15, 2)
        planes = (slice(rng.integers(0, 3), rng.integers(6, 9)),) if depth else ()
        labels[*planes, 20 * row + y :, 20 * column + x :][..., :height, :width] = number
    return (100 * (labels > 0) + rng.integers(1, 40, labels.shape)).astype(np.uint8), labels


def boxes(labels):
    return sorted(region.bbox for region in regionprops(labels))


def learnt(images, labels, **changes):
    """Each sample's objects as boxes, or the errors."""
    found = survey(nmt.StarDistSettings(**changes), images, labels)
    if found.split is None:
        return [finding for finding in found.findings if finding.level == "error"]
    pieces = sorted(found.split.training + found.split.held_out, key=lambda piece: piece.sample)
    return [sorted(box.start + box.stop for box in piece.objects) for piece in pieces]


def rimmed(labels):
    return np.where(ndimage.binary_erosion(labels > 0), 1, 2 * (labels > 0)).astype(np.uint8)


def per_plane(labels):
    rng = np.random.default_rng(0)
    return np.array([np.append(0, rng.permutation(12) + 1)[plane] for plane in labels], np.uint8)


COLOURS = np.vstack([[0, 0, 0], np.random.default_rng(0).integers(20, 256, (12, 3))])
# How labels are written, and whether the user has to confirm the reading.
CONVENTIONS = {
    "plain": (lambda labels: labels, False),
    "background is one": (lambda labels: labels + 1, False),
    "background is 255": (lambda labels: np.where(labels, labels, 255).astype(np.uint8), False),
    "colours": (lambda labels: COLOURS[labels].astype(np.uint8), False),
    "binary": (lambda labels: 255 * (labels > 0).astype(np.uint8), True),
    "ilastik": (lambda labels: np.where(labels, 1, 2).astype(np.uint8), True),
    "inside and rim": (rimmed, True),
    "three classes": (lambda labels: np.where(labels, 1 + labels % 3, 0).astype(np.uint8), True),
    "per plane": (per_plane, True),
}
LAYOUTS = {
    "two folders": ("images/a{n}.tif", "masks/a{n}.tif"),
    "Cellpose": ("all/a{n}.tif", "all/a{n}_cp_masks.tif"),
    "ilastik": ("all/a{n}.tif", "all/a{n}_Simple Segmentation.tiff"),
    "challenge": ("01/t00{n}.tif", "SEG/man_seg00{n}.tif"),
    "QuPath": ("all/s [x={n}].tif", "all/s [x={n}].png"),
    "QuPath, labelled": ("all/s [x={n}].tif", "all/s [x={n}]-labelled.png"),
}


def save(path, array):
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".png":
        Image.fromarray(array).save(path)
    else:
        tifffile.imwrite(path, array, photometric="rgb" if array.shape[-1] == 3 else "minisblack")


@pytest.mark.parametrize("convention", CONVENTIONS)
@settings(max_examples=12)
@given(seed=st.integers(0, 999), layout=st.sampled_from(list(LAYOUTS)))
def test_known_objects_come_back_or_are_refused_with_a_fix(convention, seed, layout):
    (write, asks), names = CONVENTIONS[convention], LAYOUTS[layout]
    depth = (9,) if convention == "per plane" else ()
    names = LAYOUTS["two folders"] if depth and "QuPath" in layout else names
    pairs = [drawn(seed + n, depth) for n in range(2)]
    with tempfile.TemporaryDirectory() as folder:
        for n, (image, labels) in enumerate(pairs):
            for name, array in zip(names, (image, write(labels)), strict=True):
                save(Path(folder, name.format(n=n)), array)
        given_as = [Path(folder, name).parent for name in names]
        result = learnt(*given_as)
        if asks:
            result = learnt(*given_as, **result[0].fix.changes)
    assert result == [boxes(labels) for _, labels in pairs]


def corners(box):
    top, left, bottom, right = box
    return [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]


def write_rois(path, labels):
    rois = [roifile.ImagejRoi.frompoints(corners(box), name=str(box)) for box in boxes(labels)]
    roifile.roiwrite(path.with_suffix(".zip"), rois)


def write_geojson(path, labels):
    shapes = ({"type": "Polygon", "coordinates": [corners(box)]} for box in boxes(labels))
    features = [{"type": "Feature", "geometry": shape} for shape in shapes]
    path.with_suffix(".geojson").write_text(json.dumps({"features": features}))


@pytest.mark.parametrize("write", [write_rois, write_geojson])
def test_outlines_are_drawn_as_labels_unless_their_file_is_cut_short(write, tmp_path):
    (folder := tmp_path / "outlines").mkdir()
    pairs = [drawn(n) for n in range(2)]
    for n, (image, labels) in enumerate(pairs):
        save(tmp_path / f"images/{n}.tif", image)
        write(folder / str(n), labels)
    assert learnt(tmp_path / "images", folder) == [boxes(labels) for _, labels in pairs]
    for file in folder.iterdir():
        file.write_bytes(file.read_bytes()[:300])
    with pytest.raises(nmt.InputError, match="damaged"):
        learnt(tmp_path / "images", folder)


def test_a_roi_set_that_unpacks_to_too_much_is_refused_unread(tmp_path):
    save(tmp_path / "a.tif", drawn(0)[0])
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("1.roi", b"Iout")
        archive.infolist()[0].file_size = 2**31
    with pytest.raises(nmt.InputError, match="limit of 200 MB"):
        learnt(tmp_path / "a.tif", tmp_path / "a.zip")


def test_masks_of_single_planes_train_on_those_planes(tmp_path):
    pairs = [drawn(n, (9,)) for n in range(2)]
    for n, (image, labels) in enumerate(pairs):
        save(tmp_path / f"01/t00{n}.tif", image)
        save(tmp_path / f"SEG/man_seg_00{n}_004.tif", labels[4])
    assert learnt(tmp_path / "01", tmp_path / "SEG") == [boxes(labels[4]) for _, labels in pairs]


def test_labels_within_an_ome_zarr_are_found(tmp_path):
    def write(group, array):
        axes = [{"name": name, "type": "space"} for name in "yx"]
        group.attrs["multiscales"] = [{"axes": axes, "datasets": [{"path": "0"}]}]
        group.create_array("0", data=array)

    pairs = [drawn(n) for n in range(2)]
    for n, (image, labels) in enumerate(pairs):
        write(root := zarr.open_group(tmp_path / f"{n}.ome.zarr", mode="w"), image)
        write(root.create_group("labels").create_group("nuclei"), labels)
    assert learnt(tmp_path, tmp_path) == [boxes(labels) for _, labels in pairs]


def test_cellposes_pickle_is_named_and_never_opened(tmp_path):
    pairs = [drawn(n) for n in range(2)]
    for n, (image, labels) in enumerate(pairs):
        save(tmp_path / f"{n}.tif", image)
        np.save(tmp_path / f"{n}_seg.npy", {"masks": labels})
    with pytest.raises(nmt.InputError, match=r"Cellpose.*Save masks as PNG"):
        learnt(tmp_path, tmp_path)
    for n, (image, labels) in enumerate(pairs):
        save(tmp_path / f"{n}_masks.png", labels)
        save(tmp_path / f"{n}_flows.tif", image)
    assert learnt(tmp_path, tmp_path) == [boxes(labels) for _, labels in pairs]
