"""Anybody's model folders."""

import json
import shutil

import h5py
import numpy as np
import pytest

import napari_metal_trainer as nmt
from napari_metal_trainer.api.predict import predict_image
from napari_metal_trainer.core.events import ignore
from napari_metal_trainer.core.run.folder import RunFolder
from napari_metal_trainer.results.models.folder import open_model


@pytest.fixture
def copy(library, tmp_path):
    def make(name, *dropped, **changes):
        folder = shutil.copytree(library / name, tmp_path / name)
        config = json.loads((folder / "config.json").read_text()) | changes
        kept = {key: value for key, value in config.items() if key not in dropped}
        (folder / "config.json").write_text(json.dumps(kept))
        return folder

    return make


def test_a_run_opens_as_it_was_planned(stardist_run, n2v_run):
    for run in (stardist_run, n2v_run):
        model = open_model(run.path)
        assert model == open_model(run.model_path)
        assert model.network == run.record.plan.network
        assert model.normalisation == model.card.normalisation
        assert model.thresholds == run.scores.thresholds


@pytest.mark.parametrize(
    ("name", "facts"),
    [
        ("stardist2d", {"ndim": 2, "rays": 16, "grid": (2, 2)}),
        ("unet", {"backbone": "unet", "anisotropy": (2, 1, 1), "features": 128}),
        ("resnet", {"backbone": "resnet", "depth": 4, "batch_norm": True}),
        ("n2v2d", {"ndim": 2, "kernel": 5, "batch_norm": True}),
        ("n2v2", {"blur_pool": True, "skip_top": True}),
        ("n2v3d", {"ndim": 3, "channels": 2}),
    ],
)
def test_the_libraries_folders_open(library, name, facts):
    model = open_model(library / name)
    assert model.card is None
    assert facts.items() <= dict(model.network).items()


def test_what_does_not_change_the_network_is_accepted(copy, library):
    folder = copy("unet", unet_expansion=2, unet_dropout=0.2, train_checkpoint="../elsewhere.h5")
    (folder / "config.json").write_text((folder / "config.json").read_text(), "utf-8-sig")
    (folder / "._weights_best.h5").write_bytes(b"left by macOS")
    (folder / "weights_best copy.h5").write_bytes(b"a newer backup")
    model = open_model(folder)
    assert model.network == open_model(library / "unet").network
    assert model.weights == folder / "weights_best.h5"
    assert (model.thresholds.prob, model.thresholds.nms) == (0.5, 0.4)


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("unet", {"rays_json": {"name": "print", "kwargs": {}}}, "not StarDist's usual"),
        ("unet", {"unet_activation": "elu"}, "unet_activation is 'elu'"),
        ("unet", {"unet_expansion": 3}, "unet_expansion"),
        ("unet", {"unet_n_filter_base": 8}, "does not fit"),
        ("unet", {"unet_batch_norm": True}, "does not fit"),
        ("unet", {"unet_n_depth": 10**6}, "depth"),
        ("unet", {"grid": [2, 2]}, "3 values each"),
        ("unet", {"rays_json": "text"}, "damaged"),
        ("n2v2d", {"stds": ["0"]}, "cannot be used"),
        ("n2v2d", {"means": ["1", "2"]}, "one value per channel"),
        ("n2v_per_channel", {}, "one network per channel"),
    ],
)
def test_an_unusable_configuration_is_explained(copy, name, changes, message):
    with pytest.raises(nmt.InputError, match=message):
        open_model(copy(name, **changes))


def test_an_old_configuration_gives_its_one_mean(copy):
    model = open_model(copy("n2v2d", "means", "stds", mean="1", std="2"))
    assert (model.normalisation.offset, model.normalisation.scale) == ((1,), (2,))


def test_the_older_unet_denoises_as_in_its_library(library, noisy):
    denoised = predict_image(library / "old_n2v", noisy[0], on_event=ignore)
    np.testing.assert_allclose(denoised, np.load(library / "old_n2v.npy"), atol=0.05)


def test_a_model_with_classes_segments_and_says_that_they_are_unused(library, wide_nuclei):
    events = []
    labels = predict_image(library / "classes", wide_nuclei[10], on_event=events.append)
    theirs = np.load(library / "classes.npy")
    assert theirs.max() > 5 and ((labels > 0) == (theirs > 0)).mean() > 0.98
    assert any("classes" in event.message for event in events if event.event == "notice")


def test_missing_and_damaged_weights_are_errors(copy):
    weights = copy("unet") / "weights_best.h5"
    with h5py.File(weights, "r+") as file:
        file["prob/prob/bias:0"][0] = np.nan
    with pytest.raises(nmt.InputError, match="not numbers"):
        open_model(weights.parent)
    weights.write_bytes(weights.read_bytes()[:5000])
    with pytest.raises(nmt.InputError, match="damaged or incomplete"):
        open_model(weights.parent)
    weights.unlink()
    with pytest.raises(nmt.InputError, match="has no weights"):
        open_model(weights.parent)


def test_other_paths_say_what_to_choose(library, tmp_path):
    (tmp_path / "model.zip").touch()
    (tmp_path / "config.json").write_text('{"unet_n_depth": 2}')
    for path, message in [
        (library, "a folder inside it"),
        (tmp_path / "absent", "does not exist"),
        (tmp_path / "model.zip", "Unpack"),
        (tmp_path, "neither a StarDist nor"),
    ]:
        with pytest.raises(nmt.InputError, match=message):
            open_model(path)


def weights_of(path):
    with h5py.File(path) as file:
        layers = [file[name] for name in file.attrs["layer_names"]]
        arrays = [layer[name][()] for layer in layers for name in layer.attrs["weight_names"]]
    return np.concatenate([array.ravel() for array in arrays if array.ndim > 1])


@pytest.mark.parametrize("name", ["n2v2d", "resnet"])
def test_fine_tuning_starts_from_the_foreign_weights(library, name, noisy, nuclei, tmp_path):
    common = {"steps": 2, "learning_rate": 1e-6, "device": "cpu", "start_from": library / name}
    settings, data = nmt.N2VSettings(**common), [noisy[0]]
    if name == "resnet":
        settings, data = nmt.StarDistSettings(**common), [part[:, :64] for part in nuclei]
    run = nmt.train(settings, *data, out=tmp_path / "run", on_event=ignore)
    start, tuned = open_model(library / name), open_model(run.path)
    assert tuned.network == start.network
    assert RunFolder(run.path).read_dataset().normalisation == start.normalisation
    np.testing.assert_allclose(weights_of(tuned.weights), weights_of(start.weights), atol=1e-4)
