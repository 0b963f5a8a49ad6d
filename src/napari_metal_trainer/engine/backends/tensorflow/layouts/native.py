"""The native layout: the library's own layers, with TensorFlow's 3D kernels."""

from collections.abc import Sequence
from math import prod
from typing import Any

import tensorflow as tf

from napari_metal_trainer.engine.backends.base import Tensor


def repeat(x: Tensor, axis: int, times: int, run: int = 1) -> Tensor:
    """Repeat every `run` entries along an axis, in one op.

    Keras' UpSampling3D makes an op per plane, row and column, and Metal lacks the kernel that
    UpSampling2D uses.
    """
    if times == 1:
        return x
    shape = list(x.shape)
    rows = tf.reshape(x, [-1, run * prod(shape[axis + 1 :])])
    shape[axis] *= times
    return tf.reshape(tf.concat([rows] * times, 1), shape)


def is_strided_shortcut(layer: Any) -> bool:
    """A ResNet's 1×1×1 convolution with strides, which is run as a slice and a convolution.

    With few channels, oneDNN's gradient of the strided kernel corrupts the heap.
    """
    return set(layer.kernel_size) == {1} and set(layer.strides) != {1}


class Native:
    def __init__(self, training: bool) -> None:
        self.training = training

    def enter(self, images: Tensor) -> Tensor:
        return images

    def leave(self, x: Tensor) -> Tensor:
        return x

    def apply(self, layer: Any, inputs: Sequence[Tensor]) -> Tensor:
        x = inputs[0]
        match type(layer).__name__:
            case "Conv2D" | "Conv3D":
                y = self.convolve(layer, x)
                y = tf.nn.bias_add(y, layer.bias) if layer.use_bias else y
                return y if layer.activation.__name__ == "sigmoid" else layer.activation(y)
            case "MaxPooling2D" | "MaxPooling3D":
                return self.pool(layer, x)
            case "UpSampling2D" | "UpSampling3D":
                return self.upsample(layer.size, x)
            case "BatchNormalization":
                return self.normalise(layer, x)
            case "Concatenate":
                return tf.concat(inputs, -1)
            case "Add":
                return x + inputs[1]
            case "Activation" | "MaxBlurPool2D":
                return layer.call(x)
            case other:
                raise NotImplementedError(f"no layout for a {other} layer")

    def convolve(self, layer: Any, x: Tensor) -> Tensor:
        if not is_strided_shortcut(layer):
            return layer.convolution_op(x, layer.kernel)
        x = x[:, *(slice(None, None, stride) for stride in layer.strides)]
        return tf.nn.conv3d(x, layer.kernel, [1] * 5, "SAME")

    def pool(self, layer: Any, x: Tensor) -> Tensor:
        return layer.call(x)

    def upsample(self, factors: Sequence[int], x: Tensor) -> Tensor:
        for axis in range(len(factors), 0, -1):
            x = repeat(x, axis, factors[axis - 1])
        return x

    def normalise(self, layer: Any, x: Tensor) -> Tensor:
        return layer(x, training=self.training)
