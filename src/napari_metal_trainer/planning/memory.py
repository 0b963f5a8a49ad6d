"""Estimates the engine's peak memory. `benchmarks/memory.py` holds it against measurements."""

from dataclasses import dataclass
from math import ceil, prod

from napari_metal_trainer.core.arrays.boxes import round_up
from napari_metal_trainer.core.base import Shape
from napari_metal_trainer.core.hardware import Hardware
from napari_metal_trainer.core.jobs.workload import (
    PREFETCHED_BATCHES,
    RESIDENT_DATA_BYTES,
    held_out_crop,
    validation_batches,
)
from napari_metal_trainer.core.model.layers import Layer, layers_of
from napari_metal_trainer.core.model.networks import Network
from napari_metal_trainer.core.plan import Attempt
from napari_metal_trainer.core.run.dataset import DataFacts

FLOAT = 4
MOST_UNFOLDING = 25  # times a layer's tensors; beyond it TensorFlow takes a leaner kernel
# Fitted to the benchmark's `fit` half.
RUNTIME = {"stardist": 640 * 10**6, "n2v": 600 * 10**6}
PLAIN_KERNEL_BUFFERS = 100 * 10**6  # without oneDNN
NUMBA_COMPILER = 50 * 10**6  # for 3D rays
UNFOLDED_SHARE = 0.8  # the rest reuses what the backward pass has freed
KEPT_SHARE = 0.7  # TensorFlow fuses some layers, and frees some outputs early
SLACK_SHARE, MOST_SLACK = 0.5, 200 * 10**6  # the allocator holds on to small blocks only

RUNTIME_PART = "TensorFlow and libraries"
DEVICE_PARTS = (
    "weights and optimiser", "activations and gradients", "convolution workspace",
    "held-out prediction",
)  # fmt: skip
WEIGHT_COPIES = 10  # weights, gradients and their sums, two moments, the best, a checkpoint's


@dataclass(frozen=True)
class Workload:
    network: Network
    facts: DataFacts
    batch: int
    attempt: Attempt
    hardware: Hardware

    @property
    def layers(self) -> list[Layer]:
        return layers_of(self.network, self.attempt.patch)

    @property
    def folds(self) -> bool:
        return self.attempt.layout == "folded" and self.network.ndim == 3

    @property
    def largest_tensor(self) -> int:
        """In bytes, during a training step."""
        values = max(max(layer.values, self._shifted(layer)) for layer in self.layers)
        return FLOAT * self.attempt.micro_batch * values

    def parts(self) -> dict[str, int]:
        layers, micro_batch = self.layers, self.attempt.micro_batch
        activations = FLOAT * micro_batch * self._kept_values(layers)
        workspace = FLOAT * max(self._workspace(layer, micro_batch) for layer in layers)
        crops = {
            held_out_crop(shape, self.attempt.patch, micro_batch)
            for shape in self.facts.held_out_shapes
        }
        prediction = max(map(self.prediction_bytes, crops))
        working, batch = max(prediction, activations + workspace), self._batch_bytes(layers)
        parts = {
            RUNTIME_PART: self._runtime_bytes,
            "weights and optimiser": WEIGHT_COPIES * weight_bytes(self.network),
            "activations and gradients": activations,
            "convolution workspace": workspace,
            "targets and queued batches": (PREFETCHED_BATCHES + 2) * batch,
            "held-out batches": validation_batches(batch) * batch,
            # It runs between steps, and reuses the memory that they have freed.
            "held-out prediction": working - activations - workspace,
            "freed but not returned": min(SLACK_SHARE * max(activations, prediction), MOST_SLACK),
            "staged data": self.facts.staged_bytes
            * (self.facts.staged_bytes <= RESIDENT_DATA_BYTES),
        }
        return {name: int(size) for name, size in parts.items()}

    @property
    def _runtime_bytes(self) -> int:
        compiles = self.network.method == "stardist" and self.network.ndim == 3
        extras = PLAIN_KERNEL_BUFFERS * (not self.hardware.onednn) + NUMBA_COMPILER * compiles
        return RUNTIME[self.network.method] + extras

    def prediction_bytes(self, shape: Shape) -> float:
        """Above the runtime and the weights, to predict an image in one piece."""
        layers = layers_of(self.network, round_up(shape, self.network.size_multiple))
        return FLOAT * max(
            prod(layer.shape) * (layer.in_channels + 3 * layer.channels) + self._shifted(layer)
            for layer in layers
        )

    def _kept_values(self, layers: list[Layer]) -> float:
        values = [layer.values for layer in layers if layer.kind != "norm"]
        return KEPT_SHARE * (sum(values) + 2 * max(values))

    def _shifted(self, layer: Layer) -> int:
        """The values in a folded convolution's shifted copies of its input."""
        if not (self.folds and layer.kernel):
            return 0
        return prod(layer.shape) * layer.in_channels * layer.kernel[0]

    def _workspace(self, layer: Layer, micro_batch: int) -> float:
        if not layer.kernel:
            return 0
        if self.folds:
            return micro_batch * self._shifted(layer)
        if self.hardware.onednn or self.attempt.device.is_gpu or self.network.ndim == 2:
            return micro_batch * prod(layer.shape) * (layer.in_channels + layer.channels)
        return UNFOLDED_SHARE * self._unfolded(layer, micro_batch)

    def _unfolded(self, layer: Layer, micro_batch: int) -> int:
        """TensorFlow's own 3D gradients unfold whole patches, as many as fill the cache."""
        patch = prod(layer.shape) * prod(layer.kernel) * layer.in_channels
        patches = max(1, ceil(self.hardware.level3_cache / (FLOAT * (patch + layer.values))))
        tensors = micro_batch * prod(layer.shape) * (layer.in_channels + layer.channels)
        lean = patches * patch // tensors > MOST_UNFOLDING
        return patch * (1 if lean else min(patches, micro_batch))

    def _batch_bytes(self, layers: list[Layer]) -> int:
        """The images, a target for every output value, and the weights of the loss."""
        image, head = prod(self.attempt.patch) * self.network.channels, layers[-1]
        return FLOAT * self.batch * (image + prod(head.shape) * (head.channels + 2))


def weight_bytes(network: Network) -> int:
    return FLOAT * sum(layer.kernel_weights for layer in layers_of(network, network.size_multiple))
