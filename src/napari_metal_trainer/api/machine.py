"""The engine's installation and the machine, for the dock and the command line."""

from napari_metal_trainer.supervisor.home import home
from napari_metal_trainer.supervisor.install.environment import engine_ready
from napari_metal_trainer.supervisor.install.setup import (
    download_size_text,
    pytorch_offer,
    set_up_engine,
)
from napari_metal_trainer.supervisor.machine.hardware import measure_hardware, probe

__all__ = [
    "download_size_text",
    "engine_ready",
    "home",
    "measure_hardware",
    "probe",
    "pytorch_offer",
    "set_up_engine",
]
