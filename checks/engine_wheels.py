"""Shows from the wheels themselves that each engine would load on macOS and Windows.

    python checks/engine_wheels.py [--update]

Each platform's engine is unpacked at the versions of its lock file, which `--update` renews.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import native_libraries
from uv import find_uv_bin

from napari_metal_trainer.core.settings import BackendName
from napari_metal_trainer.supervisor.install.requirements import (
    ENGINE_PYTHONS,
    engine_requirements,
    lock_file,
)
from napari_metal_trainer.supervisor.install.setup import DOWNLOAD_BYTES, UNPACKED_PER_DOWNLOADED


class Target(NamedTuple):
    backend: BackendName
    triple: str
    platform: str
    machine: str
    oldest_macos: str = "12.0"


APPLE_SILICON = Target("tensorflow", "aarch64-apple-darwin", "darwin", "arm64")
TARGETS = [
    APPLE_SILICON,
    Target("tensorflow", "x86_64-apple-darwin", "darwin", "x86_64"),
    Target("tensorflow", "x86_64-pc-windows-msvc", "win32", "AMD64"),
    Target("tensorflow", "x86_64-manylinux_2_28", "linux", "x86_64"),
    Target("pytorch", "aarch64-apple-darwin", "darwin", "arm64", "14.0"),
    Target("pytorch", "x86_64-pc-windows-msvc", "win32", "AMD64"),
    Target("pytorch", "x86_64-manylinux_2_28", "linux", "x86_64"),
]
KNOWN_NOT_TO_LOAD = "stardist==0.8.5"
"""Its arm64 wheel uses OpenMP and brings no runtime. The check must notice."""


def uv(target: Target, *arguments: object, given: str | None = None) -> str:
    command = [find_uv_bin(), "pip", *map(str, arguments), "--quiet", "--python", sys.executable]
    command += ["--python-version", ENGINE_PYTHONS[target.backend], "--only-binary", ":all:"]
    command += ["--python-platform", target.triple]
    variables = os.environ | {"MACOSX_DEPLOYMENT_TARGET": target.oldest_macos}
    return subprocess.check_output(command, input=given, env=variables, text=True)


def problems(target: Target, scratch: Path) -> Iterator[str]:
    markers = {"sys_platform": target.platform, "platform_machine": target.machine}
    wanted = engine_requirements(target.backend, cuda=target.platform == "linux", markers=markers)
    lock, update = lock_file(target.backend, markers), "--update" in sys.argv
    plain = ("--no-header", "--no-annotate", "--output-file", scratch / "resolved.txt")
    pins = () if update else ("--constraints", lock)
    uv(target, "compile", "-", *plain, *pins, given="\n".join(map(str, wanted)))
    if update:
        lock.parent.mkdir(exist_ok=True)
        lock.write_text((scratch / "resolved.txt").read_text())
    if lock.read_text() != (scratch / "resolved.txt").read_text():
        yield f"{lock.name} does not fix every version. Run this with --update."
    if target.platform == "linux":  # checks/fresh_install.py runs that engine
        return
    uv(target, "install", "--no-deps", "--target", scratch / "engine", "--requirements", lock)
    binaries = native_libraries.read_all(scratch / "engine", target.machine)
    symbols = sum(len(each) for binary in binaries for each in binary.needs.values())
    print(f"{lock.stem}: {len(binaries)} native libraries, which need {symbols:,} symbols")
    yield from native_libraries.problems(binaries)
    size = sum(f.stat().st_size for f in scratch.rglob("*")) / UNPACKED_PER_DOWNLOADED
    promised = DOWNLOAD_BYTES[target.backend][target.platform]
    with_cuda = (target.backend, target.platform) == ("pytorch", "win32")  # from another index
    if not (with_cuda or 0.6 < size / promised < 1.5):
        yield f"{lock.stem} is about {size / 1e6:.0f} MB to download. Update DOWNLOAD_BYTES."
    if target == APPLE_SILICON:
        uv(target, "install", "--no-deps", "--target", scratch / "control", KNOWN_NOT_TO_LOAD)
        binaries += native_libraries.read_all(scratch / "control", target.machine)
        if not any("kmpc" in problem for problem in native_libraries.problems(binaries)):
            yield f"{KNOWN_NOT_TO_LOAD} passes, so the check sees too little."


def main() -> int:
    found = []
    for target in TARGETS:
        with TemporaryDirectory() as scratch:
            found += problems(target, Path(scratch))
    print(*found or ["All of them would load."], sep="\n")
    return int(bool(found))


if __name__ == "__main__":
    sys.exit(main())
