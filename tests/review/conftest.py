import pytest
from run_copies import copy_of

from napari_metal_trainer.supervisor.home import HOME_VARIABLE


@pytest.fixture(autouse=True)
def own_history(stardist_run, n2v_run, tmp_path_factory, monkeypatch):
    """Runs that other tests have trained must not turn up as the previous run."""
    monkeypatch.setenv(HOME_VARIABLE, str(tmp_path_factory.mktemp("home")))


@pytest.fixture
def run(stardist_run, tmp_path):
    return copy_of(stardist_run, tmp_path / "nuclei run")


@pytest.fixture
def denoiser(n2v_run, tmp_path):
    return copy_of(n2v_run, tmp_path / "denoiser")
