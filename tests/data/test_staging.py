import threading
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from napari_metal_trainer.core.arrays.boxes import slices
from napari_metal_trainer.core.errors import CancelledError, InputError
from napari_metal_trainer.core.run.dataset import UNLABELLED, Dataset
from napari_metal_trainer.core.settings import N2VSettings, Region, StarDistSettings
from napari_metal_trainer.data import intensities
from napari_metal_trainer.data.io.sources import Source
from napari_metal_trainer.data.simulation.samples import simulated_noisy_stack, simulated_nuclei
from napari_metal_trainer.data.survey import labelled, unlabelled
from napari_metal_trainer.data.survey.staging import stage
from napari_metal_trainer.data.survey.survey import survey

STARDIST, N2V = StarDistSettings(), N2VSettings()
SEEDED = settings(derandomize=True, deadline=None, max_examples=30, database=None)
IMAGE, LABELS = simulated_nuclei(1, (16, 72, 80))
DTYPES = st.sampled_from(["u1", "<u2", ">u2", ">i2", "<i4", ">u4", "<i8", "<u8", ">f4", "<f8"])


def coverage(dataset, role, sample=0):
    covered = np.zeros(dataset.samples[sample].shape, int)
    for block in dataset.blocks:
        if (block.role, block.sample) == (role, sample):
            covered[slices(block.origin, block.shape)] += 1
    return covered


def assert_objects_are_whole(dataset, blocks, truth):
    for block, (_, labels) in zip(dataset.blocks, blocks, strict=True):
        original = truth[slices(block.origin, block.shape)]
        ids, first = np.unique(labels, return_index=True)
        assert ids[ids > 0].tolist() == list(range(1, labels.max() + 1))
        assert (np.diff(first[ids > 0]) > 0).all()
        assert not original[labels == 0].any()
        for number in ids[ids > 0]:
            (source,) = np.unique(original[labels == number])
            assert (labels == number).sum() == (truth == source).sum()
            assert ndimage.label(labels == number, np.ones((3, 3, 3)))[1] == 1


@SEEDED
@given(st.permutations("CZYX"), DTYPES, DTYPES, st.permutations(range(1, 25)), st.booleans())
def test_axis_order_dtype_and_ids_do_not_matter(
    cubes, staged, order, image_type, label_type, ids, huge
):
    image, labels = np.stack([cubes(0)[0], cubes(1)[0]]), cubes()[1]
    expected, expected_blocks = staged(STARDIST, Source(image, "CZYX"), labels)
    factor = 2**17 if huge and np.dtype(label_type).itemsize >= 4 else 1
    renumbered = (factor * np.array([0, *ids]))[labels].astype(label_type)
    dataset, blocks = staged(
        STARDIST.replace(axes="".join(order)),
        image.astype(image_type).transpose(["CZYX".index(axis) for axis in order]),
        renumbered.transpose(["ZYX".index(axis) for axis in order if axis != "C"]),
    )
    assert dataset == expected
    np.testing.assert_equal(blocks, expected_blocks)


def test_one_stack_is_split_without_overlap_or_cut_objects(staged):
    dataset, blocks = staged(STARDIST, IMAGE, LABELS)
    assert (coverage(dataset, "training") + coverage(dataset, "held_out") == 1).all()
    assert_objects_are_whole(dataset, blocks, LABELS)
    facts = dataset.facts
    assert facts.training_objects > 2 * facts.held_out_objects > 0
    assert facts.training_objects + facts.held_out_objects >= 0.85 * LABELS.max()
    assert facts.staged_bytes == sum(image.nbytes + labels.nbytes for image, labels in blocks)
    for block, (image, labels) in zip(dataset.blocks, blocks, strict=True):
        assert (image.dtype, labels.dtype) == (np.float32, np.int32)
        original = IMAGE[slices(block.origin, block.shape)]
        np.testing.assert_allclose(block.scaling.undo(image)[..., 0], original, atol=0.01)


REGIONS = st.builds(
    lambda y, x, height, width: Region(start=(0, y, x), stop=(16, y + height, x + width)),
    *[st.integers(-5, 30)] * 2,
    *[st.integers(45, 60)] * 2,
)


@SEEDED
@given(st.lists(REGIONS, min_size=1, max_size=3))
def test_nothing_outside_the_boxes_counts(staged, regions):
    inside = np.zeros(LABELS.shape, bool)
    for region in regions:
        inside[tuple(map(slice, np.maximum(region.start, 0), region.stop))] = True
    boxed = STARDIST.replace(regions=regions)
    dataset, blocks = staged(boxed, IMAGE, np.where(inside, LABELS, 0))
    assert_objects_are_whole(dataset, blocks, LABELS)
    covered = coverage(dataset, "training") + coverage(dataset, "held_out")
    assert covered.max() == covered[inside].min() == 1
    for block, (_, labels) in zip(dataset.blocks, blocks, strict=True):
        assert (labels[~inside[slices(block.origin, block.shape)]] == UNLABELLED).all()
    np.testing.assert_equal(staged(boxed, IMAGE, np.where(inside, LABELS, 0.5))[1], blocks)


def test_objects_at_the_border_or_beside_unlabelled_voxels_stay(cubes, staged):
    image, labels = (array[2:, 6:] for array in cubes())
    labels[:, :, 12:16] = UNLABELLED
    dataset, blocks = staged(STARDIST, image, labels)
    assert dataset.facts.training_objects + dataset.facts.held_out_objects == 24
    assert sum((block == UNLABELLED).sum() for _, block in blocks) == (labels == UNLABELLED).sum()


def test_boxes_that_meet_do_not_cut_what_lies_across_them(cubes):
    halves = [Region(start=(0, 0, x), stop=(12, 48, x + 24)) for x in (0, 24)]
    facts = survey(STARDIST.replace(regions=halves), *cubes()).facts
    assert facts.training_objects + facts.held_out_objects == 18


def test_labels_for_a_crop_are_placed_by_their_offset(staged):
    crop = Source(LABELS[:, 10:60, 20:], offset=(0, 10, 20))
    boxed = STARDIST.replace(regions=[Region(start=(0, 10, 20), stop=(16, 60, 80))])
    np.testing.assert_equal(staged(STARDIST, IMAGE, crop), staged(boxed, IMAGE, LABELS))


def test_files_are_held_out_whole_and_by_seed(cubes, staged):
    image, labels = (np.stack([array] * 2) for array in cubes())
    held = set()
    for seed in range(4):
        dataset, _ = staged(STARDIST.replace(axes="TZYX", seed=seed), [image] * 7, [labels] * 7)
        (source,) = {dataset.samples[block.sample].source for block in dataset.held_out}
        assert len(dataset.held_out) == 2
        held.add(source)
    assert len(held) > 1


@pytest.mark.parametrize(("files", "share"), [(2, 0.1), (4, 0.05), (7, 1 / 7)])
def test_a_denoiser_gives_up_a_whole_file_only_where_there_are_many(files, share, staged):
    images = list(np.random.default_rng(0).normal(size=(files, 60, 80)).astype(np.float32))
    dataset, _ = staged(N2VSettings(), images)
    held_out = sum(np.prod(block.shape) for block in dataset.held_out)
    assert held_out / np.size(images) == pytest.approx(share, rel=0.1)


def test_a_region_picks_its_image_and_time_point(cubes, staged):
    image, labels = (np.stack([array] * 3) for array in cubes())
    region = Region(start=(0, 0, 0), stop=(12, 48, 64), image="movie", time=1)
    dataset, _ = staged(STARDIST.replace(regions=[region]), Source(image, "TZYX", "movie"), labels)
    assert {dataset.samples[block.sample].time for block in dataset.blocks} == {1}


@pytest.mark.parametrize("name", ["Image 1", "renamed"])
def test_retraining_keeps_the_held_out_voxels(name, staged):
    small = STARDIST.replace(regions=[Region(start=(0, 0, 0), stop=(16, 50, 60))])
    first, _ = staged(small, IMAGE, LABELS)
    second, blocks = staged(
        STARDIST.replace(seed=5), Source(IMAGE, name=name), LABELS, previous=first
    )
    np.testing.assert_array_equal(coverage(second, "held_out"), coverage(first, "held_out"))
    assert not (coverage(second, "training") & coverage(first, "held_out")).any()
    assert second.facts.training_objects > first.facts.training_objects
    assert_objects_are_whole(second, blocks, LABELS)


def test_retraining_finds_held_out_images_in_a_new_order(cubes, staged):
    image, labels = cubes()
    first, _ = staged(STARDIST, [Source(image, name=n) for n in "abc"], [labels] * 3)
    second, _ = staged(
        STARDIST, [Source(image, name=n) for n in "edcba"], [labels] * 5, previous=first
    )
    names = [[d.samples[block.sample].name for block in d.held_out] for d in (first, second)]
    assert names[0] == names[1]


def test_noise2void_is_standardised_by_the_training_data(staged):
    noisy, _ = simulated_noisy_stack(0, (8, 64, 64))
    dataset, blocks = staged(N2V.replace(as_planes=True), np.stack([noisy, 3 * noisy + 5], -1))
    assert (dataset.facts.ndim, len(dataset.training), len(dataset.held_out)) == (2, 7, 1)
    training = np.stack([image for image, _ in blocks[:7]]).astype(float)
    np.testing.assert_allclose(training.mean((0, 1, 2)), 0, atol=1e-4)
    np.testing.assert_allclose(training.std((0, 1, 2)), 1, atol=1e-4)


class Endless:
    """A terabyte that repeats a small array, and counts the voxels that are read."""

    shape = (4096, 16384, 16384)

    def __init__(self, pattern):
        self.pattern, self.dtype, self.read = pattern, pattern.dtype, 0

    def __getitem__(self, key):
        index = [
            np.arange(s.start, s.stop) % n for s, n in zip(key, self.pattern.shape, strict=True)
        ]
        self.read += np.prod([len(i) for i in index])
        return self.pattern[np.ix_(*index)]


def test_only_boxes_are_read_from_a_huge_stack(cubes, staged, monkeypatch):
    monkeypatch.setattr(intensities, "EXACT_VOXELS", 2**14)
    image, labels = map(Endless, cubes())
    region = Region(start=(1200, 4800, 6400), stop=(1212, 4848, 6464))
    dataset, _ = staged(STARDIST.replace(regions=[region]), image, labels)
    assert dataset.facts.training_objects + dataset.facts.held_out_objects == 24
    assert labels.read == 12 * 48 * 64
    assert image.read <= 2 * labels.read + 2**14


# The endless pattern repeats its ids, as a mask of classes does.
@pytest.mark.parametrize("method", [STARDIST.replace(mask_meaning="objects"), N2V])
def test_a_huge_stack_is_sampled(method, cubes, staged, monkeypatch):
    monkeypatch.setattr(intensities, "EXACT_VOXELS", 2**14)
    for module in (labelled, unlabelled):
        monkeypatch.setattr(module, "BLOCK_VOXELS", 2**15)
        monkeypatch.setattr(module, "STAGED_VALUES", 2**18)
    image, labels = map(Endless, cubes())
    first, _ = staged(method, image, labels)
    assert image.read < 4 * 2**18
    assert max(np.prod(block.shape) for block in first.blocks) <= 2**15
    second, _ = staged(method.replace(seed=1), image, labels, previous=first)
    assert {b.origin for b in second.held_out} == {b.origin for b in first.held_out}


def test_staging_uses_the_labels_that_were_checked(cubes, tmp_path):
    image, labels = cubes()
    result = survey(STARDIST, image, labels)
    labels[:] = 0
    dataset = stage(result, tmp_path)
    assert Dataset.load(tmp_path / "dataset.json") == dataset
    assert np.load(tmp_path / dataset.training[0].labels).max() == result.facts.training_objects


def test_stop_cancels(cubes, tmp_path):
    images, labels = ([array] * 3 for array in cubes())
    stop = threading.Event()
    with pytest.raises(CancelledError):
        survey(STARDIST, images, labels, stop=stop, on_event=lambda event: stop.set())
    with pytest.raises(CancelledError):
        stage(survey(STARDIST, images, labels), tmp_path, stop=stop)
    assert not (tmp_path / "dataset.json").exists()


@pytest.mark.parametrize(("name", "ndim"), [("embryos", 3), ("organoids", 3), ("nuclei2d", 2)])
def test_real_training_sets_pass(name, ndim, shared_data):
    result = survey(
        STARDIST, shared_data / name / "train/images", shared_data / name / "train/masks"
    )
    assert result.facts.ndim == ndim
    assert 0.08 < result.facts.held_out_objects / result.facts.training_objects < 0.3


def test_simulations_are_seeded_and_their_noise_is_unbiased():
    np.testing.assert_equal(simulated_nuclei(1, (16, 72, 80)), (IMAGE, LABELS))
    assert (simulated_nuclei(2, (16, 72, 80))[1] != LABELS).any()
    assert IMAGE[LABELS > 0].mean() > 2 * IMAGE[LABELS == 0].mean()
    noisy, clean = simulated_noisy_stack(0, (8, 64, 64))
    assert abs((noisy - clean).mean()) < 0.05 * (noisy - clean).std()


def test_a_full_disk_is_noticed_before_writing(cubes, staged, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda folder: SimpleNamespace(free=1000))
    with pytest.raises(InputError, match="Make room"):
        staged(STARDIST, *cubes())
