"""How a gradient moves the weights, with kernels that Metal has. Keras' optimisers need XLA."""

from collections import defaultdict
from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from napari_metal_trainer.core.plan import MUON_RATE, MUON_WEIGHT_DECAY
from napari_metal_trainer.core.settings import OptimiserName
from napari_metal_trainer.engine.backends.base import Tensor

BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-7

MOMENTUM = 0.95
# Jordan et al. 2024: five rounds of this polynomial bring singular values to between 0.7 and 1.2.
NEWTON_SCHULZ, ROUNDS = (3.4445, -4.7750, 2.0315), 5


class Scalars(NamedTuple):
    """What changes from step to step."""

    learning_rate: Tensor
    beta1_power: Tensor
    beta2_power: Tensor

    @classmethod
    def at(cls, step: int, learning_rate: float) -> "Scalars":
        return cls(*np.array([learning_rate, BETA_1**step, BETA_2**step], np.float32))


class Adam:
    def __init__(self, weight: Tensor) -> None:
        self.weights = [weight]
        self.moments = [tf.Variable(np.zeros(weight.shape, np.float32)) for _ in range(2)]

    def apply(self, gradients: Sequence[Tensor], factor: Tensor, scalars: Scalars) -> None:
        tf.raw_ops.ResourceApplyAdam(
            var=self.weights[0].handle,
            m=self.moments[0].handle,
            v=self.moments[1].handle,
            beta1_power=scalars.beta1_power,
            beta2_power=scalars.beta2_power,
            lr=scalars.learning_rate,
            beta1=BETA_1,
            beta2=BETA_2,
            epsilon=EPSILON,
            grad=gradients[0] * factor,
        )


class Muon:
    """Momentum that is made orthogonal, so that all of a layer's filters learn alike.

    Kernels with equally many filters go in one stack of matrices, for few launches on a GPU.
    Rows of zeros fill up the shorter ones, and change nothing.
    """

    def __init__(self, kernels: Sequence[Tensor]) -> None:
        self.weights = list(kernels)
        self._rows = [prod(kernel.shape[:-1]) for kernel in kernels]
        self._shape = (len(kernels), max(self._rows), kernels[0].shape[-1])
        self.moments = [tf.Variable(np.zeros(self._shape, np.float32))]

    def apply(self, gradients: Sequence[Tensor], factor: Tensor, scalars: Scalars) -> None:
        _, most, filters = self._shape
        pieces = []
        for gradient, rows in zip(gradients, self._rows, strict=True):
            pieces.append(tf.reshape(gradient, [rows, filters]))
            if rows < most:
                pieces.append(tf.zeros((most - rows, filters)))
        gradient = tf.reshape(tf.concat(pieces, 0), self._shape) * factor
        momentum = MOMENTUM * self.moments[0] + gradient
        self.moments[0].assign(momentum)
        rate = MUON_RATE * scalars.learning_rate
        moves = rate * orthogonalised(gradient + MOMENTUM * momentum)
        moves = tf.reshape(moves, [-1, filters])
        kept = 1 - rate * MUON_WEIGHT_DECAY
        for i, (kernel, rows) in enumerate(zip(self.weights, self._rows, strict=True)):
            move = tf.slice(moves, [i * most, 0], [rows, filters])
            kernel.assign(kept * kernel - tf.reshape(move, kernel.shape))


def rules_for(weights: Sequence[Tensor], name: OptimiserName) -> list[Adam | Muon]:
    """Muon takes the kernels with several filters, and leaves the other weights to Adam."""
    others, by_filters = [], defaultdict(list)
    for weight in weights:
        if name == "muon" and len(weight.shape) > 1 and (filters := weight.shape[-1]) > 1:
            by_filters[filters].append(weight)
        else:
            others.append(weight)
    return [*map(Adam, others), *map(Muon, by_filters.values())]


def orthogonalised(matrices: Tensor) -> Tensor:
    """A stack of matrices with the same singular vectors, and singular values near 1."""
    a, b, c = NEWTON_SCHULZ
    identity = np.eye(matrices.shape[-1], dtype=np.float32)
    x = matrices * tf.math.rsqrt(tf.reduce_sum(tf.square(matrices), [1, 2], keepdims=True) + 1e-24)
    for _ in range(ROUNDS):
        gram = tf.raw_ops.BatchMatMul(x=x, y=x, adj_x=True)
        polynomial = tf.raw_ops.BatchMatMul(x=gram, y=c * gram + b * identity) + a * identity
        x = tf.raw_ops.BatchMatMul(x=x, y=polynomial)
    return x
