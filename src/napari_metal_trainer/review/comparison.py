"""The earlier run that a run is compared with."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any

from napari_metal_trainer.core.errors import InputError
from napari_metal_trainer.core.run.folder import RunFolder
from napari_metal_trainer.core.run.record import RunRecord
from napari_metal_trainer.core.run.scores import Scores
from napari_metal_trainer.review.held_out import HeldOut

MOST_CANDIDATES = 50
_CAVEATS = {
    "images": "The previous run held out other data, so its scores cannot be compared with these.",
    "labels": "The held-out labels have changed since the previous run, so a difference in the "
    "scores may come from the labels and not from the model.",
    "parts": "The previous run was judged on other parts of the same held-out data, so its "
    "scores compare only roughly.",
    "unknown": "The previous run's held-out data are gone, so they may have differed from these.",
}


@dataclass(frozen=True)
class Previous:
    folder: RunFolder
    scores: Scores
    is_parent: bool
    """This run started from its model."""
    difference: str | None

    @property
    def warnings(self) -> list[str]:
        return [_CAVEATS[self.difference]] if self.difference else []

    def to_dict(self) -> dict[str, Any]:
        return {
            "run": str(self.folder.path),
            "started_from": self.is_parent,
            "same_held_out_data": self.difference is None,
            "held_out_loss": self.scores.held_out_loss,
        }


def previous_run(held_out: HeldOut, others: Iterable[RunFolder]) -> Previous | None:
    """The run that this one started from, or else the first earlier one on the same images."""
    record = held_out.folder.read_record()
    if (start := record.settings.start_from) is not None:
        for folder in (RunFolder(start), RunFolder(start.parent)):
            if scores := _earlier_scores(folder, held_out.folder, record):
                return Previous(folder, scores, True, _difference(held_out, folder))
    scored = (
        (f, scores) for f in others if (scores := _earlier_scores(f, held_out.folder, record))
    )
    for folder, scores in islice(scored, MOST_CANDIDATES):
        with suppress(InputError):
            if _images(HeldOut(folder)) == _images(held_out):
                return Previous(folder, scores, False, _difference(held_out, folder))
    return None


def _earlier_scores(folder: RunFolder, own: RunFolder, record: RunRecord) -> Scores | None:
    with suppress(OSError, ValueError):
        other = folder.read_record()
        earlier = datetime.fromisoformat(other.created) <= datetime.fromisoformat(record.created)
        if (
            earlier
            and other.plan.method == record.plan.method
            and not own.path.samefile(folder.path)
        ):
            return other.scores
    return None


def _images(held_out: HeldOut) -> set[object]:
    return {(sample.name, sample.shape) for sample in held_out.dataset.samples}


def _difference(held_out: HeldOut, folder: RunFolder) -> str | None:
    try:
        other = HeldOut(folder)
        if difference := held_out.difference(other):
            return difference
        return None if _judged(held_out) == _judged(other) else "parts"
    except InputError:
        return "unknown"


def _judged(held_out: HeldOut) -> list[Any]:
    blocks = held_out.dataset.held_out
    return sorted((blocks[c.block].origin, c.origin, c.shape) for c in held_out.results.crops)
