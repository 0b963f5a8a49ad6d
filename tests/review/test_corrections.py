import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from run_copies import held_out_block

import napari_metal_trainer as nmt
from napari_metal_trainer.api.correct import Proposal
from napari_metal_trainer.core.arrays.matching import Overlaps
from napari_metal_trainer.core.events import ignore
from napari_metal_trainer.core.run.folder import RunFolder
from napari_metal_trainer.data.geometry import Box
from napari_metal_trainer.labelling.corrections import additions, finished_regions
from napari_metal_trainer.labelling.labelled_image import open_labelled

IMAGES = arrays(np.int32, (6, 7), elements=st.integers(0, 4))
REGION = nmt.Region(start=(0, 0, 0), stop=(8, 20, 20), time=1)


@given(IMAGES, IMAGES, arrays(bool, (6, 7)), st.slices(6), st.slices(7))
def test_only_empty_voxels_change_and_each_nucleus_gets_one_new_id(labels, predicted, erased, y, x):
    added = additions(labels, predicted, (y, x), 5, erased)
    assert not added[(labels != 0) | erased | (predicted == 0)].any()
    assert set(added[added > 0]) == set(added[y, x][added[y, x] > 0]) <= set(range(5, 9))
    pairs = set(zip(added[added > 0], predicted[added > 0], strict=True))
    assert len(pairs) == len(dict(pairs)) == len({old for _, old in pairs})


def test_a_labelled_nucleus_gets_no_rim_but_its_neighbour_is_copied_whole():
    labels = np.array([[0, 7, 7, 7, 7, 0, 0, 0, 0, 0, 0, 0]])
    predicted = np.array([[1, 1, 1, 1, 2, 2, 2, 2, 2, 2, 3, 3]])
    added = additions(labels, predicted, np.s_[:, :7], 8)
    assert added.tolist() == [[0, 0, 0, 0, 0, 8, 8, 8, 8, 8, 0, 0]]


def test_the_model_labels_a_box_and_warns_of_held_out_data(run, nuclei, tmp_path):
    image, truth = nuclei
    block = held_out_block(run)
    box = Box.whole(block.shape).moved(block.origin) & Box((0, 0, 0), (16, 128, 128))
    inside = np.unique(truth[box.slices])[1:]
    labels = np.where(np.isin(truth, inside[::2]), truth, 0)
    given, region = labels.copy(), nmt.Region(start=box.start, stop=box.stop)
    tifffile.imwrite(file := tmp_path / "labels.tif", labels)
    with pytest.warns(UserWarning, match="flatter"):
        corrected = run.correct(nmt.Source(image, name="renamed"), file, region, on_event=ignore)
    assert (tifffile.imread(file) == given).all() and (
        corrected[labels > 0] == labels[labels > 0]
    ).all()
    new = np.where(labels > 0, 0, corrected)
    assert new[new > 0].min() > labels.max()
    assert set(np.unique(new)) == set(np.unique(new[box.slices]))
    assert np.isin(inside[1::2], Overlaps(truth, new).match().found).mean() > 0.6


def proposal_for(run, labels):
    image = nmt.Source(np.zeros((2, 10, 30, 40)), "TZYX")
    dataset = RunFolder(run.path).read_dataset()
    target = open_labelled(image, labels, REGION, run.record.settings, dataset)
    window, predictions = Box((2, 6, 8), (6, 12, 16)), np.zeros((4, 6, 8), np.int32)
    predictions[1, 2, 3], predictions[2, 4, 5] = 1, 2
    return Proposal(target, window, window, predictions, 255, [], None)


def test_edits_land_at_the_time_point_and_offset_of_the_labels(run):
    labels = np.zeros((2, 8, 20, 30), np.uint16)
    proposal = proposal_for(run, nmt.Source(labels, "TZYX", offset=(1, 2, 3)))
    edit = proposal.edit()
    assert np.transpose(edit.indices).tolist() == [[1, 2, 6, 8], [1, 3, 8, 10]]
    assert edit.ids.tolist() == [256, 257] and not edit.in_held_out
    erased = np.transpose([[1, 2, 6, 8], [0, 3, 8, 10]])  # the second is at another time point
    assert np.transpose(proposal.edit(tuple(erased)).indices).tolist() == [[1, 3, 8, 10]]


def test_a_box_at_a_new_time_point_keeps_the_labelled_ones(run):
    dataset = RunFolder(run.path).read_dataset()
    (info,) = dataset.samples
    dataset = dataset.replace(samples=[info.replace(time=0)])
    whole = nmt.Region(start=(0, 0, 0), stop=info.shape, time=0)
    assert finished_regions([], dataset, 0, "a", [REGION]) == [whole, REGION]
    assert finished_regions([], dataset, 0, "a", [REGION.replace(time=0)]) == []
    assert finished_regions([whole, whole.replace(image=1)], dataset, 0, "a", []) == [whole]


def test_ids_never_wrap_around(run):
    with pytest.raises(nmt.InputError, match="uint8"):
        proposal_for(run, np.zeros((2, 10, 30, 40), np.uint8)).edit()


def test_what_cannot_be_corrected_is_refused_before_the_engine_starts(run, denoiser, nuclei):
    image, labels = nuclei
    region = REGION.replace(time=None)
    for model, arguments, problem in (
        (denoiser, (image, labels, region), "Only StarDist"),
        (run, (image, labels[:, :50], region), "do not fit"),
        (run, (image[0], labels[0], region), "dimensions and channels"),
        (run, (image, labels, REGION), "time point"),
        (run, (image, labels, nmt.Region(start=(0, 200, 0), stop=(5, 300, 5))), "outside"),
    ):
        with pytest.raises(nmt.InputError, match=problem):
            model.correct(*arguments, on_event=ignore)
