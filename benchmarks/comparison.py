"""What is kept of one case: the product's runs, and the stock libraries' long training."""

import platform
import re
from pathlib import Path

from pydantic import Field

from napari_metal_trainer.core.base import Frozen
from napari_metal_trainer.supervisor.machine.resources import available_cores

FOLDER = Path(__file__).with_name("comparisons")


class Comparison(Frozen):
    case: str
    processor: str = ""
    stock_step_seconds: float | None = None
    """On that processor, idle, beside the product's runs."""
    product_minutes_and_scores: tuple[tuple[float, float], ...] = ()
    stock_score_after_steps: dict[int, float] = Field(default_factory=dict)
    """By steps, which teach the same on any machine, however busy."""

    @classmethod
    def kept(cls, case: str) -> "Comparison":
        file = FOLDER / f"{case}.json"
        return cls.load(file) if file.exists() else cls(case=case)

    def keep(self) -> None:
        FOLDER.mkdir(exist_ok=True)
        self.save(FOLDER / f"{self.case}.json")

    @property
    def stock_score_after_minutes(self) -> dict[float, float]:
        assert self.stock_step_seconds is not None
        scores = sorted(self.stock_score_after_steps.items())
        return {steps * self.stock_step_seconds / 60: score for steps, score in scores}


def processor() -> str:
    info = Path("/proc/cpuinfo")
    # A virtual machine gives several generations one name, so the numbers are part of it.
    pattern = r"cpu family\s*: (.*)\nmodel\s*: (.*)\nmodel name\s*: (.*)"
    found = re.search(pattern, info.read_text()) if info.exists() else None
    name = found.expand(r"\3 (family \1, model \2)") if found else platform.machine()
    return f"{name}, {available_cores()} cores"
