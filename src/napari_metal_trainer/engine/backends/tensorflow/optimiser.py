"""The training step: gradients over micro-batches, clipping and the update."""

from collections.abc import Iterator, Sequence
from functools import partial

import tensorflow as tf

from napari_metal_trainer.core.base import Array
from napari_metal_trainer.core.settings import OptimiserName
from napari_metal_trainer.engine.backends.base import Batch, Loss, Maths, Tensor
from napari_metal_trainer.engine.backends.tensorflow.layouts.graph import Forward
from napari_metal_trainer.engine.backends.tensorflow.update_rules import Scalars, rules_for

MAX_GRADIENT_NORM = 1.0
MATHS = Maths(
    table=lambda x, columns: tf.reshape(x, [-1, columns]),
    total=tf.reduce_sum,
    row_sums=lambda x: tf.reduce_sum(x, axis=1, keepdims=True),
    square=tf.square,
    cross_entropy=tf.nn.sigmoid_cross_entropy_with_logits,
)


class Optimiser:
    def __init__(
        self,
        forward: Forward,
        loss: Loss,
        micro_batch: int,
        lanes: int = 1,
        name: OptimiserName = "adam",
    ) -> None:
        self._forward = forward
        self._loss = partial(loss, MATHS)
        self._micro_batch = micro_batch
        self._lanes = lanes
        self._weights = forward.model.trainable_weights
        self._rules = rules_for(self._weights, name)
        self._moments = [moment for rule in self._rules for moment in rule.moments]
        self.accumulate = tf.function(self._accumulate, autograph=False)
        self.update = tf.function(self._update, autograph=False)
        self._evaluate = tf.function(self._held_out_loss, autograph=False)

    def step(self, batch: Batch, step: int, learning_rate: float) -> tuple[float, float]:
        *earlier, last = self._split(batch)
        loss, norm = self.update(last, self._sum(earlier), Scalars.at(step, learning_rate))
        return float(loss), float(norm)

    def gradients(self, batch: Batch) -> tuple[float, list[Array]]:
        loss, *gradients = self._sum(list(self._split(batch)))
        return float(loss), [gradient.numpy() for gradient in gradients]

    def evaluate(self, batch: Batch) -> float:
        return sum(float(self._evaluate(part)) for part in self._split(batch))

    def get_moments(self) -> list[Array]:
        return [moment.numpy() for moment in self._moments]

    def set_moments(self, values: Sequence[Array]) -> None:
        for moment, value in zip(self._moments, values, strict=True):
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
        terms = [sums] if sums else []
        for lane in self._in_lanes(part):
            with tf.GradientTape() as tape:
                loss = self._loss(self._forward(lane[0], training=True), lane[1:])
            terms.append([loss, *tape.gradient(loss, self._weights)])
        return [tf.add_n(values) for values in zip(*terms, strict=True)]

    def _in_lanes(self, part: Sequence[Tensor]) -> list[Sequence[Tensor]]:
        """Branches of the graph that share nothing, so that TensorFlow runs them side by side."""
        size = part[0].shape[0]
        width = -(-size // self._lanes)
        if width == size:
            return [part]
        return [[x[first : first + width] for x in part] for first in range(0, size, width)]

    def _update(
        self, part: Sequence[Tensor], sums: Sequence[Tensor], scalars: Scalars
    ) -> tuple[Tensor, Tensor]:
        loss, *gradients = self._accumulate(part, sums)
        norm = tf.sqrt(2 * tf.add_n([tf.nn.l2_loss(gradient) for gradient in gradients]))
        shrink = MAX_GRADIENT_NORM / tf.maximum(norm, MAX_GRADIENT_NORM)
        by_weight = {w.ref(): g for w, g in zip(self._weights, gradients, strict=True)}
        for rule in self._rules:
            rule.apply([by_weight[weight.ref()] for weight in rule.weights], shrink, scalars)
        return loss, norm

    def _held_out_loss(self, part: Sequence[Tensor]) -> Tensor:
        lanes = self._in_lanes(part)
        return tf.add_n([self._loss(self._forward(lane[0]), lane[1:]) for lane in lanes])
