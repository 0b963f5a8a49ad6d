"""Takes a run from its last accepted checkpoint to its end, one attempt after another."""

import shutil
import threading
from collections.abc import Sequence

from napari_metal_trainer.core.clock import USUAL_START_SECONDS, awake_seconds
from napari_metal_trainer.core.events import (
    Checkpoint,
    Ended,
    Event,
    Fallback,
    Flattened,
    Listener,
    Notice,
    Phase,
    Started,
    Step,
)
from napari_metal_trainer.core.failures import Failure
from napari_metal_trainer.core.hardware import Device, Hardware
from napari_metal_trainer.core.jobs.training import TrainJob, TrainResult, Trial, TrialJob
from napari_metal_trainer.core.plan import Attempt, Plan
from napari_metal_trainer.core.run.folder import ENGINE_LOG
from napari_metal_trainer.core.words import count_text, duration_text, shape_text
from napari_metal_trainer.planning.devices import attempt_on, fallbacks_for
from napari_metal_trainer.planning.recipe import ENOUGH_STEPS
from napari_metal_trainer.supervisor.fallback import with_fallbacks
from napari_metal_trainer.supervisor.journal import Journal
from napari_metal_trainer.supervisor.machine.hardware import limits_for
from napari_metal_trainer.supervisor.machine.trial import run_trial
from napari_metal_trainer.supervisor.policy import Fault, Retry, Rules, last_words
from napari_metal_trainer.supervisor.shortfall import Shortfall
from napari_metal_trainer.supervisor.watch import Outcome, supervise
from napari_metal_trainer.supervisor.watchdog import Limits

KEPT_THE_START = "Training did not improve on the model that it started from, so that was kept."
JUDGED_IN_PART = "Only part of the held-out data was judged; resume the run to judge all of it."


class TrainingSupervisor:
    def __init__(
        self,
        journal: Journal,
        hardware: Hardware,
        larger: Sequence[Plan],
        on_event: Listener,
        stop: threading.Event,
    ) -> None:
        """`larger` are the plans that a GPU may turn out to be fast enough for."""
        self._journal, self._hardware, self._larger = journal, hardware, tuple(larger)
        self._on_event, self._stop = on_event, stop
        self._settings, self._log = journal.record.settings, journal.folder.path / ENGINE_LOG
        self._cpu = attempt_on(hardware.device("cpu"), self._settings, hardware)
        self._rules = Rules(
            others=fallbacks_for(self._settings, hardware),
            smallest_patch=self._plan.smallest_patch,
            patch_multiple=self._plan.network.size_multiple,
        )
        self._shortfall = Shortfall(self._plan)
        self._began = awake_seconds() - journal.record.seconds
        self._loading_since: float | None = None
        self._tried: dict[Device, bool] = {}
        """Whether each GPU has passed its trial."""
        self._step = journal.record.step
        self._attempt_began = self._good_seconds = 0.0

    def run(self, attempt: Attempt) -> Ended:
        end = with_fallbacks(self._work, attempt, self._rules, self._announce)
        self._journal.discard_unaccepted()  # first, for the room on a full disk
        shutil.rmtree(self._journal.folder.resampled, ignore_errors=True)
        if isinstance(end, tuple):
            failure = end[0].failure
            end = Ended(status="failed", message=last_words(failure, end[1], self._where(failure)))
            self._journal.fail_attempt(failure.replace(message=end.message))
        self._journal.update(status=end.status, message=end.message, seconds=self._seconds)
        return end

    @property
    def _plan(self) -> Plan:
        return self._journal.record.plan

    @property
    def _seconds(self) -> float:
        return awake_seconds() - self._began

    def _limits(self, attempt: Attempt) -> Limits:
        settings = self._settings
        return limits_for(
            attempt.device, self._hardware, settings.memory_limit_gb, settings.freeze_timeout_s
        )

    def _work(self, attempt: Attempt) -> Ended | Fault:
        if (
            attempt.device.is_gpu
            and not self._tried.get(attempt.device)
            and not self._stop.is_set()
        ):
            if isinstance(chosen := self._try_gpu(attempt), Failure):
                self._begin(attempt)
                return Fault(attempt, chosen)
            attempt = chosen
        # An engine that Stop had to kill leaves its checkpoint for another to finish.
        return self._train(attempt) or self._work(attempt)

    def _try_gpu(self, attempt: Attempt) -> Attempt | Failure:
        """The fastest attempt, with the largest plan that it has time for."""
        larger, self._larger = self._larger, ()
        if not isinstance(trial := self._trial(attempt, larger), Trial):
            return trial or attempt
        # The same GPU through another back end. If that fails, it merely loses the race.
        for rival in self._rules.others:
            if rival.device.is_gpu and rival.device not in self._tried:
                other = self._trial(rival := rival.sized_like(attempt), larger)
                if isinstance(other, Trial) and other.step_seconds < trial.step_seconds:
                    attempt, trial = rival, other
        plan, seconds = self._plan, trial.step_seconds
        if (on_cpu := min(trial.cpu_step_seconds.values(), default=seconds)) < seconds:
            on_the_cpu = attempt_on(attempt.device.cpu, self._settings, self._hardware)
            speed = f"{seconds / on_cpu:.1f} times as fast as the GPU"
            self._emit(Notice(message=f"Training on the CPU, which is {speed} at this."))
            attempt, seconds = on_the_cpu.sized_like(attempt), on_cpu
        elif grown := trial.larger_step_seconds:
            plan, seconds = larger[len(grown) - 1], grown[-1]
            size = f"batches of {plan.batch} patches of {shape_text(plan.patch)}"
            message = f"The GPU has time for {size}, with {plan.network.filters} filters."
            self._emit(Notice(message=message))
            attempt = attempt.sized_like(plan)
        self._journal.update(plan=plan.replace(step_seconds=seconds, findings=self._plan.findings))
        self._shortfall = Shortfall(self._plan) if larger else self._shortfall
        return attempt

    def _trial(self, attempt: Attempt, larger: tuple[Plan, ...]) -> Trial | Failure | None:
        may_choose = self._settings.device == "auto" and self._settings.allow_cpu_fallback
        cpu_layout = attempt_on(attempt.device.cpu, self._settings, self._hardware).layout
        job = TrialJob(
            attempt=attempt,
            run=self._journal.folder.path,
            plan=self._plan,
            cpu_layouts=(cpu_layout,) if may_choose else (),
            larger=larger,
            longest_step=60 * (self._plan.minutes or 0) / ENOUGH_STEPS,
        )
        trial = run_trial(job, self._log, self._limits(attempt), self._emit, self._stop)
        self._tried[attempt.device] = isinstance(trial, Trial)
        return trial

    def _begin(self, attempt: Attempt) -> None:
        self._journal.discard_unaccepted()
        self._journal.begin_attempt(attempt)
        self._step = self._journal.record.step
        self._attempt_began, self._good_seconds = awake_seconds(), 0.0
        self._emit(Started(attempt=attempt, step=self._step))

    def _train(self, attempt: Attempt) -> Ended | Fault | None:
        if finish_only := self._stop.is_set():
            if self._journal.record.checkpoint is None:
                return Ended(status="stopped", message="Stopped before there was a model to keep.")
            if attempt.device.is_gpu:  # which may be why the stop went unanswered
                attempt = self._cpu.sized_like(attempt)
        self._begin(attempt)
        outcome = self._run_engine(attempt, finish_only)
        result = TrainResult.model_validate(outcome.result) if outcome.result else None
        if result is not None and result.scores is not None:
            return self._accept(result)
        return Fault(attempt, outcome.failure, self._good_seconds) if outcome.failure else None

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
        if isinstance(event, Phase):
            if self._loading_since is not None:
                self._began += max(0, awake_seconds() - self._loading_since - USUAL_START_SECONDS)
            self._loading_since = awake_seconds() if event.phase == "import" else None
        self._journal.log(event)
        self._on_event(event)

    def _where(self, failure: Failure) -> str:
        return f" at step {self._step}" if self._step and failure.kind != "bad_input" else ""

    def _announce(self, fault: Fault, retry: Retry) -> None:
        failure, kept = fault.failure, self._journal.record.step
        resumed = f"Continued from step {kept}" if kept else "Started again"
        message = f"{failure.message}{self._where(failure)}. {resumed} {retry.how}."
        self._journal.fail_attempt(failure.replace(message=message), seconds=self._seconds)
        self._shortfall.fell_back()
        self._emit(Fallback(step=self._step, kind=failure.kind, message=message))

    def _accept(self, result: TrainResult) -> Ended:
        assert result.scores is not None
        self._journal.accept_model()
        self._journal.update(scores=result.scores)
        steps, finished = self._journal.record.step, result.outcome == "finished"
        if finished and (notice := self._shortfall.notice()):
            self._emit(notice)
        work = f"{count_text(steps, 'step')} in {duration_text(self._seconds)}"
        sentences = (
            f"Finished {work}." if finished else f"Stopped after {work}, and kept the best model.",
            "" if result.scores.best_step else KEPT_THE_START,
            result.scores.sentence,
            JUDGED_IN_PART if result.judged_in_part else "",
            self._shortfall.verdict(steps) if finished else "",
        )
        message, status = " ".join(filter(None, sentences)), "finished" if finished else "stopped"
        return Ended(status=status, message=message, scores=result.scores)
