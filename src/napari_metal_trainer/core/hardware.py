"""Facts about the machine."""

from typing import Literal

from napari_metal_trainer.core.base import Frozen
from napari_metal_trainer.core.errors import InputError
from napari_metal_trainer.core.settings import BackendName

BACKEND_TITLES: dict[BackendName, str] = {"tensorflow": "TensorFlow", "pytorch": "PyTorch"}
"""In the order in which the CPU prefers them."""
PACKAGES: dict[BackendName, tuple[str, ...]] = {
    "tensorflow": ("tensorflow", "tensorflow-macos", "tensorflow-metal", "numba", "numpy"),
    "pytorch": ("torch", "numba", "numpy"),
}
"""Those whose versions are worth recording."""


class Device(Frozen):
    """A processor, as one back end reaches it."""

    kind: Literal["cpu", "metal", "cuda"]
    name: str
    index: int = 0
    backend: BackendName = "tensorflow"

    @property
    def title(self) -> str:
        return self.name if self.backend == "tensorflow" else f"{self.name} (PyTorch)"

    @property
    def cpu(self) -> "Device":
        return CPU.replace(backend=self.backend)

    @property
    def is_gpu(self) -> bool:
        return self.kind != "cpu"

    @property
    def choice(self) -> str:
        """The value of the `device` setting that picks it."""
        return f"gpu:{self.index}" if self.is_gpu else "cpu"


CPU = Device(kind="cpu", name="CPU")


class Probe(Frozen):
    """What the engines find once their frameworks are imported."""

    gpus: tuple[Device, ...]
    onednn: bool
    versions: dict[str, str]
    backends: tuple[BackendName, ...] = ("tensorflow",)


class Hardware(Frozen):
    backends: tuple[BackendName, ...] = ("tensorflow",)
    """Those that are installed and allowed."""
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
            return CPU.replace(backend=self.backends[0])
        index = int(choice.partition(":")[2] or 0)
        if not (matching := [gpu for gpu in self.gpus if gpu.index == index]):
            found = ", ".join(f"{gpu.choice} ({gpu.title})" for gpu in self.gpus) or "none"
            raise InputError(
                f"The device '{choice}' was not found. GPUs found: {found}. Choose Auto or CPU."
            )
        return matching[0]
