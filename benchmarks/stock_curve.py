"""What stock.py keeps of a long training, for time_to_quality.py to compare against."""

import platform
import re
from pathlib import Path

from napari_metal_trainer.core.base import Frozen
from napari_metal_trainer.supervisor.machine import available_cores


class StockCurve(Frozen):
    processor: str
    step_seconds: float
    score_after_steps: dict[int, float]

    @staticmethod
    def file(case: str) -> Path:
        return Path(__file__).with_name("stock_curves") / f"{case}.json"

    @property
    def score_after_minutes(self) -> dict[float, float]:
        return {n * self.step_seconds / 60: score for n, score in self.score_after_steps.items()}


def processor() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{named[1] if named else platform.machine()}, {available_cores()} cores"
