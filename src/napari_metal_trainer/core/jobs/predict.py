"""Applying a model. One engine serves image after image, which the host lays out in a folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field

from napari_metal_trainer.core.arrays.tiling import Tiling
from napari_metal_trainer.core.base import Frozen, Shape
from napari_metal_trainer.core.fields import setting
from napari_metal_trainer.core.jobs.training import Job
from napari_metal_trainer.core.model.networks import AnyNetwork
from napari_metal_trainer.core.model.normalisation import Scaling
from napari_metal_trainer.core.run.scores import Thresholds
from napari_metal_trainer.core.settings import PER_AXIS, MachineOptions, ReadOptions

TICKS = 1000
"""The engine's progress through task n runs from n * TICKS to (n + 1) * TICKS."""


class ApplyOptions(MachineOptions, ReadOptions):
    """What the user asks for."""

    rescale: bool = setting(
        False, "Rescale", "StarDist: work at the model's voxel size.", flag="--rescale"
    )
    nucleus_size: Annotated[tuple[Annotated[float, Field(ge=1, le=5000)], ...], PER_AXIS] | None = (
        setting(
            None,
            "Nucleus size",
            "For the starter and models made from it: a typical nucleus, in voxels along Z, Y, X.",
            per_axis=True,
            unset="found by itself",
            flag="--nucleus-size Z,Y,X",
        )
    )
    one_range: bool = setting(
        False,
        "One range",
        "Use one intensity range for all time points and files, in place of one for each.",
        flag="--one-range",
    )
    keep_channels: bool = setting(
        False,
        "Keep channels",
        "Noise2Void: copy the channels that are not denoised into the result.",
        flag="--keep-channels",
    )
    denoiser: Path | None = setting(
        None,
        "Denoise first",
        "A Noise2Void model to run before segmenting. Intensities are measured without it.",
        unset="as in training",
        flag="--denoiser RUN_OR_MODEL",
    )
    threshold: Annotated[float, Field(gt=0, lt=1)] | None = setting(
        None,
        "Threshold",
        "StarDist: a probability threshold in place of the model's. A lower one finds more.",
        unset="the model's own",
        flag="--threshold P",
    )


class ModelJob(Job):
    network: AnyNetwork
    weights: Path
    thresholds: Thresholds | None
    border: Shape = ()
    """Per axis, the grid cells at either end that propose no object."""
    folder: Path


class PredictJob(ModelJob):
    """Works through the tasks from `first_task` on, and waits for more until it is ended."""

    kind: str = "predict"
    first_task: int
    tile_share: float = 1.0
    """How much of a task's tile area is left after fallbacks."""


class ExportJob(ModelJob):
    """Does task 0 and writes a SavedModel, for a bioimage.io package. Answered with `Exported`."""

    kind: str = "export"
    saved_model: Path


class Exported(Frozen):
    tensorflow_version: str


class SizeRequest(Frozen):
    width: float
    """Of the nuclei that the network knows."""
    flatness: float | None = None
    """A voxel's depth over its width, as a hint."""
    start: tuple[float, ...] | None = None
    """What similar images have given."""


class NucleusSize(Frozen):
    voxels: tuple[float, ...]
    count: int
    """How many nuclei it rests on."""
    sure: bool


class ImageTask(Frozen):
    """One 2D image or 3D stack."""

    scaling: Scaling
    tiling: Tiling
    zoom: tuple[float, ...] | None = None
    """By how much the network sees it enlarged."""
    find_size: SizeRequest | None = None
    """Only measure the nuclei."""
    keep_maps: bool = False
    """Save the network's outputs as `maps`, and the objects' `centres`, beside the result."""


class Answer(Frozen):
    problem: str | None = None
    size: NucleusSize | None = None


@dataclass(frozen=True)
class TaskFiles:
    """`task` and `answer` are written last, by the host and by the engine."""

    folder: Path
    number: int

    @property
    def task(self) -> Path:
        return self.folder / f"{self.number}_task.json"

    @property
    def image(self) -> Path:
        return self.folder / f"{self.number}_image.npy"

    @property
    def candidates(self) -> Path:
        return self.folder / f"{self.number}_candidates"

    @property
    def result(self) -> Path:
        return self.folder / f"{self.number}_result.npy"

    @property
    def probabilities(self) -> Path:
        """Of the objects 1..n."""
        return self.folder / f"{self.number}_probabilities.npy"

    @property
    def centres(self) -> Path:
        """Of the objects 1..n, in the image's voxels."""
        return self.folder / f"{self.number}_centres.npy"

    @property
    def maps(self) -> Path:
        """For each cell of the grid: the probability, then the rays' lengths."""
        return self.folder / f"{self.number}_maps.npy"

    @property
    def answer(self) -> Path:
        return self.folder / f"{self.number}_answer.json"
