"""Tiles, slabs and batches of candidates change no result."""

import numpy as np
import pytest
import tensorflow as tf
from networks import NETWORKS
from stardist import Rays_GoldenSpiral
from stardist.nms import non_maximum_suppression_3d_sparse

from napari_metal_trainer.core.arrays.boxes import box, round_up
from napari_metal_trainer.core.arrays.tiling import Tiling
from napari_metal_trainer.core.arrays.volumes import Volume
from napari_metal_trainer.core.jobs.predict import Task, TaskFiles
from napari_metal_trainer.core.model.layers import reach
from napari_metal_trainer.core.model.normalisation import Scaling
from napari_metal_trainer.core.run.scores import Thresholds
from napari_metal_trainer.engine.applying import segmenting, suppression
from napari_metal_trainer.engine.applying.tiles import PaddedImage, Tiler
from napari_metal_trainer.engine.backends.tensorflow.backend import TensorFlow
from napari_metal_trainer.engine.methods.stardist import duplicates
from napari_metal_trainer.engine.methods.stardist.model import Geometry


def prepared(network, shape, path, rng, area=0):
    multiple, channels = network.size_multiple, network.channels
    np.save(path, rng.normal(size=(*shape, channels)).astype(np.float32))
    halo = round_up(reach(network)[-2:], multiple[-2:])
    task = Task(
        scaling=Scaling(offset=[0] * channels, scale=[1] * channels),
        tiling=Tiling(area=area, halo=halo, multiple=multiple[-2:]),
        slab=round_up([4], multiple[:1])[0],
        shape=shape,
    )
    return PaddedImage(Volume(path), task, network), task


def random_model(network, rng):
    """With weights under which the furthest voxels still count."""
    model = TensorFlow().build(network, "native")
    for layer in model.keras.layers:
        if hasattr(layer, "kernel"):
            deviation = np.sqrt(2 / np.prod(layer.kernel.shape[:-1]))
            layer.kernel.assign(rng.normal(0, deviation, layer.kernel.shape))
    return model


@pytest.mark.parametrize("name", NETWORKS)
def test_parts_equal_the_whole(name, rng, tmp_path):
    network = NETWORKS[name][0]
    shape = (13, 9, 3 * reach(network)[-1] + 21)[-network.ndim :]
    image, task = prepared(network, shape, tmp_path / "image.npy", rng)
    assert len(task.tiling.tiles(image.shape[-2:])) > 1
    model = random_model(network, rng)
    whole = model.forward(tf.constant(image.read(*map(range, image.shape))[None]))
    for layout in ("native", "folded"):
        joined = [np.full(output.shape[1:], np.nan) for output in whole]
        laid_out = TensorFlow().build(network, layout)
        laid_out.set_weights(model.get_weights())
        for part in Tiler(laid_out).parts(image, task, lambda fraction: None):
            for target, values in zip(joined, part.outputs, strict=True):
                target[box(part.origin, values.shape[:-1])] = values
        for ours, expected in zip(joined, whole, strict=True):
            np.testing.assert_allclose(ours, expected[0], atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize("name", ["stardist3d", "stardist2d"])
def test_objects_do_not_depend_on_batches_or_blocks(name, rng, tmp_path, monkeypatch):
    network = NETWORKS[name][0]
    image, task = prepared(network, (12, 40, 40)[-network.ndim :], tmp_path / "a.npy", rng, 10**6)
    model = random_model(network, rng)
    model.keras.get_layer("dist").kernel.assign(model.keras.get_layer("dist").kernel / 20)
    model.keras.get_layer("dist").bias.assign(np.full(network.rays, 4, np.float32))
    tiler = Tiler(model)
    logits = model.forward(tf.constant(image.read(*map(range, image.shape))[None]))[0]
    thresholds = Thresholds(prob=float(tf.sigmoid(np.percentile(logits, 70))))

    def labels(number):
        files = TaskFiles(tmp_path, number)
        segmenting.Segmenter(tiler, network, thresholds).apply(image, task, files, lambda _: None)
        return np.load(files.result)

    at_once = labels(0)
    monkeypatch.setattr(suppression, "BATCH", 7)
    monkeypatch.setattr(duplicates, "CHUNK", 11)
    monkeypatch.setattr(segmenting, "DRAWN_VOXELS", 500)
    assert at_once.max() > 7
    np.testing.assert_array_equal(labels(1), at_once)


@pytest.mark.parametrize("overlap", [0.1, 0.3, 0.6])
def test_skipping_repeated_candidates_changes_no_survivor(overlap, rng):
    """Touching balls, each seen with some error from many points inside it."""
    network = NETWORKS["stardist3d"][0].replace(anisotropy=None)
    directions = Rays_GoldenSpiral(network.rays)
    offsets = rng.integers(-2, 3, (400, 3))
    points = 20 + 8 * rng.integers(0, 2, (400, 3)) + offsets
    along = offsets @ directions.vertices.T
    rays = np.sqrt(along**2 + 25 - (offsets**2).sum(axis=1, keepdims=True)) - along
    rays = (rays * rng.uniform(0.7, 1.3, (400, 1)) * rng.uniform(0.9, 1.1, rays.shape)).astype("f")
    probabilities = rng.random(400).astype(np.float32)
    expected = non_maximum_suppression_3d_sparse(
        rays, probabilities, points, directions, nms_thresh=overlap
    )
    kept = Geometry(network).suppress(points, probabilities, rays, overlap)
    np.testing.assert_array_equal(kept[1], expected[1])
