"""The engine's pins, read from this package's `engine` extra so that they are written once."""

import site
import sys
from collections.abc import Iterable, Iterator, Mapping
from importlib import metadata

from packaging.requirements import Requirement

from napari_metal_trainer.supervisor.machine import macos

DISTRIBUTION = "napari-metal-trainer"
ENGINE_PYTHON = "3.11"


def engine_requirements(
    *, cuda: bool = False, markers: Mapping[str, str] | None = None
) -> list[Requirement]:
    """What to install on this machine, or on the one that the environment `markers` describe."""
    target = {**_engine_markers(), **(markers or {})}
    lines = metadata.requires(DISTRIBUTION) or []
    base = set(_applicable(lines, {**target, "extra": ""}))
    wanted = [
        requirement
        for requirement in _applicable(lines, {**target, "extra": "engine"})
        if requirement not in base
    ]
    for requirement in wanted:
        requirement.marker = None
        if cuda and requirement.name == "tensorflow":
            requirement.extras.add("and-cuda")
    return sorted(wanted, key=str)


def _engine_markers() -> dict[str, str]:
    """Where the engine's Python differs from this one, which under Rosetta reports x86_64."""
    machine = {"platform_machine": "arm64"} if macos.is_apple_silicon() else {}
    return {"python_version": ENGINE_PYTHON, "python_full_version": f"{ENGINE_PYTHON}.9", **machine}


def _applicable(lines: Iterable[str], markers: dict[str, str]) -> Iterator[Requirement]:
    for requirement in map(Requirement, lines):
        if requirement.marker is None or requirement.marker.evaluate(markers):
            yield requirement


def this_python_holds_the_stack() -> bool:
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    if version != ENGINE_PYTHON or macos.is_translated():
        return False
    # The engine runs isolated, so PYTHONPATH and the user's site-packages do not count.
    return not any(unmet(engine_requirements(), site.getsitepackages()))


def unmet(requirements: Iterable[Requirement], folders: list[str]) -> Iterator[str]:
    """Dependencies count too: a later upgrade to NumPy 2 breaks TensorFlow 2.15."""
    pending, versions = list(requirements), dict[str, str | None]()
    while pending:
        wanted = pending.pop()
        if wanted.name not in versions:
            found = next(iter(metadata.distributions(name=wanted.name, path=folders)), None)
            versions[wanted.name] = found.version if found else None
            if found is None:
                yield f"{wanted.name} is missing"
            else:
                pending += _applicable(found.requires or [], {**_engine_markers(), "extra": ""})
        version = versions[wanted.name]
        if version and not wanted.specifier.contains(version, prereleases=True):
            yield f"{wanted.name} is {version}, not {wanted.specifier}"
