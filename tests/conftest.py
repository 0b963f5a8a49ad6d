"""Shared fixtures. An engine start costs seconds, so runs are shared: never change them."""

import os
from pathlib import Path

import pytest
from hypothesis import settings

import napari_metal_trainer as nmt
from napari_metal_trainer.core.events import ignore
from napari_metal_trainer.data.simulated import (
    VOXEL_SIZE_UM,
    simulated_noisy_stack,
    simulated_nuclei,
)
from napari_metal_trainer.supervisor.home import HOME_VARIABLE

os.environ.setdefault(
    "TF_ENABLE_ONEDNN_OPTS", "1"
)  # where tests run TensorFlow, as the engine does
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def scratch_home(tmp_path_factory):
    os.environ[HOME_VARIABLE] = str(home := tmp_path_factory.mktemp("home"))
    return home


@pytest.fixture(scope="session")
def shared_data():
    path = Path(__file__).parents[2] / "shared" / "data"
    if not path.is_dir():
        pytest.skip("the real data in ../shared/data is absent")
    return path


@pytest.fixture(scope="session")
def nuclei():
    return simulated_nuclei()


@pytest.fixture(scope="session")
def noisy_stack():
    """Noisy and clean."""
    return simulated_noisy_stack()


@pytest.fixture(scope="session")
def stardist_run(nuclei, tmp_path_factory):
    """A tiny StarDist3D that finds most of the simulated nuclei."""
    image, labels = nuclei
    source = nmt.Source(image, axes="ZYX", name="nuclei", voxel_size_um=VOXEL_SIZE_UM)
    settings = nmt.StarDistSettings(steps=200, filters=8, rays=32, learning_rate=5e-3, device="cpu")
    out = tmp_path_factory.mktemp("runs") / "stardist"
    return nmt.train(settings, source, labels, out=out, on_event=ignore)


@pytest.fixture(scope="session")
def n2v_run(noisy_stack, tmp_path_factory):
    """A tiny 3D N2V that denoises the simulated stack."""
    source = nmt.Source(noisy_stack[0], axes="ZYX", name="noisy", voxel_size_um=VOXEL_SIZE_UM)
    settings = nmt.N2VSettings(steps=200, filters=8, learning_rate=3e-3, device="cpu")
    out = tmp_path_factory.mktemp("runs") / "n2v"
    return nmt.train(settings, source, out=out, on_event=ignore)
