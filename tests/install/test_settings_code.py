from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import napari_metal_trainer as nmt
from napari_metal_trainer.api.notebook.settings_code import as_python
from napari_metal_trainer.core.settings import N2VSettings, Region, StarDistSettings


def arguments_of_train(code):
    calls = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(nmt, "train", lambda *arguments: calls.append(arguments))
        exec(code, {})
    return calls[0]


def test_only_changed_settings_are_written():
    assert as_python(N2VSettings(minutes=2), "'noisy.tif'", None) == (
        "import napari_metal_trainer as nmt\n\n"
        "settings = nmt.N2VSettings(\n    minutes=2.0,\n)\n"
        "images = 'noisy.tif'\n"
        "run = nmt.train(settings, images)\n"
    )


@pytest.mark.parametrize(
    "settings",
    [
        N2VSettings(),
        N2VSettings(variant="n2v2", struct_axis="x", channels=(1,), batch_norm=False),
        StarDistSettings(
            steps=20,
            grid=(1, 2, 2),
            voxel_size_um=tuple(np.array([2.0, 0.25, 0.25], np.float32)),
            anisotropy=tuple(np.array([2.0, 1.0, 1.0])),
            start_from=Path("Anna's runs") / "day\\1",
            regions=(Region(start=(0, 0, 0), stop=(4, 9, 9), image=1, time=0),),
        ),
    ],
)
def test_the_code_trains_with_the_same_settings(settings):
    assert arguments_of_train(as_python(settings, "[1, 2]", "'masks'")) == (
        settings,
        [1, 2],
        "masks",
    )


@given(st.text(), st.floats(0.01, 1000))
def test_any_image_name_stays_text(name, minutes):
    region = Region(start=(0, 0), stop=(8, 8), image=name)
    settings = StarDistSettings(minutes=minutes, regions=(region,))
    assert arguments_of_train(as_python(settings, "0", "1"))[0] == settings
