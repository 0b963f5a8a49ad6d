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
    # A virtual machine gives several generations one name, so the numbers are part of it.
    pattern = r"cpu family\s*: (.*)\nmodel\s*: (.*)\nmodel name\s*: (.*)"
    found = re.search(pattern, info.read_text()) if info.exists() else None
    name = found.expand(r"\3 (family \1, model \2)") if found else platform.machine()
    return f"{name}, {available_cores()} cores"
