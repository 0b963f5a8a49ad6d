"""The folded layout: 3D layers from 2D kernels, which are all that Apple's Metal plugin has.

A batch of stacks (B, Z, Y, X, C) becomes a batch of planes (Z·B, Y, X, C). Z comes first, so a
shift along Z is a contiguous slice that cannot run from one stack into the next.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import tensorflow as tf

from napari_metal_trainer.engine.backends.base import Tensor
from napari_metal_trainer.engine.backends.tensorflow.layouts.native import (
    Native,
    is_strided_shortcut,
    repeat,
)


class Folded(Native):
    def __init__(self, shape: Sequence[int], training: bool) -> None:
        super().__init__(training)
        self._batch = shape[0]
        self._stacks = len(shape) == 5

    def enter(self, images: Tensor) -> Tensor:
        if not self._stacks:
            return images
        return tf.reshape(_swap_leading(images, self._batch), [-1, *images.shape[2:]])

    def leave(self, x: Tensor) -> Tensor:
        if not self._stacks:
            return x
        depth = self._depth(x)
        return tf.reshape(_swap_leading(x, depth, self._batch), [self._batch, depth, *x.shape[1:]])

    def convolve(self, layer: Any, x: Tensor) -> Tensor:
        if not self._stacks:
            return super().convolve(layer, x)
        taps, _, _, channels, filters = layer.kernel.shape
        if taps > 1 and taps % 2 and set(layer.strides) == {1} and 2 * channels > filters:
            return self._convolve_keeping_little(x, tf.convert_to_tensor(layer.kernel))
        planes = self._neighbour_planes(x, taps, layer.strides[0])
        strides = layer.strides[1:]
        if is_strided_shortcut(layer):
            planes, strides = planes[:, :: strides[0], :: strides[1]], 1
        return tf.nn.conv2d(planes, _taps_as_channels(layer.kernel), strides, "SAME")

    def _convolve_keeping_little(self, x: Tensor, kernel: Tensor) -> Tensor:
        """A convolution whose backward pass keeps `x`, not its several shifted copies.

        Both gradients come from one set of shifted copies of the output's gradient, which is
        also fewer ops than differentiating the shifts.
        """
        taps, rows, columns, channels, filters = kernel.shape

        def forward(x: Tensor, kernel: Tensor) -> tuple[Tensor, Callable[[Tensor], Any]]:
            def backward(dy: Tensor) -> tuple[Tensor, Tensor]:
                shifted = self._neighbour_planes(dy, taps, backwards=True)
                by_output = tf.transpose(tf.reshape(kernel, [taps, -1, filters]), [1, 0, 2])
                by_output = tf.reshape(by_output, [rows, columns, channels, taps * filters])
                unit = {"strides": [1, 1, 1, 1], "padding": "SAME", "out_backprop": shifted}
                dx = tf.raw_ops.Conv2DBackpropInput(input_sizes=x.shape, filter=by_output, **unit)
                dw = tf.raw_ops.Conv2DBackpropFilter(input=x, filter_sizes=by_output.shape, **unit)
                dw = tf.transpose(tf.reshape(dw, [-1, taps, filters]), [1, 0, 2])
                return dx, tf.reshape(dw, kernel.shape)

            planes = self._neighbour_planes(x, taps)
            return tf.nn.conv2d(planes, _taps_as_channels(kernel), 1, "SAME"), backward

        return tf.custom_gradient(forward)(x, kernel)

    def _neighbour_planes(
        self, x: Tensor, taps: int, stride: int = 1, backwards: bool = False
    ) -> Tensor:
        """For each output plane, its input planes side by side as channels; padded as "SAME"."""
        depth, batch = self._depth(x), self._batch
        outputs = -(-depth // stride)
        reach = (outputs - 1) * stride + 1
        if (padding := reach + taps - 1 - depth) > 0:
            before = padding // 2
            x = tf.pad(x, [[before * batch, (padding - before) * batch], [0, 0], [0, 0], [0, 0]])
        shifts = [self._planes(x, tap, reach, stride) for tap in range(taps)]
        return tf.concat(shifts[::-1] if backwards else shifts, -1)

    def _planes(self, x: Tensor, first: int, count: int, stride: int = 1) -> Tensor:
        """`stack[first : first + count : stride]` of every stack."""
        if stride > 1:
            by_plane = tf.reshape(x, [-1, self._batch, *x.shape[1:-2], x.shape[2] * x.shape[3]])
            return tf.reshape(by_plane[first : first + count : stride], [-1, *x.shape[1:]])
        if count == self._depth(x):
            return x
        return tf.slice(x, [first * self._batch, 0, 0, 0], [count * self._batch, -1, -1, -1])

    def pool(self, layer: Any, x: Tensor) -> Tensor:
        if not self._stacks:
            return super().pool(layer, x)
        planes, *window = layer.pool_size
        x = tf.nn.max_pool2d(x, window, window, "VALID")
        if planes == 1:
            return x
        x = self._planes(x, 0, self._depth(x) // planes * planes)
        groups = tf.reshape(x, [-1, planes * self._batch, x.shape[1], x.shape[2] * x.shape[3]])
        return tf.reshape(reduce(tf.maximum, tf.split(groups, planes, 1)), [-1, *x.shape[1:]])

    def upsample(self, factors: Sequence[int], x: Tensor) -> Tensor:
        x = super().upsample(factors[-2:], x)
        return repeat(x, 0, factors[0], run=self._batch) if self._stacks else x

    def normalise(self, layer: Any, x: Tensor) -> Tensor:
        moving = (layer.moving_mean, layer.moving_variance)
        y, *measured = tf.compat.v1.nn.fused_batch_norm(
            x,
            layer.gamma,
            layer.beta,
            *(() if self.training else moving),
            epsilon=layer.epsilon,
            is_training=self.training,
        )
        if self.training:
            for average, value in zip(moving, measured, strict=True):
                average.assign(average * layer.momentum + value * (1 - layer.momentum))
        return y

    def _depth(self, x: Tensor) -> int:
        return int(x.shape[0] // self._batch)


def _swap_leading(x: Tensor, first: int, second: int | None = None) -> Tensor:
    """The values of `x`, seen as (first, second, rest), in the order (second, first, rest)."""
    second = second or x.shape[1]
    if 1 in (first, second):
        return x
    return tf.transpose(tf.reshape(x, [first, second, -1, x.shape[-1]]), [1, 0, 2, 3])


def _taps_as_channels(kernel: Tensor) -> Tensor:
    """(Z, Y, X, in, out) to (Y, X, Z·in, out)."""
    taps, rows, columns, channels, filters = kernel.shape
    if taps > 1:
        kernel = tf.transpose(tf.reshape(kernel, [taps, rows * columns, -1]), [1, 0, 2])
    return tf.reshape(kernel, [rows, columns, taps * channels, filters])
