"""Reports the devices and versions that the engine has."""

import platform
from importlib.metadata import distributions

from napari_metal_trainer.core.hardware import Probe
from napari_metal_trainer.core.jobs.training import ProbeJob
from napari_metal_trainer.engine.backends.tensorflow import devices
from napari_metal_trainer.engine.channel import Channel

Job = ProbeJob
PACKAGES = {
    "tensorflow", "tensorflow-macos", "tensorflow-metal", "numba", "numpy",
}  # fmt: skip


def run(job: ProbeJob, channel: Channel) -> Probe:
    versions = {d.name: d.version for d in distributions() if d.name in PACKAGES}
    versions |= {"python": platform.python_version(), "machine": platform.machine()}
    return Probe(gpus=devices.find_gpus(), onednn=devices.onednn_enabled(), versions=versions)
