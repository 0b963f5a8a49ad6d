"""Runs a job other than training to its result, falling back as training does."""

import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from napari_metal_trainer.core.errors import CancelledError, EngineError, InputError
from napari_metal_trainer.core.events import Event, Fallback, Listener, Progress, Started, ignore
from napari_metal_trainer.core.jobs.training import Job
from napari_metal_trainer.core.plan import Attempt
from napari_metal_trainer.supervisor.attempt import supervise
from napari_metal_trainer.supervisor.policy import Fault, GiveUp, Rules, decide, last_words
from napari_metal_trainer.supervisor.watchdog import Limits


def run_job(
    make_job: Callable[[Attempt], Job],
    attempt: Attempt,
    log: Path,
    *,
    rules: Rules | None = None,
    limits: Limits | None = None,
    on_event: Listener = ignore,
    stop: threading.Event | None = None,
) -> dict[str, Any]:
    """The job's result. `make_job` is asked again for each attempt, and can leave out done work."""
    faults: list[Fault] = []
    furthest, good_seconds = 0, 0.0

    def relay(event: Event) -> None:
        nonlocal furthest, good_seconds
        if isinstance(event, Progress) and event.done > furthest:
            furthest, good_seconds = event.done, time.monotonic() - start
        on_event(event)

    while True:
        on_event(Started(attempt=attempt))
        start, good_seconds = time.monotonic(), 0.0
        outcome = supervise(make_job(attempt), log, limits or Limits(), relay, stop)
        if outcome.result is not None:
            return outcome.result
        if (failure := outcome.failure) is None:
            raise CancelledError("Cancelled.")
        faults.append(Fault(attempt, failure, good_seconds))
        decision = decide(faults, rules or Rules())
        if isinstance(decision, GiveUp):
            error = InputError if failure.kind == "bad_input" else EngineError
            raise error(last_words(failure, decision))
        message = f"{failure.message}. Continued {decision.how}."
        on_event(Fallback(step=0, kind=failure.kind, message=message))
        attempt = decision.attempt
