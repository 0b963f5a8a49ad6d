"""TensorFlow behind the engine's interface."""

from collections.abc import Sequence
from contextlib import AbstractContextManager

import numpy as np
import tensorflow as tf

from napari_metal_trainer.core.base import Array
from napari_metal_trainer.core.model.layers import Layer
from napari_metal_trainer.core.model.networks import Network
from napari_metal_trainer.core.plan import Attempt, Plan
from napari_metal_trainer.engine.backends.base import ConvolutionCount, Loss, Tensor, by_layer
from napari_metal_trainer.engine.backends.tensorflow import devices
from napari_metal_trainer.engine.backends.tensorflow.folded import FoldedSlab
from napari_metal_trainer.engine.backends.tensorflow.native import Native, NativeSlab
from napari_metal_trainer.engine.backends.tensorflow.trainer import GraphTrainer

find_gpus, onednn_enabled = devices.find_gpus, devices.onednn_enabled


def opened(attempt: Attempt, trains: Network | None) -> "TensorFlow":
    devices.configure(attempt, trains)
    return TensorFlow()


class TensorFlow:
    def model(self, network: Network, weights: Sequence[Array], attempt: Attempt) -> "EagerRunner":
        return EagerRunner(network, weights, attempt)

    def trainer(self, plan: Plan, loss: Loss, attempt: Attempt) -> GraphTrainer:
        return GraphTrainer(plan, loss, attempt)

    def counting_convolutions(self) -> AbstractContextManager[ConvolutionCount]:
        return devices.counting_convolutions()

    def reference(self, attempt: Attempt) -> Attempt:
        # Without oneDNN the native layout would need far more memory than a GPU's run itself.
        lean = attempt.device.is_gpu and not devices.onednn_enabled()
        return attempt.on_cpu("folded" if lean else "native")


class EagerRunner:
    def __init__(self, network: Network, weights: Sequence[Array], attempt: Attempt) -> None:
        self.network, self.convolutions = network, ConvolutionCount()
        self._device = devices.name_of(attempt.device)
        self._ops = Native()
        if network.ndim == 3:
            self._ops = FoldedSlab() if attempt.layout == "folded" else NativeSlab()
        op = "Conv3D" if isinstance(self._ops, NativeSlab) else "Conv2D"
        self._has_kernel = attempt.device.is_gpu and devices.gpu_has_kernel(op)
        arranged = (w.transpose(self._ops.kernel_axes) if w.ndim == 5 else w for w in weights)
        self._weights = by_layer(network, list(map(self.upload, arranged)))

    def upload(self, planes: Array) -> Tensor:
        with tf.device(self._device):
            return tf.identity(planes)

    def download(self, planes: Tensor) -> Array:
        return np.asarray(planes)

    def join(self, parts: Sequence[Tensor]) -> Tensor:
        with tf.device(self._device):
            return tf.concat(parts, 0) if len(parts) > 1 else parts[0] * 1

    def zeros(self, count: int, like: Tensor) -> Tensor:
        with tf.device(self._device):
            return tf.zeros([count, *like.shape[1:]])

    def cut(self, planes: Tensor, start: int, stop: int) -> Tensor:
        with tf.device(self._device):
            return tf.slice(planes, [start, 0, 0, 0], [stop - start, -1, -1, -1])

    def apply(self, layer: Layer, inputs: Sequence[Tensor]) -> Tensor:
        with tf.device(self._device):
            y = self._ops.apply(layer, inputs, self._weights[layer.name])
        if layer.kernel:
            self.convolutions.total += 1
            # TensorFlow quietly gives the CPU what the GPU has no kernel for.
            self.convolutions.on_gpu += "GPU" in y.device and self._has_kernel
        return y
