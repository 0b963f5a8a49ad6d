"""What to try next: a pure function of the attempts so far."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from napari_metal_trainer.core.base import Shape
from napari_metal_trainer.core.failures import Failure, FailureKind
from napari_metal_trainer.core.plan import Attempt
from napari_metal_trainer.core.words import shape_text
from napari_metal_trainer.planning.fitting import smaller_patch

ISOLATED_SECONDS = 30 * 60
"""A fault after this much good work is a one-off, and the count of faults starts again."""
MOST_FAULTS = 30
MOST_FRUITLESS_REPEATS = 4
MOST_SLOWDOWNS = 4
SLOWDOWN = 0.2
SHORTEST_LEAK_SECONDS = 20

DOCTOR = "Run the doctor ('Check this machine' in the dock)"
ADVICE: dict[FailureKind, str] = {
    "disk_full": "Make room on the disk and go on; what was saved is whole.",
    "installation": f"{DOCTOR}; it says how to repair the engine.",
    "bad_input": "",
    "bug": "This is a fault in napari-metal-trainer. Please report it with engine.log.",
    "memory": "Close other programs or allow more memory, and try again.",
    "leak": "Close other programs or allow more memory, and try again.",
    "diverged": "Check the images for extreme values, or choose a lower learning rate.",
}
FATAL = ("disk_full", "installation", "bad_input", "bug")


@dataclass(frozen=True)
class Rules:
    others: tuple[Attempt, ...] = ()
    """The devices to move to, in turn, each with its layout. The CPU is last, if it is allowed."""
    smallest_patch: Shape = ()
    patch_multiple: Shape = ()
    tiles: bool = False
    """The patch is a prediction tile. It changes no result, so any fault may shrink it."""


@dataclass(frozen=True)
class Fault:
    attempt: Attempt
    failure: Failure
    good_seconds: float = 0.0
    """How long the attempt had worked when it last saved something that is kept."""


@dataclass(frozen=True)
class Retry:
    attempt: Attempt
    how: str
    """Completes "Continued ..."."""


@dataclass(frozen=True)
class GiveUp:
    advice: str


def decide(faults: Sequence[Fault], rules: Rules) -> Retry | GiveUp:
    last = faults[-1]
    attempt, kind = last.attempt, last.failure.kind
    recent = list(takewhile(lambda fault: fault.good_seconds < ISOLATED_SECONDS, faults[::-1]))
    if kind in FATAL or len(recent) >= MOST_FAULTS:
        return _give_up(last, rules)
    again = Retry(attempt, "in a fresh process")
    if kind == "leak" and last.good_seconds >= SHORTEST_LEAK_SECONDS:
        return again
    if kind in ("freeze", "device") and not recent:
        return again
    if kind == "wrong_numbers" and attempt.half_precision:
        return Retry(attempt.replace(half_precision=False), "at full precision")
    if kind in ("unsupported", "wrong_numbers"):
        return _elsewhere(faults, rules) or _give_up(last, rules)
    if kind == "diverged":
        if sum(fault.failure.kind == "diverged" for fault in recent) > MOST_SLOWDOWNS:
            return _give_up(last, rules)
        slower = attempt.replace(learning_rate_factor=attempt.learning_rate_factor * SLOWDOWN)
        return Retry(slower, "with a lower learning rate")
    if retry := _smaller(last, rules) or _elsewhere(faults, rules):
        return retry
    fruitless = takewhile(lambda fault: fault.attempt == attempt and not fault.good_seconds, recent)
    return again if len(list(fruitless)) <= MOST_FRUITLESS_REPEATS else _give_up(last, rules)


def _lacks_memory(fault: Fault) -> bool:
    return fault.failure.kind in ("memory", "leak")


def _smaller(fault: Fault, rules: Rules) -> Retry | None:
    attempt = fault.attempt
    if attempt.micro_batch > 1:
        return Retry(
            attempt.replace(micro_batch=attempt.micro_batch // 2), "with half the batch at a time"
        )
    if not rules.smallest_patch or not (rules.tiles or _lacks_memory(fault)):
        return None
    if patch := smaller_patch(attempt.patch, rules.smallest_patch, rules.patch_multiple):
        pieces = "tiles" if rules.tiles else "patches"
        return Retry(attempt.replace(patch=patch), f"with smaller {pieces} ({shape_text(patch)})")
    return None


def _elsewhere(faults: Sequence[Fault], rules: Rules) -> Retry | None:
    last, tried = faults[-1].attempt, {fault.attempt.device for fault in faults}
    other = next((other for other in rules.others if other.device not in tried), None)
    if other is None or not last.device.is_gpu:
        return None
    # Sizes that were given up for one GPU's sake alone come back.
    sizes = last if any(map(_lacks_memory, faults)) else faults[0].attempt
    attempt = other.sized_like(sizes).replace(learning_rate_factor=last.learning_rate_factor)
    return Retry(attempt, f"on the {other.device.title}")


def _give_up(fault: Fault, rules: Rules) -> GiveUp:
    kind = fault.failure.kind
    if kind not in FATAL and fault.attempt.device.is_gpu:
        return GiveUp("You ruled out the move to the CPU. Choose the CPU as the device to go on.")
    return GiveUp(ADVICE.get(kind, f"{DOCTOR}, and try again."))


def last_words(failure: Failure, decision: GiveUp, where: str = "") -> str:
    detail = f" ({failure.evidence})" if failure.kind in ("bug", "installation") else ""
    return f"{failure.message}{where}{detail}. {decision.advice}".strip()
