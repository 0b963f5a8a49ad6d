"""A run's loss curves, laid out for the report's SVG."""

from dataclasses import dataclass, field
from math import floor, log10

import numpy as np
from pydantic import ValidationError

from napari_metal_trainer.core import events
from napari_metal_trainer.core.run.folder import RunFolder

LEFT, RIGHT, TOP, BOTTOM = 56, 780, 12, 220
MOST_STEPS_READ = 4000
POINTS = 200
_STEP = b'{"event":"step"'
_RARE = tuple(b'{"event":"%s"' % name for name in (b"started", b"validation", b"fallback"))

Point = tuple[float, float]


@dataclass
class Curves:
    training: list[Point] = field(default_factory=list)
    held_out: list[Point] = field(default_factory=list)
    fallbacks: list[int] = field(default_factory=list)

    def add(self, event: events.Event) -> None:
        match event:
            case events.Started():  # later steps were lost, and are trained again
                self.training = [p for p in self.training if p[0] <= event.step]
                self.held_out = [p for p in self.held_out if p[0] <= event.step]
            case events.Step():
                self.training.append((event.step, event.loss))
            case events.Validation():
                self.held_out.append((event.step, event.loss))
            case events.Fallback():
                self.fallbacks.append(event.step)


def read_curves(folder: RunFolder, steps: int) -> Curves:
    """Parses a bounded number of steps: an overnight run has hundreds of thousands."""
    curves, every = Curves(), 1 + steps // MOST_STEPS_READ
    if not folder.events_file.exists():
        return curves
    with folder.events_file.open("rb") as file:
        for number, line in enumerate(file):
            if line.startswith(_RARE) or (number % every == 0 and line.startswith(_STEP)):
                try:
                    curves.add(events.parse_event(line))
                except ValidationError:
                    continue  # torn by a power cut
    return curves


class Chart:
    """Losses on a logarithmic axis, in the SVG's own coordinates."""

    left, right, top, bottom = LEFT, RIGHT, TOP, BOTTOM

    def __init__(self, curves: Curves) -> None:
        parts = np.array_split(np.array(curves.training), min(POINTS, len(curves.training)))
        training = [(part[:, 0].mean(), part[:, 1].mean()) for part in parts]
        losses = [loss for _, loss in training + curves.held_out if loss > 0] or [1.0]
        self._low, self._high = min(losses) / 1.08, max(losses) * 1.08
        self._last = max(1, *(p[0] for p in curves.training + curves.held_out), *curves.fallbacks)
        self.training, self.held_out = self._line(training), self._line(curves.held_out)
        self.fallbacks = [self.x(step) for step in curves.fallbacks]
        gap = max(1, _round_number(self._last / 5))
        self.x_ticks = [(self.x(n), f"{n:,.0f}") for n in np.arange(0, self._last + 1, gap)]
        levels = {float(f"{n:.2g}") for n in np.geomspace(self._low, self._high, 7)[1:-1]}
        self.y_ticks = [(self.y(n), f"{n:g}") for n in levels if self._low <= n <= self._high]

    def x(self, step: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * step / self._last, 1)

    def y(self, loss: float) -> float:
        share = log10(max(loss, self._low) / self._low) / log10(self._high / self._low)
        return round(BOTTOM - (BOTTOM - TOP) * share, 1)

    def _line(self, points: list[Point]) -> str:
        return " ".join(f"{self.x(step)},{self.y(loss)}" for step, loss in points)


def _round_number(about: float) -> float:
    unit = 10.0 ** floor(log10(about))
    return min((n * unit for n in (1, 2, 5, 10)), key=lambda n: abs(n - about))
