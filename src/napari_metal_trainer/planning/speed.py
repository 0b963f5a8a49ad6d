"""Which layout suits a device, and a first guess at its speed."""

from napari_metal_trainer.core.hardware import Device, Hardware
from napari_metal_trainer.core.settings import Layout

# Training FLOP/s. The GPUs' are cautious guesses: none has been measured.
GPU_RATE = {"metal": 400e9, "cuda": 2000e9}
CORE_RATE = {True: 70e9, False: 25e9}  # with and without oneDNN
STEP_OVERHEAD_SECONDS = 0.008


def best_layout(device: Device, onednn: bool) -> tuple[Layout, str]:
    if device.kind == "metal":
        return "folded", "Apple's GPU has 2D kernels only; this runs the same network with them."
    if device.kind == "cpu" and not onednn:
        return "folded", "On this CPU TensorFlow's 2D kernels are faster than its 3D ones."
    return "native", "This device has fast 3D kernels."


def step_seconds(flops: int, device: Device, hardware: Hardware, threads: int) -> float:
    # Small steps keep only so many cores busy.
    rate = GPU_RATE[device.kind] if device.is_gpu else CORE_RATE[hardware.onednn] * threads**0.8
    return float(STEP_OVERHEAD_SECONDS + flops / rate)
