"""The largest tiles that a memory budget allows. `benchmarks/apply.py` measures the peaks."""

from dataclasses import dataclass
from functools import cached_property
from math import prod

from napari_metal_trainer.core.arrays.boxes import round_up
from napari_metal_trainer.core.arrays.tiling import Tiling
from napari_metal_trainer.core.base import Shape
from napari_metal_trainer.core.errors import InputError
from napari_metal_trainer.core.hardware import Device, Hardware
from napari_metal_trainer.core.model.layers import Layer, layers_of, reach
from napari_metal_trainer.core.model.networks import Network
from napari_metal_trainer.core.settings import Layout
from napari_metal_trainer.core.words import GB, size_text
from napari_metal_trainer.planning.fitting import METAL_TENSOR_BYTES
from napari_metal_trainer.planning.memory import FLOAT, RUNTIME, weight_bytes

HOST_BYTES = 250 * 10**6
"""What reading and writing take, beside the engine."""
SLAB = 4
SHARE_OF_FREE = 0.7
MARGIN = 1.25
HALOS_PER_SIDE = 32
"""In a tile this wide, the overlap costs too little to be worth more memory."""


@dataclass(frozen=True)
class TileCost:
    """Memory per pixel of a tile's plane. A stack is streamed, so its depth hardly counts."""

    network: Network
    device: Device
    layout: Layout
    onednn: bool

    @property
    def slab(self) -> int:
        return round_up([SLAB], self.network.size_multiple[:1])[0] if self.network.ndim == 3 else 1

    @property
    def fixed_bytes(self) -> int:
        return RUNTIME[self.network.method] + 3 * weight_bytes(self.network)

    @cached_property
    def bytes_per_pixel(self) -> float:
        working = max(map(self._working, self._layers))
        return MARGIN * FLOAT * (working + self._held()) / self._pixels

    @property
    def tensor_bytes_per_pixel(self) -> float:
        values = (
            max(layer.values, self._taken(layer) * self._taps(layer)) for layer in self._layers
        )
        return FLOAT * max(values) / self._pixels

    @cached_property
    def _layers(self) -> list[Layer]:
        patch = (self.slab, *self.network.size_multiple[-2:])
        return layers_of(self.network, patch[-self.network.ndim :])

    @property
    def _pixels(self) -> int:
        return prod(self.network.size_multiple[-2:])

    def _taps(self, layer: Layer) -> int:
        return layer.kernel[0] if len(layer.kernel) == 3 else 1

    def _taken(self, layer: Layer) -> int:
        planes = layer.shape[0] + self._taps(layer) - 1
        return planes * prod(layer.shape[1:]) * layer.in_channels

    def _working(self, layer: Layer) -> float:
        """The values that exist while a layer runs: copies of its input, and of its output."""
        copies = 3.0
        if self._taps(layer) > 1 and self.layout == "folded":
            copies = 1 + self._taps(layer)
        elif self._taps(layer) > 1 and not (self.onednn or self.device.is_gpu):
            copies += prod(layer.kernel)  # TensorFlow's own 3D kernel unfolds its input
        return copies * self._taken(layer) + 3 * layer.values

    def _held(self) -> float:
        """The values that wait meanwhile: skip connections, and each convolution's last planes."""
        skips = [layer for layer in self._layers if layer.kind in ("concatenate", "add")]
        if self.network.ndim == 2:
            return sum(layer.values for layer in skips) / 2
        delay, held = reach(self.network)[0], 0.0
        for layer in self._layers:
            plane = prod(layer.shape[1:])
            held += (self._taps(layer) - 1) * plane * layer.in_channels
            if layer.kind == "add":
                held += layer.values + self.network.depth * plane * layer.channels
            elif layer.kind == "concatenate":
                planes = layer.shape[0] * (1 + delay / self.slab)
                held += planes * plane * (layer.channels - layer.in_channels)
        return held


def plan_tiling(cost: TileCost, hardware: Hardware, limit_gb: float | None) -> Tiling:
    multiple = cost.network.size_multiple[-2:]
    halo = round_up(reach(cost.network)[-2:], multiple)
    rooms = [SHARE_OF_FREE * hardware.free_memory - cost.fixed_bytes]
    if limit_gb is not None:
        rooms.append(limit_gb * GB - HOST_BYTES - cost.fixed_bytes)
    if cost.device.is_gpu and cost.device.index in hardware.gpu_memory:
        shared = cost.fixed_bytes * (cost.device.kind == "metal")
        rooms.append(SHARE_OF_FREE * hardware.gpu_memory[cost.device.index] - shared)
    areas = [min(rooms) / cost.bytes_per_pixel, (HALOS_PER_SIDE * max(*halo, 32)) ** 2]
    if cost.device.is_gpu:
        largest = min(METAL_TENSOR_BYTES, hardware.max_buffer or METAL_TENSOR_BYTES)
        areas.append(largest / 2 / cost.tensor_bytes_per_pixel)
    return Tiling(area=max(0, int(min(areas))), halo=halo, multiple=multiple)


def refuse_low_limit(cost: TileCost, tile: Shape, limit_gb: float | None) -> None:
    needed = HOST_BYTES + cost.fixed_bytes + cost.bytes_per_pixel * prod(tile)
    if limit_gb is not None and needed > limit_gb * GB:
        raise InputError(
            f"Even with the smallest tiles this model needs about {size_text(needed)} of memory, "
            f"and the limit is {size_text(limit_gb * GB)}. Raise the limit."
        )
