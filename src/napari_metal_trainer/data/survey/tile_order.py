"""The order in which tiles are read, so that stopping early leaves a fair sample."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from napari_metal_trainer.core.errors import CancelledError
from napari_metal_trainer.core.events import Listener, Progress
from napari_metal_trainer.data.geometry import Box, Tiling
from napari_metal_trainer.data.survey.split import HeldOut

_MOST_TILES = 20_000


@dataclass(frozen=True)
class Pace:
    """Tells the caller how far the work is, and lets them end it."""

    stop: threading.Event | None
    on_event: Listener

    def check(self) -> None:
        if self.stop is not None and self.stop.is_set():
            raise CancelledError("Cancelled while reading the images.")

    def report(self, done: int, total: int, message: str) -> None:
        self.check()
        self.on_event(Progress(done=done, total=total, message=message))


def shuffled_tiles(
    areas: Sequence[tuple[int, Tiling]], seed: int, earlier: HeldOut
) -> Iterator[tuple[int, Box]]:
    """Sample numbers and tiles. Those that an earlier run held out come first."""
    ends = np.cumsum([len(tiling) for _, tiling in areas], dtype=np.int64)
    total = int(ends[-1]) if areas else 0
    numbers = np.random.default_rng(seed).choice(total, min(total, _MOST_TILES), replace=False)
    first = {
        int(end) - len(tiling) + number: None
        for (sample, tiling), end in zip(areas, ends, strict=True)
        for box in earlier.get(sample, [])
        for number in tiling.overlapping(box)
    }
    for number in first | dict.fromkeys(numbers.tolist()):
        area = int(np.searchsorted(ends, number, "right"))
        sample, tiling = areas[area]
        yield sample, tiling.tile(number - int(ends[area]) + len(tiling))
