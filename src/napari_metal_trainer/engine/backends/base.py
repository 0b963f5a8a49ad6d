"""What the engine needs from a framework. Arrays cross as NumPy, with channels last."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from napari_metal_trainer.core.base import Array
from napari_metal_trainer.core.model.networks import Network
from napari_metal_trainer.core.settings import Layout, OptimiserName

Tensor = Any
Batch = tuple[Array, ...]
"""The images, then the targets and weights. The weights of a whole batch sum to a mean, so the
losses and gradients of its micro-batches simply add up."""


@dataclass(frozen=True)
class Maths:
    """What a loss may use on a framework's tensors, beside their operators."""

    table: Callable[[Tensor, int], Tensor]
    """A tensor as rows of so many columns, so that no op sees more than two dimensions."""
    total: Callable[[Tensor], Tensor]
    row_sums: Callable[[Tensor], Tensor]
    """As a table of one column."""
    square: Callable[[Tensor], Tensor]
    cross_entropy: Callable[[Tensor, Tensor], Tensor]
    """Of probabilities and logits, value by value."""


Loss = Callable[[Maths, Sequence[Tensor], Sequence[Tensor]], Tensor]
"""Of a network's outputs and a batch's targets."""


@dataclass
class ConvolutionCount:
    total: int = 0
    on_gpu: int = 0


class Optimiser(Protocol):
    def step(self, batch: Batch, step: int, learning_rate: float) -> tuple[float, float]:
        """Take step number `step`, counted from 1. Returns the loss and the gradient's norm."""

    def gradients(self, batch: Batch) -> tuple[float, list[Array]]:
        """The loss, and its gradient for each weight that is trained."""

    def evaluate(self, batch: Batch) -> float: ...

    def get_moments(self) -> list[Array]:
        """In the order and shapes that checkpoints hold, which are the same for every back end."""

    def set_moments(self, values: Sequence[Array]) -> None: ...


class Model(Protocol):
    """A network with weights. Its sigmoid head gives logits, as a loss is only stable on those."""

    network: Network

    def get_weights(self) -> list[Array]:
        """In the order and shapes of the library's Keras model."""

    def set_weights(self, weights: Sequence[Array]) -> None: ...

    def load_weights(self, path: Path) -> None: ...

    def save_weights(self, path: Path) -> None: ...

    def initialise(self, biases: dict[str, Array], rng: np.random.Generator) -> None: ...

    def predict(self, image: Array) -> list[Array]:
        """The outputs for one image of a size that the network takes."""

    def stream(self, slabs: Iterable[Array], depth: int, slab: int) -> Iterator[list[Array]]:
        """A stack's outputs, some planes after each round. The first rounds may give none."""

    def count_convolutions(self, image: Array) -> ConvolutionCount:
        """Where those of a prediction really run."""

    def optimiser(self, loss: Loss, name: OptimiserName, micro_batch: int) -> Optimiser: ...


class Backend(Protocol):
    def build(self, network: Network, layout: Layout) -> Model:
        """With arbitrary weights."""

    def on_cpu(self) -> AbstractContextManager[Any]:
        """For building and using a reference."""

    def counting_convolutions(self) -> AbstractContextManager[ConvolutionCount]:
        """Where those of an optimiser's first call really run."""

    def orthogonalised(self, matrices: Array) -> Array:
        """Muon's arithmetic, which uses kernels that no gradient does."""

    @property
    def reference_layout(self) -> Layout:
        """The one in which the CPU checks this attempt's device."""
