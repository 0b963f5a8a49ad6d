"""The largest tiles that a memory budget allows. `benchmarks/apply.py` measures the peaks."""

from math import prod

from napari_metal_trainer.core.arrays.tiling import Tiling
from napari_metal_trainer.core.base import Shape
from napari_metal_trainer.core.errors import InputError
from napari_metal_trainer.core.hardware import Hardware
from napari_metal_trainer.core.words import GB, size_text
from napari_metal_trainer.planning.fitting import METAL_TENSOR_BYTES
from napari_metal_trainer.planning.memory import TileCost

HOST_BYTES = 250 * 10**6
"""What reading and writing take, beside the engine."""
SHARE_OF_FREE = 0.7
HALOS_PER_SIDE = 32
"""In a tile this wide, the overlap costs too little to be worth more memory."""


def plan_tiling(cost: TileCost, hardware: Hardware, limit_gb: float | None) -> Tiling:
    halo = cost.network.reach[-2:]
    rooms = [SHARE_OF_FREE * hardware.free_memory - cost.fixed_bytes]
    if limit_gb is not None:
        rooms.append(limit_gb * GB - HOST_BYTES - cost.fixed_bytes)
    if cost.device.is_gpu and cost.device.index in hardware.gpu_memory:
        shared = cost.fixed_bytes if cost.device.kind == "metal" else 0
        rooms.append(SHARE_OF_FREE * hardware.gpu_memory[cost.device.index] - shared)
    areas = [min(rooms) / cost.bytes_per_pixel, (HALOS_PER_SIDE * max(*halo, 32)) ** 2]
    if cost.device.is_gpu:
        largest = min(METAL_TENSOR_BYTES, hardware.max_buffer or METAL_TENSOR_BYTES)
        areas.append(largest / 2 / cost.tensor_bytes_per_pixel)
    return Tiling.of(cost.network, max(0, int(min(areas))))


def refuse_low_limit(cost: TileCost, tile: Shape, limit_gb: float | None) -> None:
    needed = HOST_BYTES + cost.fixed_bytes + cost.bytes_per_pixel * prod(tile)
    if limit_gb is not None and needed > limit_gb * GB:
        raise InputError(
            f"Even with the smallest tiles this model needs about {size_text(needed)} of memory, "
            f"and the limit is {size_text(limit_gb * GB)}. Raise the limit."
        )
