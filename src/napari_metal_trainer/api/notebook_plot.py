"""A run's losses as a small SVG, in the notebook's own text colour."""

import math
from dataclasses import dataclass, field

import numpy as np

from napari_metal_trainer.core.events import Event, Fallback, Started, Step, Validation

WIDTH, HEIGHT = 560, 220
LEFT, RIGHT, TOP, BOTTOM = 60, 550, 28, 196
MAX_POINTS = 200
TRAINING_COLOUR, HELD_OUT_COLOUR, FALLBACK_COLOUR = "#3b8fd6", "#e08214", "#d6455d"
Points = list[tuple[float, float]]


@dataclass
class LossCurves:
    training: Points = field(default_factory=list)
    held_out: Points = field(default_factory=list)
    fallbacks: list[int] = field(default_factory=list)

    def add(self, event: Event) -> None:
        if isinstance(event, Step):
            self.training.append((event.step, event.loss))
        elif isinstance(event, Validation):
            self.held_out.append((event.step, event.loss))
        elif isinstance(event, Fallback):
            self.fallbacks.append(event.step)
        elif isinstance(event, Started):
            self.training = [point for point in self.training if point[0] <= event.step]
            self.held_out = [point for point in self.held_out if point[0] <= event.step]

    def svg(self) -> str:
        """Empty until there is a step to draw."""
        training = _averaged([point for point in self.training if point[1] > 0])
        held_out = [point for point in self.held_out if point[1] > 0]
        if not training:
            return ""
        losses = [loss for _, loss in training + held_out]
        axes = _Axes(int(self.training[-1][0]), min(losses) / 1.05, max(losses) * 1.05)
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" '
            f'width="{WIDTH}" style="max-width:100%" role="img" aria-label="Loss by step" '
            f'font-family="sans-serif" font-size="12" fill="currentColor">{axes.frame()}'
            + axes.curve(training, TRAINING_COLOUR)
            + axes.curve(held_out, HELD_OUT_COLOUR)
            + "".join(axes.dot(point, HELD_OUT_COLOUR) for point in held_out[-MAX_POINTS:])
            + "".join(map(axes.mark, self.fallbacks))
            + _text(LEFT, 16, "Training loss", colour=TRAINING_COLOUR)
            + _text(LEFT + 100, 16, "Held-out loss", colour=HELD_OUT_COLOUR)
            + (_text(LEFT + 200, 16, "Fallback", colour=FALLBACK_COLOUR) if self.fallbacks else "")
            + "</svg>"
        )


def _averaged(points: Points) -> Points:
    """Keeps the notebook small however long the run is."""
    if len(points) <= MAX_POINTS:
        return points
    return [tuple(part.mean(axis=0)) for part in np.array_split(np.array(points), MAX_POINTS)]


def _text(
    x: float, y: float, text: str, anchor: str = "start", colour: str = "currentColor"
) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{text}</text>'


@dataclass(frozen=True)
class _Axes:
    """Steps across, the loss upwards on a logarithmic scale."""

    last_step: int
    low: float
    high: float

    def x(self, step: float) -> float:
        return LEFT + (RIGHT - LEFT) * min(step / self.last_step, 1)

    def y(self, loss: float) -> float:
        return BOTTOM - (BOTTOM - TOP) * math.log(loss / self.low, self.high / self.low)

    def frame(self) -> str:
        ticks = np.geomspace(self.low, self.high, 4)
        return (
            f'<path d="M{LEFT} {TOP}V{BOTTOM}H{RIGHT}" fill="none" stroke="currentColor"/>'
            + "".join(_text(LEFT - 6, self.y(tick) + 4, f"{tick:.3g}", "end") for tick in ticks)
            + _text(LEFT, BOTTOM + 16, "0", "middle")
            + _text(RIGHT, BOTTOM + 16, f"step {self.last_step:,}", "end")
        )

    def curve(self, points: Points, colour: str) -> str:
        path = " ".join(f"{self.x(step):.1f},{self.y(loss):.1f}" for step, loss in points)
        return f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="1.5"/>'

    def dot(self, point: tuple[float, float], colour: str) -> str:
        x, y = self.x(point[0]), self.y(point[1])
        return f'<circle cx="{x:.1f}" cy="{y:.1f}" r="2.5" fill="{colour}"/>'

    def mark(self, step: int) -> str:
        line = f"M{self.x(step):.1f} {TOP}V{BOTTOM}"
        return f'<path d="{line}" stroke="{FALLBACK_COLOUR}" stroke-dasharray="4"/>'
