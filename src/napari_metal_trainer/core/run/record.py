"""`run.json`."""

from typing import Literal

from napari_metal_trainer.core.base import Frozen, Shape
from napari_metal_trainer.core.failures import Failure
from napari_metal_trainer.core.plan import Plan
from napari_metal_trainer.core.run.scores import Scores
from napari_metal_trainer.core.settings import AnySettings, BackendName, Layout

FORMAT = 1
Status = Literal["prepared", "running", "finished", "stopped", "failed"]


class AttemptRecord(Frozen):
    device: Literal["cpu", "gpu"]
    device_name: str
    backend: BackendName = "tensorflow"
    half_precision: bool = False
    layout: Layout
    threads: int
    micro_batch: int
    patch: Shape
    learning_rate_factor: float = 1.0
    first_step: int
    failure: Failure | None = None
    """Its message is the whole sentence that the user saw."""


class RunRecord(Frozen):
    format: int = FORMAT
    status: Status = "prepared"
    message: str = ""
    created: str
    step: int = 0
    fraction: float = 0.0
    """How much of the schedule the accepted checkpoint has behind it."""
    seconds: float = 0.0
    """Wall time spent so far, start-ups and lost steps included."""
    checkpoint: str | None = None
    """The last accepted file in `checkpoint/`."""
    settings: AnySettings
    plan: Plan
    versions: dict[str, str]
    scores: Scores | None = None
    attempts: tuple[AttemptRecord, ...] = ()
