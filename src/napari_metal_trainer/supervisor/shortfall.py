"""Notices when fallbacks leave too little training in a time budget."""

import math
from collections import deque
from statistics import median

from napari_metal_trainer.core.events import Notice, Step
from napari_metal_trainer.core.plan import Plan

STEPS_TO_JUDGE = 8
TOO_LITTLE = 0.5
MOST_BUDGETS_OFFERED = 10


class Shortfall:
    def __init__(self, plan: Plan) -> None:
        self._minutes = plan.minutes
        self._expected = 60 * (plan.minutes or 0) / plan.step_seconds
        self._paces: deque[float] = deque(maxlen=STEPS_TO_JUDGE)
        self._projected = 0.0
        self._fell_back = self._told = False

    def fell_back(self) -> None:
        self._fell_back = True
        self._paces.clear()

    def waive(self) -> None:
        """The run has shown that it needs no more time."""
        self._told = True

    def observe(self, step: Step) -> Notice | None:
        self._paces.append(step.seconds)
        self._projected = step.step + step.seconds_left / median(self._paces)
        if len(self._paces) < STEPS_TO_JUDGE:
            return None
        if not self._fell_back:
            self._expected = self._projected
        return self.notice()

    def notice(self) -> Notice | None:
        """Given once at the most."""
        if self._told or not (self._minutes and self._fell_back and self._paces):
            return None
        if self._projected >= TOO_LITTLE * self._expected:
            return None
        self._told = True
        lacking = (self._expected - self._projected) * median(self._paces) / 60
        minutes = math.ceil(min(lacking, MOST_BUDGETS_OFFERED * self._minutes))
        return Notice(
            message=f"After the fallback, the time budget holds only about "
            f"{self._projected / self._expected:.0%} of the planned training. "
            f"Another {minutes} min would give a better model.",
            offer_minutes=minutes,
        )
