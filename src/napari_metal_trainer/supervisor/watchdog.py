"""Tells a frozen or leaking engine from a slow one. It is given the time; it reads no clock."""

from collections import defaultdict, deque
from dataclasses import dataclass
from statistics import median

from napari_metal_trainer.core.events import PHASE_TEXT, Event, Phase, PhaseName, Step
from napari_metal_trainer.core.failures import Failure
from napari_metal_trainer.core.words import size_text

LONGEST_TICK = 2.0
"""A longer gap between two readings means that the whole machine slept or stalled."""
IDLE_CORES = 0.01
PACE_MARGIN = 8
"""A phase may stay silent for this many times its usual silence."""
BUSY_PATIENCE = 20
"""In timeouts, for an engine that is silent but computing."""
GPU_PATIENCE = 1.5
"""In timeouts, for a GPU: waiting for one looks the same whether it works or hangs."""
SLOW_START_SECONDS, LONGEST_SCAN = 20, 300
COLLAPSE = 10
STEPS_FOR_PACE = 10
LEAK_LEVEL = 0.9
LEAK_GROWTH = 1.15


@dataclass(frozen=True)
class Limits:
    freeze_timeout: float = 30.0
    memory: int | None = None


@dataclass(frozen=True)
class Reading:
    time: float
    cpu_seconds: float
    memory: int
    free_memory: int
    others_busy: bool
    """Other programs are taking the cores."""


class Watchdog:
    def __init__(self, limits: Limits, on_gpu: bool) -> None:
        self._limits = limits
        self._on_gpu = on_gpu
        self._phase: PhaseName = "import"
        self._silences: dict[PhaseName, deque[float]] = defaultdict(lambda: deque(maxlen=50))
        self._last: Reading | None = None
        self._silent = self._idle = self._crawling = 0.0
        self._steps: deque[float] = deque(maxlen=STEPS_FOR_PACE)
        self._usual_step: float | None = None
        self._settled_memory: int | None = None

    @property
    def phase(self) -> PhaseName:
        return self._phase

    @property
    def is_loading_slowly(self) -> bool:
        return self._phase == "import" and self._silent > SLOW_START_SECONDS

    def observe(self, event: Event) -> None:
        self._silences[self._phase].append(self._silent)
        self._silent = self._idle = 0.0
        if isinstance(event, Phase):
            # By the end of its first validation the engine has all that it needs.
            if self._phase == "validation" and self._last and self._settled_memory is None:
                self._settled_memory = self._last.memory
            self._phase = event.phase
        elif isinstance(event, Step) and self._phase == "step":
            self._steps.append(event.seconds)
            if len(self._steps) == STEPS_FOR_PACE and self._usual_step is None:
                self._usual_step = median(self._steps)

    def check(self, reading: Reading) -> Failure | None:
        last, self._last = self._last or reading, reading
        elapsed = min(reading.time - last.time, LONGEST_TICK)
        self._silent += elapsed
        working = reading.cpu_seconds - last.cpu_seconds > IDLE_CORES * elapsed
        self._idle = 0.0 if working else self._idle + elapsed
        self._crawling = self._crawling + elapsed if self._is_crawling(reading) else 0.0
        return self._memory_failure(reading) or self._freeze()

    def _is_crawling(self, reading: Reading) -> bool:
        if self._usual_step is None or reading.others_busy:
            return False
        return min(list(self._steps)[-3:]) > COLLAPSE * self._usual_step

    def _freeze(self) -> Failure | None:
        timeout, who = self._limits.freeze_timeout, "The GPU" if self._on_gpu else "The engine"
        if self._crawling > timeout:
            evidence = f"steps over {COLLAPSE} times slower for {self._crawling:.0f} s"
            return Failure(kind="freeze", message=f"{who} slowed to a crawl", evidence=evidence)
        usual = PACE_MARGIN * max(self._silences[self._phase], default=0.0)
        if self._phase == "import":  # while macOS scans new libraries, the engine looks idle
            frozen = self._silent > max(BUSY_PATIENCE * timeout, LONGEST_SCAN)
        elif self._on_gpu:
            spinning = GPU_PATIENCE if self._phase == "step" else BUSY_PATIENCE / 4
            frozen = self._idle > max(GPU_PATIENCE * timeout, usual)
            frozen |= self._silent > max(spinning * timeout, usual)
        else:
            frozen = self._idle > timeout or self._silent > max(BUSY_PATIENCE * timeout, usual)
        if not frozen:
            return None
        evidence = f"no sign of life for {self._silent:.0f} s ({PHASE_TEXT[self._phase]})"
        return Failure(kind="freeze", message=f"{who} froze", evidence=evidence)

    def _memory_failure(self, reading: Reading) -> Failure | None:
        room = reading.memory + reading.free_memory
        limit = min(room, self._limits.memory or room)
        evidence = f"{size_text(reading.memory)} of {size_text(limit)}"
        if reading.memory > limit:
            return Failure(kind="memory", message="Memory ran out", evidence=evidence)
        if self._settled_memory is None or self._phase != "step":
            return None
        if reading.memory > max(LEAK_LEVEL * limit, LEAK_GROWTH * self._settled_memory):
            return Failure(kind="leak", message="Memory kept growing", evidence=evidence)
        return None
