"""The plan says what to train; an attempt says how one process runs it."""

from typing import Any, Literal

from napari_metal_trainer.core.base import Frozen, Shape
from napari_metal_trainer.core.findings import Finding
from napari_metal_trainer.core.hardware import CPU, Device
from napari_metal_trainer.core.model.networks import AnyNetwork
from napari_metal_trainer.core.settings import Layout, OptimiserName

MUON_RATE = 5
"""Muon's learning rate as a multiple of the plan's, which is Adam's."""
MUON_WEIGHT_DECAY = 0.1


class Attempt(Frozen):
    device: Device = CPU
    layout: Layout = "native"
    threads: int
    micro_batch: int = 1
    patch: Shape = ()
    """The training patch, or the prediction tile."""
    learning_rate_factor: float = 1.0


class BlindSpots(Frozen):
    percent: float
    radius: int
    replacement: Literal["neighbour", "median"]
    struct_axis: int | None = None
    struct_radius: int = 0


class Choice(Frozen):
    """A planned value. `name` is the setting that overrides it."""

    name: str
    value: Any
    reason: str
    overridden: bool = False


class MemoryEstimate(Frozen):
    parts: dict[str, int]
    """Bytes at the engine's peak, by what they hold, in the user's words."""
    available: int
    limited_by: str
    """What sets `available`, such as "free memory"."""

    @property
    def peak(self) -> int:
        return sum(self.parts.values())


class Plan(Frozen):
    network: AnyNetwork
    patch: Shape
    smallest_patch: Shape
    """How far a fallback may shrink the patch and still hold an object."""
    batch: int
    micro_batch: int
    optimiser: OptimiserName = "adam"
    learning_rate: float
    minutes: float | None
    steps: int | None
    seed: int
    blind_spots: BlindSpots | None = None

    device: Device
    layout: Layout
    threads: int
    step_seconds: float
    """Provisional: from the arithmetic of a step and this kind of device."""
    memory: MemoryEstimate
    peak_memory_bytes: int
    fits: bool
    choices: tuple[Choice, ...]
    findings: tuple[Finding, ...]

    @property
    def method(self) -> str:
        return self.network.method

    @property
    def first_attempt(self) -> Attempt:
        return Attempt(
            device=self.device,
            layout=self.layout,
            threads=self.threads,
            micro_batch=self.micro_batch,
            patch=self.patch,
        )
