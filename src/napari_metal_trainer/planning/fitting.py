"""Holds a workload against the memory that is really there, and shrinks it until it fits."""

from collections.abc import Iterator
from dataclasses import replace

from napari_metal_trainer.core.base import Shape
from napari_metal_trainer.core.hardware import Hardware
from napari_metal_trainer.core.plan import MemoryEstimate
from napari_metal_trainer.core.words import GB
from napari_metal_trainer.planning.memory import DEVICE_PARTS, Workload

METAL_TENSOR_BYTES = 2**32  # which also keeps float32 under Metal's 2**31 elements


def estimate(workload: Workload, hardware: Hardware, limit_gb: float | None) -> MemoryEstimate:
    parts, device = workload.parts(), workload.attempt.device
    limits = {"free memory": hardware.free_memory}
    if limit_gb is not None:
        limits["your memory limit"] = round(limit_gb * GB)
    if device.is_gpu and (on_gpu := hardware.gpu_memory.get(device.index)) is not None:
        if device.kind == "metal":
            limits["the GPU's share of memory"] = on_gpu
        else:  # a card's own memory holds only part of the peak
            on_host = sum(size for name, size in parts.items() if name not in DEVICE_PARTS)
            limits["free GPU memory"] = on_gpu + on_host
    tightest = min(limits, key=limits.__getitem__)
    return MemoryEstimate(parts=parts, available=limits[tightest], limited_by=tightest)


def tensor_limit(workload: Workload, hardware: Hardware) -> float:
    if workload.attempt.device.kind != "metal":
        return float("inf")
    return min(METAL_TENSOR_BYTES, hardware.max_buffer or METAL_TENSOR_BYTES)


def fits(workload: Workload, hardware: Hardware, limit_gb: float | None) -> bool:
    memory = estimate(workload, hardware, limit_gb)
    small_enough = workload.largest_tensor < tensor_limit(workload, hardware)
    return small_enough and memory.peak <= memory.available


def smaller_patch(patch: Shape, smallest: Shape, multiple: Shape) -> Shape | None:
    """Halve the axis that has the most to spare. None once the patch is as small as it may be."""
    axis = max(range(len(patch)), key=lambda axis: patch[axis] / smallest[axis])
    if patch[axis] <= smallest[axis]:
        return None
    half = max(smallest[axis], patch[axis] // 2 // multiple[axis] * multiple[axis])
    return (*patch[:axis], half, *patch[axis + 1 :])


def shrinking(
    workload: Workload, smallest_patch: Shape, *, micro_batch: bool = True, patch: bool = True
) -> Iterator[Workload]:
    """The workload, then ever smaller ones: first the micro-batch, which changes no result."""
    attempt, multiple = workload.attempt, workload.network.size_multiple
    while True:
        yield replace(workload, attempt=attempt)
        if micro_batch and attempt.micro_batch > 1:
            attempt = attempt.replace(micro_batch=attempt.micro_batch // 2)
        elif patch and (smaller := smaller_patch(attempt.patch, smallest_patch, multiple)):
            attempt = attempt.replace(patch=smaller)
        else:
            return
