"""The engine's part of a bioimage.io package."""

from pathlib import Path

from napari_metal_trainer.core.base import Frozen
from napari_metal_trainer.core.jobs.training import Job
from napari_metal_trainer.core.model.networks import AnyNetwork
from napari_metal_trainer.core.run.scores import Thresholds

BORDER_CELLS = 2
"""As in stardist, the grid's outermost cells propose no object, unless a stack is very thin."""


class ExportJob(Job):
    """Answered with an `Exported`."""

    kind: str = "export"
    network: AnyNetwork
    weights: Path
    thresholds: Thresholds | None
    border: tuple[int, ...]
    """Per axis, the grid cells at either end that propose no object."""
    example: Path
    """A normalised image, with channels last, of a size that the network takes."""
    result: Path
    """Gets the example's labels, or the network's output."""
    saved_model: Path


class Exported(Frozen):
    tensorflow_version: str
