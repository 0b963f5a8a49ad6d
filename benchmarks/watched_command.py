"""The product's command line, run from outside, while nvidia-smi watches the first GPU."""

import json
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from statistics import fmean
from typing import Any

QUERY = "--query-gpu=utilization.gpu,memory.used", "--format=csv,noheader,nounits", "--id=0"
Event = dict[str, Any]


class Command:
    """Times are seconds since the command was given."""

    def __init__(
        self, *arguments: object, hear: Callable[[Event, int], None] | None = None
    ) -> None:
        """`hear` gets each event, and the command's process id."""
        self.events: list[Event] = []
        self._readings: list[tuple[float, int, int]] = []
        line = [sys.executable, "-m", "napari_metal_trainer", *map(str, arguments), "--json"]
        with subprocess.Popen(["nvidia-smi", *QUERY, "-lms", "50"], stdout=subprocess.PIPE) as smi:
            self._start = time.monotonic()
            threading.Thread(target=self._read, args=[smi.stdout], daemon=True).start()
            with subprocess.Popen(line, stdout=subprocess.PIPE) as command:
                for text in command.stdout:
                    self.events.append(json.loads(text) | {"at": time.monotonic() - self._start})
                    if hear:
                        hear(self.events[-1], command.pid)
            self.seconds = time.monotonic() - self._start
            smi.terminate()
        if command.returncode:
            raise RuntimeError(f"{' '.join(line)} ended with {self.events[-1:]}")

    def _read(self, lines: Any) -> None:
        for line in lines:
            self._readings.append((time.monotonic() - self._start, *map(int, line.split(b","))))

    def of(self, kind: str) -> list[Event]:
        return [event for event in self.events if event["event"] == kind]

    @property
    def steps_a_second(self) -> float:
        """From the first step to the last, with the batches, validations and checkpoints."""
        first, *_, last = self.of("step")
        return (last["step"] - first["step"]) / (last["at"] - first["at"])

    @property
    def busy(self) -> float:
        """The share of that time in which the GPU ran a kernel."""
        first, *_, last = (step["at"] for step in self.of("step"))
        return fmean(percent for at, percent, _ in self._readings if first < at < last) / 100

    @property
    def gpu_bytes(self) -> int:
        """The most that the card had in use, beyond what it had at the start."""
        return 2**20 * (max(used for *_, used in self._readings) - self._readings[0][2])

    @property
    def timeline(self) -> str:
        firsts: dict[str, float] = {}
        for event in self.events:
            firsts.setdefault(event.get("phase", event["event"]), event["at"])
        return ", ".join(f"{name} {at:.1f}" for name, at in firsts.items())
