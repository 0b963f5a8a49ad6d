"""What the user asks for. `None` leaves a choice to the planner."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt, model_validator

from napari_metal_trainer.core.base import Frozen

DEFAULT_MINUTES = 10.0
MAX_MINUTES = 30 * 24 * 60
Method = Literal["stardist", "n2v"]
Layout = Literal["native", "folded"]
OptimiserName = Literal["adam", "muon"]


def _power_of_two(n: int) -> int:
    if n not in (1, 2, 4, 8, 16):
        raise ValueError("must be 1, 2, 4, 8 or 16")
    return n


PER_AXIS = Field(min_length=2, max_length=3)
Grid = Annotated[tuple[Annotated[int, AfterValidator(_power_of_two)], ...], PER_AXIS]
Spacing = Annotated[tuple[PositiveFloat, ...], PER_AXIS]
DeviceChoice = Annotated[str, Field(pattern=r"^(auto|cpu|gpu(:\d+)?)$")]


class Region(Frozen):
    """A box in which every object is labelled, in voxels of the image: start <= i < stop."""

    start: Annotated[tuple[int, ...], PER_AXIS]
    stop: Annotated[tuple[int, ...], PER_AXIS]
    image: Annotated[int, Field(ge=0)] | str = 0
    """The image's position among the images given, or its name."""
    time: Annotated[int, Field(ge=0)] | None = None
    """The time point; all of them if None."""

    @model_validator(mode="after")
    def _has_volume(self) -> Self:
        if len(self.start) != len(self.stop):
            raise ValueError("start and stop need the same number of values")
        if any(a >= b for a, b in zip(self.start, self.stop, strict=True)):
            raise ValueError("start must be smaller than stop along every axis")
        return self


class ReadOptions(Frozen):
    """How to read images where their metadata is missing or wrong."""

    axes: str | None = None
    channels: Annotated[tuple[Annotated[int, Field(ge=0)], ...], Field(min_length=1)] | None = None
    """The channels to use, counted from 0."""
    voxel_size_um: Spacing | None = None
    files_are_planes: bool = False
    """A folder's files are the planes of one stack."""


class _CommonSettings(ReadOptions):
    minutes: Annotated[float, Field(gt=0, le=MAX_MINUTES)] | None = None
    steps: Annotated[int, Field(gt=0, le=10**9)] | None = None
    stop_early: bool = True
    """End before the minutes are up if the held-out loss has stopped falling."""
    device: DeviceChoice = "auto"
    layout: Layout | Literal["auto"] = "auto"
    allow_cpu_fallback: bool = True
    memory_limit_gb: PositiveFloat | None = None
    freeze_timeout_s: PositiveFloat = 30.0
    threads: Annotated[int, Field(gt=0, le=1024)] | None = None
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    start_from: Path | None = None
    """A run or model folder to fine-tune."""

    patch: Annotated[tuple[Annotated[int, Field(gt=0, le=8192)], ...], PER_AXIS] | None = None
    batch: Annotated[int, Field(gt=0, le=1024)] | None = None
    micro_batch: PositiveInt | None = None
    filters: Annotated[int, Field(gt=0, le=512)] | None = None
    depth: Annotated[int, Field(gt=0, le=6)] | None = None
    batch_norm: bool | None = None
    optimiser: OptimiserName | None = None
    learning_rate: PositiveFloat | None = None

    @model_validator(mode="after")
    def _has_one_length(self) -> Self:
        if self.minutes is not None and self.steps is not None:
            raise ValueError("give either minutes or steps, not both")
        return self

    def replace(self, **changes: Any) -> Self:
        """A validated copy; a new length in minutes replaces one in steps, and the reverse."""
        if changes.get("minutes") or changes.get("steps"):
            changes = {"minutes": None, "steps": None, **changes}
        return super().replace(**changes)


class StarDistSettings(_CommonSettings):
    """Settings for segmenting nuclei with StarDist, in 3D or 2D."""

    method: Literal["stardist"] = "stardist"
    backbone: Literal["unet", "resnet"] | None = None
    grid: Grid | None = None
    rays: Annotated[int, Field(ge=8, le=512)] | None = None
    anisotropy: Spacing | None = None
    regions: tuple[Region, ...] = ()
    """The finished boxes of partly labelled images."""
    split_binary_masks: bool = False
    """Turn each connected part of a two-valued mask into an object."""


class N2VSettings(_CommonSettings):
    """Settings for denoising with Noise2Void, in 3D or 2D."""

    method: Literal["n2v"] = "n2v"
    variant: Literal["n2v", "n2v2"] = "n2v"
    as_planes: bool = False
    """Denoise each plane of a stack on its own."""
    blind_spot_percent: Annotated[float, Field(gt=0, le=25)] | None = None
    replacement_radius: Annotated[int, Field(gt=0, le=16)] | None = None
    struct_axis: Literal["x", "y", "z"] | None = None
    """structN2V: the direction along which the noise is streaked."""
    struct_radius: Annotated[int, Field(gt=0, le=16)] = 2


Settings = StarDistSettings | N2VSettings
AnySettings = Annotated[Settings, Field(discriminator="method")]
