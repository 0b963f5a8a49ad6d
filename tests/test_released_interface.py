"""A program that was written against the released interface keeps working. Additions are free."""

from pathlib import Path

import pytest
import yaml
from interface import REQUIRED, describe

import napari_metal_trainer as nmt

RELEASED = yaml.safe_load(Path(__file__).with_name("released_interface.yaml").read_text())
# These were taken as **options, so the snapshot cannot show them.
PREDICT_OPTIONS = {
    "axes": "ZYX",
    "channels": (0,),
    "voxel_size_um": (2.0, 0.5, 0.5),
    "files_are_planes": False,
    "rescale": False,
    "threshold": 0.5,
    "device": "cpu",
    "layout": "native",
    "allow_cpu_fallback": False,
    "memory_limit_gb": 4,
    "freeze_timeout_s": 60,
    "threads": 1,
    "on_event": None,
    "stop": None,
}


@pytest.fixture(scope="module")
def current():
    return describe()


@pytest.mark.parametrize("name", RELEASED["calls"])
def test_a_released_call_takes_its_arguments_as_before(current, name):
    released, now = RELEASED["calls"][name], current["calls"][name]
    for argument, was in released.items():
        assert was["default"] in (REQUIRED, now[argument]["default"]), argument
        assert was["position"] in (None, now[argument]["position"]), argument
    assert [new for new in now.keys() - released if now[new]["default"] == REQUIRED] == []


def test_released_classes_keep_their_attributes_and_bases(current):
    for name, attributes in RELEASED["attributes"].items():
        assert set(attributes) <= set(current["attributes"][name]), name


@pytest.mark.parametrize("command", RELEASED["commands"])
def test_a_released_command_takes_its_flags_as_before(current, command):
    released, now = RELEASED["commands"][command], current["commands"][command]
    for flag, was in released.items():
        assert now[flag]["values"] == was["values"], flag
        assert now[flag]["required"] <= was["required"], flag
        if now[flag]["choices"]:
            assert was["choices"] and set(was["choices"]) <= set(now[flag]["choices"]), flag
    assert [new for new in now.keys() - released if now[new]["required"]] == []


def test_the_manifest_keeps_its_ids(current):
    assert set(RELEASED["manifest"]) <= set(current["manifest"])


def test_both_ways_to_predict_take_the_released_options(stardist_run, tmp_path):
    absent = tmp_path / "absent.tif"
    with pytest.raises(nmt.InputError, match=r"absent\.tif"):
        stardist_run.predict(absent, **PREDICT_OPTIONS)
    with pytest.raises(nmt.InputError, match=r"absent\.tif"):
        nmt.predict(stardist_run, absent, out=tmp_path / "out", **PREDICT_OPTIONS)
