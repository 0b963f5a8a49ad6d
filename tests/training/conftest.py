import fake_metal
import psutil
import pytest

import napari_metal_trainer as nmt
from napari_metal_trainer.core.events import ignore
from napari_metal_trainer.supervisor.install.environment import PYTHON_VARIABLE


@pytest.fixture(autouse=True)
def no_process_is_left():
    before = set(psutil.Process().children(recursive=True))
    yield
    assert set(psutil.Process().children(recursive=True)) <= before


@pytest.fixture(scope="session")
def fake_python(tmp_path_factory):
    return fake_metal.write_interpreter(tmp_path_factory.mktemp("mac") / "python")


@pytest.fixture
def metal(fake_python, monkeypatch, scratch_home):
    """Puts the engine on a stand-in Mac with the named fault."""

    def forget_trials():
        for file in scratch_home.glob("remembered/trial-*"):
            file.unlink()

    def use(fault, *, in_trial=False):
        monkeypatch.setenv(PYTHON_VARIABLE, str(fake_python))
        monkeypatch.setenv(fake_metal.VARIABLE, fault)
        if in_trial:
            forget_trials()
            cleanups.append(forget_trials)

    cleanups = []
    yield use
    for cleanup in cleanups:
        cleanup()


@pytest.fixture
def denoise(noisy_stack, tmp_path):
    """Trains the smallest 3D N2V, the quickest engine to start, in `tmp_path / "run"`."""

    def train(on_event=ignore, stop=None, out="run", prepare_only=False, **changes):
        settings = nmt.N2VSettings(
            steps=24, filters=4, depth=1, batch=2, patch=(8, 16, 16), axes="ZYX"
        )
        return nmt.train(
            settings.replace(**changes),
            noisy_stack[0][:16, :64, :64],
            out=tmp_path / out,
            on_event=on_event,
            stop=stop,
            prepare_only=prepare_only,
        )

    return train
