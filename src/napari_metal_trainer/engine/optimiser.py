"""The training step: gradients over micro-batches, clipping and Adam."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import tensorflow as tf

from napari_metal_trainer.core.base import Array
from napari_metal_trainer.engine.layouts.graph import Forward
from napari_metal_trainer.engine.layouts.native import Tensor

Batch = tuple[Array, ...]
"""The images, then the targets and weights. The weights of a whole batch sum to a mean, so the
losses and gradients of its micro-batches simply add up."""
Loss = Callable[[Sequence[Tensor], Sequence[Tensor]], Tensor]

BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-7
MAX_GRADIENT_NORM = 1.0


class Optimiser:
    """Adam by its one fused kernel, which Metal has; Keras' new optimisers need XLA."""

    def __init__(self, forward: Forward, loss: Loss, micro_batch: int) -> None:
        self._forward = forward
        self._loss = loss
        self._micro_batch = micro_batch
        self._weights = forward.model.trainable_weights
        self._moments = [
            [tf.Variable(np.zeros(weight.shape, np.float32)) for _ in range(2)]
            for weight in self._weights
        ]
        self.accumulate = tf.function(self._accumulate, autograph=False)
        self.update = tf.function(self._update, autograph=False)
        self._evaluate = tf.function(self._held_out_loss, autograph=False)

    def step(self, batch: Batch, step: int, learning_rate: float) -> tuple[float, float]:
        """Take step number `step`, counted from 1. Returns the loss and the gradient's norm."""
        *earlier, last = self._split(batch)
        scalars = np.array([learning_rate, BETA_1**step, BETA_2**step], np.float32)
        loss, norm = self.update(last, self._sum(earlier), *scalars)
        return float(loss), float(norm)

    def gradients(self, batch: Batch) -> tuple[float, list[Array]]:
        loss, *gradients = self._sum(list(self._split(batch)))
        return float(loss), [gradient.numpy() for gradient in gradients]

    def evaluate(self, batch: Batch) -> float:
        return sum(float(self._evaluate(part)) for part in self._split(batch))

    def get_moments(self) -> list[Array]:
        return [moment.numpy() for moment in tf.nest.flatten(self._moments)]

    def set_moments(self, values: Sequence[Array]) -> None:
        for moment, value in zip(tf.nest.flatten(self._moments), values, strict=True):
            moment.assign(value)

    def _split(self, batch: Batch) -> Iterator[Batch]:
        for first in range(0, len(batch[0]), self._micro_batch):
            yield tuple(array[first : first + self._micro_batch] for array in batch)

    def _sum(self, parts: Sequence[Batch]) -> list[Tensor]:
        sums: list[Tensor] = []
        for part in parts:
            sums = self.accumulate(part, sums)
        return sums

    def _accumulate(self, part: Sequence[Tensor], sums: Sequence[Tensor]) -> list[Tensor]:
        """The loss and gradients of a micro-batch, added to those so far."""
        with tf.GradientTape() as tape:
            loss = self._loss(self._forward(part[0], training=True), part[1:])
        new = [loss, *tape.gradient(loss, self._weights)]
        return [a + b for a, b in zip(sums, new, strict=True)] if sums else new

    def _update(
        self, part: Sequence[Tensor], sums: Sequence[Tensor], *scalars: Tensor
    ) -> tuple[Tensor, Tensor]:
        learning_rate, beta1_power, beta2_power = scalars
        loss, *gradients = self._accumulate(part, sums)
        norm = tf.sqrt(2 * tf.add_n([tf.nn.l2_loss(gradient) for gradient in gradients]))
        shrink = MAX_GRADIENT_NORM / tf.maximum(norm, MAX_GRADIENT_NORM)
        for weight, (m, v), gradient in zip(self._weights, self._moments, gradients, strict=True):
            tf.raw_ops.ResourceApplyAdam(
                var=weight.handle,
                m=m.handle,
                v=v.handle,
                beta1_power=beta1_power,
                beta2_power=beta2_power,
                lr=learning_rate,
                beta1=BETA_1,
                beta2=BETA_2,
                epsilon=EPSILON,
                grad=gradient * shrink,
            )
        return loss, norm

    def _held_out_loss(self, part: Sequence[Tensor]) -> Tensor:
        return self._loss(self._forward(part[0]), part[1:])
