"""Facts about the machine."""

from typing import Literal

from napari_metal_trainer.core.base import Frozen
from napari_metal_trainer.core.errors import InputError


class Device(Frozen):
    kind: Literal["cpu", "metal", "cuda"]
    name: str
    index: int = 0

    @property
    def is_gpu(self) -> bool:
        return self.kind != "cpu"

    @property
    def choice(self) -> str:
        """The value of the `device` setting that picks it."""
        return f"gpu:{self.index}" if self.is_gpu else "cpu"


CPU = Device(kind="cpu", name="CPU")


class Probe(Frozen):
    """What the engine finds once TensorFlow is imported."""

    gpus: tuple[Device, ...]
    onednn: bool
    versions: dict[str, str]


class Hardware(Frozen):
    gpus: tuple[Device, ...] = ()
    onednn: bool
    cores: int
    """The cores really available: affinity, container quota, Apple's performance cores."""
    level3_cache: int = 0
    free_memory: int
    """Bytes of RAM that the engine may take, the container's limit included."""
    gpu_memory: dict[int, int] = {}  # noqa: RUF012  (pydantic copies it)
    """By GPU index: Metal's working set less this process's share, or free CUDA memory."""
    max_buffer: int | None = None
    """Metal's largest single buffer."""
    free_disk: int | None = None

    def device(self, choice: str) -> Device:
        """The device that a `device` setting names. Auto is the first GPU, until its trial."""
        if choice == "cpu" or (choice == "auto" and not self.gpus):
            return CPU
        index = int(choice.partition(":")[2] or 0)
        if index >= len(self.gpus):
            found = ", ".join(f"{gpu.choice} ({gpu.name})" for gpu in self.gpus) or "none"
            raise InputError(
                f"The device '{choice}' was not found. GPUs found: {found}. Choose Auto or CPU."
            )
        return self.gpus[index]
