"""How a device is best used, and a first guess at its speed."""

from napari_metal_trainer.core.hardware import CPU, Device, Hardware
from napari_metal_trainer.core.plan import Attempt
from napari_metal_trainer.core.settings import Layout, MachineOptions

# Training FLOP/s. A GPU's trial replaces its guess before anything depends on it.
GPU_RATE = {"metal": 150e9, "cuda": 2000e9}
CORE_RATE = {True: 70e9, False: 25e9}  # with and without oneDNN
STEP_OVERHEAD_SECONDS = 0.008


def attempt_on(device: Device, options: MachineOptions, hardware: Hardware) -> Attempt:
    """Without the sizes, which depend on the job."""
    return Attempt(
        device=device,
        layout=best_layout(device, hardware)[0] if options.layout == "auto" else options.layout,
        threads=options.threads or hardware.cores,
    )


def fallbacks_for(options: MachineOptions, hardware: Hardware) -> tuple[Attempt, ...]:
    """Where a job may go when its GPU fails."""
    return (attempt_on(CPU, options, hardware),) if options.allow_cpu_fallback else ()


def best_layout(device: Device, hardware: Hardware) -> tuple[Layout, str]:
    if device.kind == "metal":
        return "folded", "Apple's GPU has 2D kernels only; this runs the same network with them."
    if device.kind == "cpu" and not hardware.onednn:
        return "folded", "On this CPU TensorFlow's 2D kernels are faster than its 3D ones."
    return "native", "This device has fast 3D kernels."


def step_seconds(flops: int, attempt: Attempt, hardware: Hardware) -> float:
    # Small steps keep only so many cores busy.
    on_cpu = CORE_RATE[hardware.onednn] * attempt.threads**0.8
    return float(STEP_OVERHEAD_SECONDS + flops / GPU_RATE.get(attempt.device.kind, on_cpu))
