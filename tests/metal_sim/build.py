"""Builds a Python whose TensorFlow has the simulated GPU, and prints its path.

It is an environment that holds `tensorflow-cpu` and the plugin, and takes every other package
from this one. The `tensorflow` wheel will not do: it brings CUDA's kernels for "GPU".
"""

import hashlib
import os
import platform
import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock
from uv import find_uv_bin

SOURCES = Path(__file__).parent
ENVIRONMENT = SOURCES.parents[1] / "build" / "metal-sim"
PYTHON = ENVIRONMENT / "bin" / "python"
PACKAGES = ENVIRONMENT / "lib" / f"python{sysconfig.get_python_version()}" / "site-packages"
PLUGIN = PACKAGES / "tensorflow-plugins" / "libmetal_sim.so"
COMPILER = os.environ.get("CXX", "g++")
FLAGS = "-std=c++17 -O1 -DNDEBUG -Wall -shared -fPIC -DEIGEN_MAX_ALIGN_BYTES=64"


def suits_this_system() -> bool:
    return sys.platform == "linux" and platform.machine() == "x86_64"


def has_compiler() -> bool:
    return shutil.which(COMPILER) is not None


def build() -> Path:
    """Does nothing while the sources and TensorFlow are those of the last build."""
    ENVIRONMENT.parent.mkdir(exist_ok=True)
    sources = [SOURCES / name for name in ("build.py", "kernels.txt", "common.h")]
    sources += sorted(SOURCES.glob("*.cc"))
    facts = [sys.prefix, version("tensorflow"), *(file.read_text() for file in sources)]
    stamp = ENVIRONMENT / hashlib.sha256(repr(facts).encode()).hexdigest()
    with FileLock(ENVIRONMENT.with_suffix(".lock")):
        if not stamp.exists():
            _install()
            _compile()
            stamp.touch()
    return PYTHON


def _install() -> None:
    venv.create(ENVIRONMENT, clear=True, symlinks=True)
    wheel = f"tensorflow-cpu=={version('tensorflow')}"
    command = [find_uv_bin(), "pip", "install", "--quiet", "--no-deps", "--python", PYTHON, wheel]
    subprocess.run(command, check=True)
    (PACKAGES / "like_a_mac.pth").write_text(
        f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})\n"
        "import os; os.environ['TF_ENABLE_ONEDNN_OPTS'] = '0'\n"
    )


def _compile() -> None:
    tensorflow = PACKAGES / "tensorflow"
    (ENVIRONMENT / "kernels.inc").write_text(f'R"({(SOURCES / "kernels.txt").read_text()})"')
    PLUGIN.parent.mkdir()
    command = [COMPILER, *FLAGS.split(), "-isystem", tensorflow / "include", "-I", ENVIRONMENT]
    command += [*SOURCES.glob("*.cc"), "-o", PLUGIN]
    # No run path: the libraries are those that TensorFlow has loaded already.
    command += ["-L", tensorflow, "-l:libtensorflow_framework.so.2", "-l:libtensorflow_cc.so.2"]
    subprocess.run(command, check=True)


if __name__ == "__main__":
    print(build())
