"""Which Python runs the engine."""

import hashlib
import os
import shutil
import sys
import sysconfig
from functools import cache
from pathlib import Path

from napari_metal_trainer.core.errors import EngineMissingError
from napari_metal_trainer.supervisor.home import home
from napari_metal_trainer.supervisor.install.requirements import (
    ENGINE_PYTHON,
    engine_requirements,
    this_python_holds_the_stack,
)

PYTHON_VARIABLE = "NAPARI_METAL_TRAINER_PYTHON"
READY_FILE = "ready"
"""Written last. An environment without it is never used."""

_holds_the_stack = cache(this_python_holds_the_stack)


def engine_python() -> Path:
    """The interpreter that holds the pinned stack. Raises EngineMissingError if there is none."""
    if named := os.environ.get(PYTHON_VARIABLE):
        return _named_python(named)
    if with_cuda := built_python(cuda=True):
        return with_cuda
    if _holds_the_stack():
        return Path(sys.executable)
    if built := built_python(cuda=False):
        return built
    outdated = any(engines_folder().glob(f"*/{READY_FILE}"))
    state = "needs to be set up again" if outdated else "has not been set up yet"
    raise EngineMissingError(
        f"The training engine {state}. Set it up with the button in the napari dock, "
        "or run: napari-metal-trainer setup"
    )


def engine_ready() -> bool:
    try:
        engine_python()
    except EngineMissingError:
        return False
    return True


def _named_python(named: str) -> Path:
    if found := shutil.which(Path(named).expanduser()):
        # Not resolved: a virtual environment's Python is a link to one without its packages.
        return Path(found).absolute()
    raise EngineMissingError(
        f"{PYTHON_VARIABLE} is set to {named}, which is not a program. "
        "Set it to the python file of the engine's environment, or unset it."
    )


def engines_folder() -> Path:
    return home().absolute() / "engine"


def environment_prefix(*, cuda: bool) -> str:
    """How the name of an environment for today's pins begins."""
    recipe = [ENGINE_PYTHON, sysconfig.get_platform().split("-")[-1], sys.platform]
    recipe += map(str, engine_requirements(cuda=cuda))
    digest = hashlib.sha256("\n".join(recipe).encode()).hexdigest()[:8]
    return f"{'cuda' if cuda else 'env'}-{digest}-"


def python_in(environment: Path) -> Path:
    return environment / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")


def built_python(*, cuda: bool) -> Path | None:
    for ready in sorted(engines_folder().glob(f"{environment_prefix(cuda=cuda)}*/{READY_FILE}")):
        # The link dangles once the Python that it was made from is uninstalled.
        if python_in(ready.parent).exists():
            return python_in(ready.parent)
    return None
