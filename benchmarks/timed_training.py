"""A training seen from outside: its wall time, its use of the cores, and its time-left figure."""

import time
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import psutil

import napari_metal_trainer as nmt

FIRST_MINUTE = 60
# Nearer the end, one second is a large share of what is left.
LAST_SECONDS = 20


def stolen_seconds() -> float:
    """For each core, how long a virtual machine's host has run others on it. Only Linux says."""
    return getattr(psutil.cpu_times(), "steal", 0) / psutil.cpu_count()


class TimedTraining:
    def __init__(self, out: Path) -> None:
        self._out = out
        self._events: list[tuple[float, Any]] = []

    def __call__(self, settings: Any, *data: Any) -> nmt.Run:
        start, stolen = time.monotonic(), stolen_seconds()

        def note(event: Any) -> None:
            self._events.append((time.monotonic() - start, event))

        self._run = nmt.train(settings, *data, out=self._out, on_event=note)
        self.seconds = time.monotonic() - start
        self._stolen_share = (stolen_seconds() - stolen) / self.seconds
        return self._run

    def __str__(self) -> str:
        record, steps = self._run.record, self._of("step")
        counts = np.diff([step.step for _, step in steps])
        in_steps = np.dot(counts, [step.seconds for _, step in steps[1:]])
        usage = (e for at, e in self._of("usage") if steps[0][0] < at < steps[-1][0])
        text = (
            f"{record.step} steps in {self.seconds:.0f} s, "
            f"held-out loss {record.scores.held_out_loss:.4f}; "
            f"{fmean(e.busy_cores / e.cores for e in usage):.0%} of the cores busy, "
            f"{self._stolen_share:.0%} stolen, "
            f"{in_steps / self.seconds:.0%} of the time in steps"
        )
        errors = [
            abs(step.seconds_left / (self.seconds - at) - 1)
            for at, step in steps
            if FIRST_MINUTE < at < self.seconds - LAST_SECONDS
        ]
        return text + (f", time left within {max(errors):.0%}" if errors else "")

    def _of(self, kind: str) -> list[tuple[float, Any]]:
        return [(at, event) for at, event in self._events if event.event == kind]
