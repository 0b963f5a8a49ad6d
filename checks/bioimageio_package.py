"""Exports each kind of model, and runs bioimageio.core's own model test on the packages.

bioimageio.core needs Keras 3, so it gets an environment of its own. The test itself runs offline.

    python checks/bioimageio_package.py [--python ENV/bin/python] [--spec] [PACKAGE.zip ...]

`--spec` only validates the descriptions of two packages with bioimageio.spec, which is quick.
"""

import argparse
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from uv import find_uv_bin

import napari_metal_trainer as nmt
from napari_metal_trainer.core.base import Array
from napari_metal_trainer.core.events import ignore
from napari_metal_trainer.core.settings import Settings
from napari_metal_trainer.data.simulation.samples import (
    simulated_noisy_stack,
    simulated_nuclei,
)
from napari_metal_trainer.supervisor.home import HOME_VARIABLE

# bioimageio.spec does not import under pydantic 2.14.
TESTER = ("bioimageio.core==0.11.*", "pydantic<2.14", "tensorflow==2.18.*", "stardist==0.9.*")
VOXEL_SIZE_UM = (1.7, 0.8, 0.8)  # not exact in binary, as in real files
OFFLINE = {"BIOIMAGEIO_PERFORM_IO_CHECKS": "false", "BIOIMAGEIO_RESOLVE_DRAFT": "false"}
TEST = """
import sys
from bioimageio.core import test_model

summary = test_model(sys.argv[1])
for detail in summary.details:
    print(f"  {detail.status}: {detail.name}")
    for entry in (*detail.errors, *detail.warnings):
        print(f"    {'.'.join(map(str, entry.loc))}: {entry.msg.splitlines()[0]}")
ran = any(detail.name.startswith("Reproduce test outputs") for detail in summary.details)
sys.exit(summary.status != "passed" or not ran)
"""
VALIDATOR = ("bioimageio.spec==0.5.*", "pydantic<2.14")
VALIDATE = """
import sys
from bioimageio.spec import load_description

summary = load_description(sys.argv[1]).validation_summary
for entry in summary.errors:
    print(f"  {'.'.join(map(str, entry.loc))}: {entry.msg}")
sys.exit(summary.status == "failed")
"""


def make_tester(folder: Path, packages: tuple[str, ...]) -> Path:
    uv = find_uv_bin()
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    subprocess.run([uv, "venv", "--quiet", "--python", "3.11", folder], check=True)
    subprocess.run([uv, "pip", "install", "--quiet", "--python", python, *packages], check=True)
    return python


def examples() -> Iterator[tuple[str, Settings, nmt.Source, Array | None]]:
    small = {"steps": 200, "filters": 8, "learning_rate": 4e-3, "device": "cpu"}
    n2v, stardist = nmt.N2VSettings(**small), nmt.StarDistSettings(rays=32, **small)
    for axes, shape in (("YX", (256, 256)), ("ZYX", (32, 128, 128))):
        (nuclei, labels), noisy = simulated_nuclei(shape=shape), simulated_noisy_stack(shape=shape)
        size = VOXEL_SIZE_UM[-len(axes) :]
        yield f"n2v_{len(axes)}d", n2v, nmt.Source(noisy[0], axes, voxel_size_um=size), None
        yield f"stardist_{len(axes)}d", stardist, nmt.Source(nuclei, axes, None, size), labels
    nuclei, labels = simulated_nuclei(shape=(256, 256))
    two = nmt.Source(np.stack([nuclei, 7.0 * simulated_noisy_stack(shape=(256, 256))[0]]), "CYX")
    yield "n2v_two_channels", n2v, two, None
    yield "stardist_two_channels", stardist, two, labels


def quick_examples() -> Iterator[tuple[str, Settings, nmt.Source, Array | None]]:
    nuclei, labels = simulated_nuclei()
    source = nmt.Source(nuclei, "ZYX", voxel_size_um=VOXEL_SIZE_UM)
    yield "from_starter", nmt.StarDistSettings(start_from="starter", steps=1), source, labels
    yield "n2v_2d", nmt.N2VSettings(steps=1), nmt.Source(nuclei[16], "YX"), None


def make_packages(folder: Path, quick: bool) -> Iterator[Path]:
    for name, settings, image, labels in quick_examples() if quick else examples():
        run = nmt.train(settings, image, labels, out=folder / name, on_event=ignore)
        yield run.export(folder / f"{name}.zip", on_event=ignore)


def passes(python: Path, package: Path, script: str) -> bool:
    print(package.name, flush=True)
    with TemporaryDirectory() as scratch:  # the tester unzips weights where it runs
        environment = os.environ | OFFLINE | {"BIOIMAGEIO_CACHE_PATH": scratch}
        command = [python.absolute(), "-I", "-c", script, package.absolute()]
        done = subprocess.run(command, cwd=scratch, env=environment, capture_output=True, text=True)
    print(done.stdout or done.stderr, "FAILED" if done.returncode else "PASSED", sep="")
    return not done.returncode


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", type=Path, nargs="*", help="default: train and export six")
    parser.add_argument("--python", type=Path, help=f"an environment with {' '.join(TESTER)}")
    parser.add_argument("--spec", action="store_true")
    args = parser.parse_args()
    with TemporaryDirectory() as scratch:
        os.environ[HOME_VARIABLE] = str(Path(scratch, "home"))
        python = args.python or make_tester(
            Path(scratch, "tester"), VALIDATOR if args.spec else TESTER
        )
        packages = args.packages or make_packages(Path(scratch), args.spec)
        results = [passes(python, package, VALIDATE if args.spec else TEST) for package in packages]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
