import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

from napari_metal_trainer.apply import launcher

AWKWARD = np.s_[:21, :125, :118]  # a multiple of nothing


@pytest.fixture(autouse=True)
def no_engine_is_left():
    yield
    children = psutil.Process().children(recursive=True)
    assert not [c for c in children if c.status() != "zombie" and "boot.py" in str(c.cmdline())]


@pytest.fixture(scope="session")
def wide_nuclei(nuclei):
    """Wide enough for several tiles along both axes."""
    image = np.pad(nuclei[0][:21], [(0, 0), (0, 57), (0, 43)], "wrap")
    return image + np.random.default_rng(0).integers(0, 5, image.shape, image.dtype)


@pytest.fixture(scope="session")
def noisy(noisy_stack):
    return noisy_stack[0][AWKWARD]


@pytest.fixture(scope="session")
def library(wide_nuclei, noisy, stardist_run, n2v_run, tmp_path_factory):
    """A folder of models that the libraries wrote, and of their own predictions."""
    folder = tmp_path_factory.mktemp("library")
    np.save(folder / "nuclei.npy", wide_nuclei)
    np.save(folder / "noisy.npy", noisy)
    script = Path(__file__).with_name("library.py")
    command = [sys.executable, script, folder, stardist_run.path, n2v_run.path]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return folder


@pytest.fixture
def small_tiles(monkeypatch):
    """As on a machine with next to no memory."""
    plan = launcher.plan_tiling
    monkeypatch.setattr(launcher, "plan_tiling", lambda *args: plan(*args).replace(area=0))
