"""Reports the devices and versions that the engine has."""

import platform
from importlib.metadata import distributions

from napari_metal_trainer.core.hardware import PACKAGES, Probe
from napari_metal_trainer.core.jobs.training import ProbeJob
from napari_metal_trainer.engine.backends import backend_module
from napari_metal_trainer.engine.channel import Channel

Job = ProbeJob


def run(job: ProbeJob, channel: Channel) -> Probe:
    name, backend = job.attempt.device.backend, backend_module(job.attempt.device)
    versions = {d.name: d.version for d in distributions() if d.name in PACKAGES[name]}
    versions |= {"python": platform.python_version(), "machine": platform.machine()}
    return Probe(
        gpus=backend.find_gpus(),
        onednn=backend.onednn_enabled(),
        versions=versions,
        backends=[name],
    )
