"""Install the plugin into a fresh napari outside the checkout, and use it there.

`wheel` builds the working tree and uses Python 3.13 with PySide6, as napari's app does.
`git` installs the last commit from a git URL, on Python 3.12 with PyQt6.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from packaging.version import Version
from uv import find_uv_bin

from napari_metal_trainer.supervisor.home import HOME_VARIABLE
from napari_metal_trainer.supervisor.install.environment import PYTHON_VARIABLE, python_in

ROOT = Path(__file__).resolve().parents[1]
CASES = {"wheel": ("3.13", "pyside6"), "git": ("3.12", "pyqt6")}


def uv(*arguments: str | Path, **variables: str) -> str:
    command = [find_uv_bin(), *map(str, arguments)]
    return subprocess.check_output(command, env=os.environ | variables, text=True)


def fresh_napari(version: str, qt: str) -> Path:
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    search = [*map(str, pyenv.glob(f"versions/{version}*/bin")), *os.get_exec_path()]
    uv("venv", "-q", "--no-project", "--python", version, "host", PATH=os.pathsep.join(search))
    python = python_in(Path("host").absolute())
    uv("pip", "install", "-q", "--python", python, f"napari[{qt}]", "numpy>=2")
    return python


def installed(python: Path) -> dict[str, Version]:
    packages = json.loads(uv("pip", "list", "-q", "--python", python, "--format", "json"))
    return {package["name"]: Version(package["version"]) for package in packages}


def plugin_source(case: str) -> str:
    if case == "git":
        return f"git+{ROOT.as_uri()}"
    uv("build", "-q", "--python", sys.executable, "--out-dir", "dist", ROOT)
    return str(next(Path("dist").glob("*.whl")))


def install_plugin(python: Path, source: str) -> None:
    before = installed(python)
    uv("pip", "install", "-q", "--python", python, source)
    after = installed(python)
    if lower := [f"{p} {v} to {after[p]}" for p, v in before.items() if after[p] < v]:
        sys.exit(f"The plugin downgraded {', '.join(lower)}.")
    uv("pip", "check", "-q", "--python", python)
    print(f"Added {len(after) - len(before)} packages and downgraded none.", flush=True)


def use_plugin(python: Path) -> int:
    script = shutil.copy(Path(__file__).with_name("first_use.py"), ".")
    headless = sys.platform == "linux" and not os.environ.get("DISPLAY")
    variables = os.environ | {
        HOME_VARIABLE: str(Path("user data").absolute()),
        "NAPARI_CONFIG": str(Path("napari.yaml").absolute()),
    }
    for name in (PYTHON_VARIABLE, "PYTHONPATH", "QT_API"):
        variables.pop(name, None)
    command = [*(["xvfb-run", "-a"] if headless else []), str(python), "-u", script]
    return subprocess.run(command, env=variables).returncode


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=CASES)
    case = parser.parse_args().case
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        try:
            python = fresh_napari(*CASES[case])
            install_plugin(python, plugin_source(case))
            return use_plugin(python)
        finally:
            os.chdir(ROOT)


if __name__ == "__main__":
    sys.exit(main())
