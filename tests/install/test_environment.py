import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from napari_metal_trainer.core.errors import EngineMissingError
from napari_metal_trainer.supervisor.home import HOME_VARIABLE
from napari_metal_trainer.supervisor.install import requirements
from napari_metal_trainer.supervisor.install.environment import PYTHON_VARIABLE, engine_python
from napari_metal_trainer.supervisor.install.requirements import engine_requirements, unmet
from napari_metal_trainer.supervisor.machine import macos

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
APPLE_SILICON = {"sys_platform": "darwin", "platform_machine": "arm64"}
LINUX = {"sys_platform": "linux", "platform_machine": "x86_64"}


def names(lines):
    return {Requirement(str(line)).name for line in lines}


def test_the_pins_are_those_of_the_engine_extra():
    mac, linux = (names(engine_requirements(markers=m)) for m in (APPLE_SILICON, LINUX))
    assert mac | linux == names(PROJECT["optional-dependencies"]["engine"])
    assert mac - linux == {"tensorflow-macos", "tensorflow-metal"}
    assert linux - mac == {"tensorflow"}
    assert "tensorflow[and-cuda]==2.15.1" in map(str, engine_requirements(cuda=True, markers=LINUX))


def test_under_rosetta_the_engine_is_for_apple_silicon(monkeypatch):
    monkeypatch.setattr(macos, "is_apple_silicon", lambda: True)
    monkeypatch.setattr(macos, "is_translated", lambda: True)
    assert not requirements.this_python_holds_the_stack()
    monkeypatch.setattr(requirements.metadata, "requires", lambda name: [
        "metal; platform_machine == 'arm64' and extra == 'engine'",
        "plain; platform_machine != 'arm64' and extra == 'engine'",
    ])  # fmt: skip
    assert names(engine_requirements()) == {"metal"}


def test_the_base_install_brings_no_engine_and_no_qt():
    base = [Requirement(line) for line in PROJECT["dependencies"]]
    assert not {r.name.lower() for r in base} & {"tensorflow", "stardist", "pyside6", "pyqt6"}


def test_a_python_that_holds_the_stack_is_its_own_engine(tmp_path, monkeypatch):
    monkeypatch.setenv(HOME_VARIABLE, str(tmp_path))
    monkeypatch.delenv(PYTHON_VARIABLE, raising=False)
    assert engine_python() == Path(sys.executable)


@pytest.mark.parametrize(
    ("numpy", "expected"),
    [("1.26.4", []), ("2.1.0", ["numpy is 2.1.0, not <2"]), (None, ["numpy is missing"])],
)
def test_a_later_upgrade_of_a_dependency_is_noticed(tmp_path, numpy, expected):
    installed = {"tensorflow": "2.15.1\nRequires-Dist: numpy<2", "numpy": numpy}
    for name, rest in installed.items():
        if rest:
            (info := tmp_path / f"{name}-0.dist-info").mkdir()
            (info / "METADATA").write_text(f"Name: {name}\nVersion: {rest}\n")
    assert list(unmet([Requirement("tensorflow==2.15.1")], [str(tmp_path)])) == expected


def test_the_variable_names_another_python(no_engine, monkeypatch):
    monkeypatch.setenv(PYTHON_VARIABLE, sys.executable)
    assert engine_python() == Path(sys.executable)

    monkeypatch.setenv(PYTHON_VARIABLE, sys.prefix)
    with pytest.raises(EngineMissingError, match=f"{PYTHON_VARIABLE}.*not a program"):
        engine_python()
