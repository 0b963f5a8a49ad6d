"""Takes a run from its last accepted checkpoint to its end, one attempt after another."""

import threading

from napari_metal_trainer.core.clock import awake_seconds
from napari_metal_trainer.core.events import (
    Checkpoint,
    Ended,
    Event,
    Fallback,
    Flattened,
    Listener,
    Notice,
    Started,
    Step,
)
from napari_metal_trainer.core.failures import Failure
from napari_metal_trainer.core.hardware import CPU, Hardware
from napari_metal_trainer.core.jobs.training import TrainJob, TrainResult, Trial, TrialJob
from napari_metal_trainer.core.plan import Attempt
from napari_metal_trainer.core.run.folder import ENGINE_LOG
from napari_metal_trainer.core.words import count_text, duration_text
from napari_metal_trainer.planning.speed import best_layout
from napari_metal_trainer.supervisor.attempt import Outcome, supervise
from napari_metal_trainer.supervisor.journal import Journal
from napari_metal_trainer.supervisor.machine.hardware import limits_for
from napari_metal_trainer.supervisor.machine.trial import run_trial, trial_failure
from napari_metal_trainer.supervisor.policy import Fault, GiveUp, Rules, decide, last_words
from napari_metal_trainer.supervisor.shortfall import Shortfall
from napari_metal_trainer.supervisor.watchdog import Limits


class TrainingSupervisor:
    def __init__(
        self, journal: Journal, hardware: Hardware, on_event: Listener, stop: threading.Event
    ) -> None:
        self._journal = journal
        self._hardware = hardware
        self._on_event = on_event
        self._stop = stop
        self._settings, self._plan = journal.record.settings, journal.record.plan
        self._log = journal.folder.path / ENGINE_LOG
        own_layout = self._settings.layout
        self._rules = Rules(
            cpu_layout=best_layout(CPU, hardware.onednn)[0] if own_layout == "auto" else own_layout,
            allow_cpu=self._settings.allow_cpu_fallback,
            smallest_patch=self._plan.smallest_patch,
            patch_multiple=self._plan.network.size_multiple,
        )
        self._faults: list[Fault] = []
        self._shortfall = Shortfall(self._plan)
        self._began = awake_seconds() - journal.record.seconds
        self._gpu_passed = False
        self._step = journal.record.step
        self._attempt_began = self._good_seconds = 0.0

    def run(self, attempt: Attempt) -> Ended:
        turn: Attempt | Ended = attempt
        while isinstance(turn, Attempt):
            needs_trial = turn.device.is_gpu and not (self._gpu_passed or self._stop.is_set())
            turn = self._try_gpu(turn) if needs_trial else self._train(turn)
        self._journal.discard_unaccepted()
        self._journal.update(status=turn.status, message=turn.message, seconds=self._seconds)
        return turn

    @property
    def _seconds(self) -> float:
        return awake_seconds() - self._began

    def _limits(self, attempt: Attempt) -> Limits:
        settings = self._settings
        return limits_for(
            attempt.device, self._hardware, settings.memory_limit_gb, settings.freeze_timeout_s
        )

    def _try_gpu(self, attempt: Attempt) -> Attempt | Ended:
        may_choose = self._settings.device == "auto" and self._rules.allow_cpu
        job = TrialJob(
            attempt=attempt,
            run=self._journal.folder.path,
            plan=self._plan,
            cpu_layouts=(self._rules.cpu_layout,) if may_choose else (),
        )
        trial = run_trial(job, self._log, self._limits(attempt), self._emit, self._stop)
        if failure := trial_failure(trial) if isinstance(trial, Trial) else trial:
            self._begin(attempt)
            return self._fall_back(attempt, failure)
        if isinstance(trial, Trial):
            self._gpu_passed = True
            for layout, seconds in trial.cpu_step_seconds.items():
                if seconds < trial.step_seconds:
                    speed = f"{trial.step_seconds / seconds:.1f} times as fast as the GPU"
                    self._emit(Notice(message=f"Training on the CPU, which is {speed} at this."))
                    return attempt.replace(device=CPU, layout=layout)
        return attempt

    def _begin(self, attempt: Attempt) -> None:
        self._journal.discard_unaccepted()
        self._journal.begin_attempt(attempt)
        self._step = self._journal.record.step
        self._attempt_began, self._good_seconds = awake_seconds(), 0.0
        self._emit(Started(attempt=attempt, step=self._step))

    def _train(self, attempt: Attempt) -> Attempt | Ended:
        if finish_only := self._stop.is_set():
            if self._journal.record.checkpoint is None:
                return Ended(status="stopped", message="Stopped before there was a model to keep.")
            if attempt.device.is_gpu:  # which may be why the stop went unanswered
                attempt = attempt.replace(device=CPU, layout=self._rules.cpu_layout)
        self._begin(attempt)
        outcome = self._run_engine(attempt, finish_only)
        result = TrainResult.model_validate(outcome.result) if outcome.result else None
        if result is not None and result.scores is not None:
            return self._accept(result)
        return self._fall_back(attempt, outcome.failure) if outcome.failure else attempt

    def _run_engine(self, attempt: Attempt, finish_only: bool) -> Outcome:
        record, minutes = self._journal.record, self._plan.minutes
        job = TrainJob(
            attempt=attempt,
            run=self._journal.folder.path,
            plan=self._plan,
            checkpoint=record.checkpoint,
            seconds=60 * minutes - self._seconds if minutes else None,
            fraction=record.fraction,
            stop_early=self._settings.stop_early,
            finish_only=finish_only,
        )
        stop = None if finish_only else self._stop
        return supervise(job, self._log, self._limits(attempt), self._relay, stop, graceful=True)

    def _relay(self, event: Event) -> None:
        if isinstance(event, Checkpoint):
            if event.step > self._journal.record.step:
                self._good_seconds = awake_seconds() - self._attempt_began
            self._journal.accept_checkpoint(event, self._seconds)
        self._emit(event)
        if isinstance(event, Step):
            self._step = event.step
            if notice := self._shortfall.observe(event):
                self._emit(notice)
        elif isinstance(event, Flattened):
            self._shortfall.waive()
            message = (
                f"The model has not improved on the held-out data since step {event.best_step:,}, "
                "so training will finish early. More data would help more than more time."
            )
            self._emit(Notice(message=message))

    def _emit(self, event: Event) -> None:
        self._journal.log(event)
        self._on_event(event)

    def _fall_back(self, attempt: Attempt, failure: Failure) -> Attempt | Ended:
        self._faults.append(Fault(attempt, failure, self._good_seconds))
        decision = decide(self._faults, self._rules)
        kept = self._journal.record.step
        where = f" at step {self._step}" if self._step and failure.kind != "bad_input" else ""
        if isinstance(decision, GiveUp):
            message = last_words(failure, decision, where)
            self._journal.discard_unaccepted()  # first, for the room on a full disk
            self._journal.fail_attempt(failure.replace(message=message))
            return Ended(status="failed", message=message)
        resumed = f"Continued from step {kept}" if kept else "Started again"
        message = f"{failure.message}{where}. {resumed} {decision.how}."
        self._journal.fail_attempt(failure.replace(message=message), seconds=self._seconds)
        self._shortfall.fell_back()
        self._emit(Fallback(step=self._step, kind=failure.kind, message=message))
        return decision.attempt

    def _accept(self, result: TrainResult) -> Ended:
        assert result.scores is not None
        self._journal.accept_model()
        self._journal.update(scores=result.scores)
        if result.outcome == "finished" and (notice := self._shortfall.notice()):
            self._emit(notice)
        work = f"{count_text(self._journal.record.step, 'step')} in {duration_text(self._seconds)}"
        if result.outcome == "finished":
            message = f"Finished {work}. {result.scores.sentence}"
            return Ended(status="finished", message=message.strip(), scores=result.scores)
        message = f"Stopped after {work}, and kept the best model. {result.scores.sentence}"
        return Ended(status="stopped", message=message.strip(), scores=result.scores)
