"""A running average of the weights, which is judged and kept in their place.

At a high learning rate the weights jump about, and so does their held-out loss. The lowest loss
would then go to a lucky moment, whose outlines can be far worse than those of the final weights.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from napari_metal_trainer.core.base import Array
from napari_metal_trainer.core.plan import AVERAGED_SHARE

STEPS_BETWEEN_UPDATES = 5  # each copies the weights from the device


class WeightAverage:
    def __init__(self, model: Any) -> None:
        self._model = model
        self.weights: list[Array] = []
        """Empty at first, while the share that is averaged is shorter than one update."""

    def update(self, step: int) -> None:
        """Polynomial decay (Shamir and Zhang 2013), which suits a run of any length."""
        newest_share = STEPS_BETWEEN_UPDATES / (AVERAGED_SHARE * step)
        if step % STEPS_BETWEEN_UPDATES or newest_share > 1:
            return
        newest = self._model.get_weights()
        pairs = zip(self.weights or newest, newest, strict=True)
        self.weights = [old + newest_share * (new - old) for old, new in pairs]

    @contextmanager
    def in_place(self) -> Iterator[None]:
        """Lends the model the average, and then gives it its own weights back."""
        if not self.weights:
            yield
            return
        own = self._model.get_weights()
        self._model.set_weights(self.weights)
        try:
            yield
        finally:
            self._model.set_weights(own)
