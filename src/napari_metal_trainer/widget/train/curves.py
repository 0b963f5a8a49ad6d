"""The numbers behind the loss plot."""

from dataclasses import dataclass, field

import numpy as np

from napari_metal_trainer.core.base import Array
from napari_metal_trainer.core.events import Fallback, Started, Step, Validation

Point = tuple[float, float]
MOST_POINTS = 4000
SMOOTHED_SHARE = 0.04


@dataclass
class Curves:
    training: list[Point] = field(default_factory=list)
    held_out: list[Point] = field(default_factory=list)
    best: Point | None = None
    fallbacks: list[Fallback] = field(default_factory=list)

    def add(self, event: object) -> None:
        if isinstance(event, Step):
            self.training.append((event.step, event.loss))
            if len(self.training) > MOST_POINTS:
                self._thin()
        elif isinstance(event, Validation):
            self.held_out.append((event.step, event.loss))
            self.best = self.held_out[-1] if event.best else self.best
        elif isinstance(event, Fallback):
            self.fallbacks.append(event)
        elif isinstance(event, Started):  # later steps are trained again
            self.training = [point for point in self.training if point[0] <= event.step]
            self.held_out = [point for point in self.held_out if point[0] <= event.step]
            if self.best not in self.held_out:
                self.best = min(self.held_out, key=lambda point: point[1], default=None)

    def smoothed(self) -> tuple[Array, Array]:
        """Steps and the running mean of their loss, which alone jumps from batch to batch."""
        steps, losses = np.reshape(self.training, (-1, 2)).T
        index = np.arange(len(steps))
        reach = np.minimum(int(SMOOTHED_SHARE * len(steps)), index // 3)  # the first drop is steep
        low, high = index - reach, np.minimum(index + reach + 1, len(steps))
        sums = np.concatenate([[0], np.cumsum(losses)])
        return steps, (sums[high] - sums[low]) / (high - low)

    def limits(self) -> tuple[float, float]:
        """Without the first losses, whose size would flatten all that follows."""
        steps, losses = self.smoothed()
        settled = losses[steps >= steps[-1] / 20] if len(steps) else losses
        shown = [*settled, *(loss for _, loss in self.held_out)] or [0, 1]
        return float(min(shown)), float(max(shown))

    def _thin(self) -> None:
        """Means over equal spans of steps, so that a run of days draws as fast as a short one."""
        steps, losses = np.transpose(self.training)
        spans = (steps / steps[-1] * (MOST_POINTS // 2)).astype(int)
        counts = np.bincount(spans)
        means = [
            np.bincount(spans, values)[counts > 0] / counts[counts > 0]
            for values in (steps, losses)
        ]
        self.training = list(zip(means[0].tolist(), means[1].tolist(), strict=True))
