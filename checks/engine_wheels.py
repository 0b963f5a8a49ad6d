"""Resolve the engine's requirements to wheels alone, for each platform that the manual names."""

import os
import subprocess
import sys
import tomllib
from typing import Any, NamedTuple

from uv import find_uv_bin

from napari_metal_trainer.core.words import size_text
from napari_metal_trainer.supervisor.install.requirements import ENGINE_PYTHON, engine_requirements
from napari_metal_trainer.supervisor.install.setup import DOWNLOAD_BYTES

OLDEST_MACOS = "12.0"
METHODS = {"stardist": "0.9.2"}
METAL = {"tensorflow-macos": "2.15.0", "tensorflow-metal": "1.1.0"}
PLAIN = {"tensorflow": "2.15.1"}


class Target(NamedTuple):
    triple: str
    platform: str
    machine: str
    expected: dict[str, str]
    cuda: bool = False


TARGETS = {
    "macOS arm64": Target("aarch64-apple-darwin", "darwin", "arm64", METAL),
    "macOS x86-64": Target("x86_64-apple-darwin", "darwin", "x86_64", PLAIN),
    "Windows": Target("x86_64-pc-windows-msvc", "win32", "AMD64", PLAIN),
    "Linux": Target("x86_64-manylinux_2_28", "linux", "x86_64", PLAIN),
    "Linux, CUDA": Target("x86_64-manylinux_2_28", "linux", "x86_64", PLAIN, cuda=True),
}


def resolve(target: Target) -> list[dict[str, Any]]:
    markers = {"sys_platform": target.platform, "platform_machine": target.machine}
    requirements = engine_requirements(cuda=target.cuda, markers=markers)
    command = [find_uv_bin(), "pip", "compile", "-", "--format", "pylock.toml"]
    command += ["--python", sys.executable, "--python-version", ENGINE_PYTHON]
    command += ["--python-platform", target.triple, "--only-binary", ":all:"]
    resolved = subprocess.run(
        command,
        input="\n".join(map(str, requirements)),
        env=os.environ | {"MACOSX_DEPLOYMENT_TARGET": OLDEST_MACOS},
        capture_output=True,
        text=True,
    )
    if resolved.returncode:
        sys.exit(f"{target.triple}:\n{resolved.stderr}")
    return tomllib.loads(resolved.stdout)["packages"]


def problems(name: str, target: Target) -> list[str]:
    packages = resolve(target)
    versions = {package["name"]: package["version"] for package in packages}
    size = sum(min(wheel.get("size", 0) for wheel in package["wheels"]) for package in packages)
    expected = METHODS | target.expected
    chosen = ", ".join(f"{package} {versions.get(package)}" for package in expected)
    print(f"{name}: {len(packages)} wheels, {size_text(size)}; {chosen}")
    found = [f"{name}: expected {p} {v}" for p, v in expected.items() if versions.get(p) != v]
    promised = DOWNLOAD_BYTES["cuda" if target.cuda else target.platform]
    if size and not 0.7 < size / promised < 1.3:  # some indexes give no sizes
        found.append(f"{name}: users are told {size_text(promised)}; update DOWNLOAD_BYTES")
    return found


if __name__ == "__main__":
    found = [problem for name, target in TARGETS.items() for problem in problems(name, target)]
    sys.exit("\n".join(found) or 0)
