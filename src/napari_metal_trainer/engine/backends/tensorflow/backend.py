"""TensorFlow behind the engine's interface."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from napari_metal_trainer.core.base import Array
from napari_metal_trainer.core.model.networks import Network
from napari_metal_trainer.core.plan import Attempt
from napari_metal_trainer.core.settings import Layout, OptimiserName
from napari_metal_trainer.engine.backends.base import ConvolutionCount, Loss
from napari_metal_trainer.engine.backends.tensorflow import devices
from napari_metal_trainer.engine.backends.tensorflow.keras_models import build_model
from napari_metal_trainer.engine.backends.tensorflow.layouts.graph import Forward
from napari_metal_trainer.engine.backends.tensorflow.optimiser import Optimiser
from napari_metal_trainer.engine.backends.tensorflow.streaming import Streamer
from napari_metal_trainer.engine.backends.tensorflow.update_rules import orthogonalised
from napari_metal_trainer.engine.backends.tensorflow.weights import initialise


@contextmanager
def opened(attempt: Attempt, trains: Network | None) -> Iterator["TensorFlow"]:
    lanes = devices.count_lanes(attempt, trains) if trains else 1
    device = devices.configure(attempt, trains=trains is not None, lanes=lanes)
    with tf.device(device):
        yield TensorFlow(device, lanes)


class TensorFlow:
    def __init__(self, device: str = devices.CPU, lanes: int = 1) -> None:
        self.device = device
        self.lanes = lanes

    def build(self, network: Network, layout: Layout) -> "KerasModel":
        return KerasModel(self, network, layout)

    def on_cpu(self) -> Any:
        return tf.device(devices.CPU)

    def counting_convolutions(self) -> AbstractContextManager[ConvolutionCount]:
        return devices.counting_convolutions(self.device)

    def orthogonalised(self, matrices: Array) -> Array:
        return np.asarray(orthogonalised(tf.identity(matrices)))

    @property
    def reference_layout(self) -> Layout:
        # Without oneDNN the native layout would need far more memory than a GPU's run itself.
        return "folded" if self.device != devices.CPU and not devices.onednn_enabled() else "native"


class KerasModel:
    def __init__(self, backend: TensorFlow, network: Network, layout: Layout) -> None:
        self._backend = backend
        self.network = network
        self.keras = build_model(network)
        self.forward = Forward(self.keras, layout)
        self._streamer = Streamer(self.keras, layout)

    def get_weights(self) -> list[Array]:
        return list(self.keras.get_weights())

    def set_weights(self, weights: Sequence[Array]) -> None:
        self.keras.set_weights(weights)

    def load_weights(self, path: Path) -> None:
        self.keras.load_weights(str(path))

    def save_weights(self, path: Path) -> None:
        self.keras.save_weights(str(path))

    def initialise(self, biases: dict[str, Array], rng: np.random.Generator) -> None:
        initialise(self.keras, biases, rng)

    def predict(self, image: Array) -> list[Array]:
        return [output.numpy()[0] for output in self.forward(tf.constant(image[None]))]

    def stream(self, slabs: Iterable[Array], depth: int, slab: int) -> Iterator[list[Array]]:
        return self._streamer.run(slabs, depth, slab)

    def count_convolutions(self, image: Array) -> ConvolutionCount:
        with self._backend.counting_convolutions() as count:
            tf.function(lambda x: self.forward(x), autograph=False)(tf.constant(image[None]))
        return count

    def optimiser(self, loss: Loss, name: OptimiserName, micro_batch: int) -> Optimiser:
        return Optimiser(self.forward, loss, micro_batch, self._backend.lanes, name)
