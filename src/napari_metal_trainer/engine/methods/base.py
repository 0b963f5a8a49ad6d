"""What the one training loop needs from a method."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

import numpy as np

from napari_metal_trainer.core.base import Array, Shape
from napari_metal_trainer.core.run.dataset import Block
from napari_metal_trainer.core.run.scores import HeldOutResults, Scores
from napari_metal_trainer.engine.backends.base import Batch, Maths, Tensor

Role = Literal["training", "held_out"]


@dataclass(frozen=True)
class Crop:
    """A box of the held-out block number `index`."""

    index: int
    block: Block
    origin: Shape
    shape: Shape


class Method(Protocol):
    closing_margin: float
    """The share by which the last weights' held-out loss may exceed the best, and still win."""

    def head_biases(self) -> dict[str, Array]:
        """Starting biases by layer name."""

    def batch(self, role: Role, rng: np.random.Generator, patch: Shape, size: int) -> Batch: ...

    def loss(
        self, maths: Maths, outputs: Sequence[Tensor], targets: Sequence[Tensor]
    ) -> Tensor: ...

    def interest(self, crop: Crop) -> float:
        """How much there is to see in a crop."""

    def preview(self, crop: Crop, outputs: Sequence[Array]) -> Array: ...

    def judge(
        self, predictions: Iterable[tuple[Crop, Sequence[Array]]], review: Path
    ) -> tuple[Scores, HeldOutResults]:
        """Score the held-out crops, and save each one's result in `review`."""

    def write_configuration(self, model: Path, scores: Scores) -> None:
        """The library's own files, the weights aside."""
