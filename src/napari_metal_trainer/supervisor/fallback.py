"""The one fallback loop, and a job other than training run through it."""

import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from napari_metal_trainer.core.errors import CancelledError, EngineError, InputError
from napari_metal_trainer.core.events import Event, Fallback, Listener, Progress, Started, ignore
from napari_metal_trainer.core.jobs.training import Job
from napari_metal_trainer.core.plan import Attempt
from napari_metal_trainer.supervisor.policy import Fault, GiveUp, Retry, Rules, decide, last_words
from napari_metal_trainer.supervisor.watch import supervise
from napari_metal_trainer.supervisor.watchdog import Limits

T = TypeVar("T")


def with_fallbacks(
    work: Callable[[Attempt], T | Fault],
    attempt: Attempt,
    rules: Rules,
    announce: Callable[[Fault, Retry], None],
) -> T | tuple[Fault, GiveUp]:
    """The work's result, or the last fault and the advice that goes with it."""
    faults: list[Fault] = []
    while isinstance(outcome := work(attempt), Fault):
        faults.append(outcome)
        if isinstance(decision := decide(faults, rules), GiveUp):
            return outcome, decision
        announce(outcome, decision)
        attempt = decision.attempt
    return outcome


def run_job(
    make_job: Callable[[Attempt], Job],
    attempt: Attempt,
    *,
    rules: Rules | None = None,
    limits: Limits | None = None,
    on_event: Listener = ignore,
    stop: threading.Event | None = None,
) -> dict[str, Any]:
    """The job's result. `make_job` is asked again for each attempt, and can leave out done work."""
    furthest = 0

    def work(attempt: Attempt) -> dict[str, Any] | Fault:
        start, good_seconds = time.monotonic(), 0.0

        def relay(event: Event) -> None:
            nonlocal furthest, good_seconds
            if isinstance(event, Progress) and event.done > furthest:
                furthest, good_seconds = event.done, time.monotonic() - start
            on_event(event)

        on_event(Started(attempt=attempt))
        outcome = supervise(make_job(attempt), None, limits or Limits(), relay, stop)
        if outcome.result is not None:
            return outcome.result
        if outcome.failure is None:
            raise CancelledError("Cancelled.")
        return Fault(attempt, outcome.failure, good_seconds)

    def announce(fault: Fault, retry: Retry) -> None:
        message = f"{fault.failure.message}. Continued {retry.how}."
        on_event(Fallback(step=0, kind=fault.failure.kind, message=message))

    if isinstance(result := with_fallbacks(work, attempt, rules or Rules(), announce), dict):
        return result
    failure = result[0].failure
    raise (InputError if failure.kind == "bad_input" else EngineError)(
        last_words(failure, result[1])
    )
