"""A short check of a GPU before a run is committed to it."""

import threading
from pathlib import Path

from napari_metal_trainer.core.events import Listener
from napari_metal_trainer.core.failures import Failure
from napari_metal_trainer.core.jobs.training import Trial, TrialJob
from napari_metal_trainer.supervisor.attempt import supervise
from napari_metal_trainer.supervisor.machine.remembered import recall, remember
from napari_metal_trainer.supervisor.watchdog import Limits


def run_trial(
    job: TrialJob, log: Path, limits: Limits, on_event: Listener, stop: threading.Event
) -> Trial | Failure | None:
    """None if it was stopped. A result is remembered for this machine, network and size."""
    # Anisotropy only shapes the targets, and differs between any two data sets.
    network = job.plan.network.model_dump_json(exclude={"anisotropy"})
    recipe = network, job.plan.batch, job.plan.optimiser
    key = repr((*recipe, job.attempt.model_dump_json(), job.cpu_layouts))
    if known := recall(Trial, key):
        return known
    outcome = supervise(job, log, limits, on_event, stop)
    if outcome.result is None:
        return outcome.failure
    remember(trial := Trial.model_validate(outcome.result), key)
    return trial


def trial_failure(trial: Trial) -> Failure | None:
    if not trial.agrees:
        return Failure(
            kind="wrong_numbers",
            message="The GPU's results differ from the CPU's",
            evidence=f"loss by {trial.loss_error:.2g}, gradients by {trial.gradient_error:.2g}",
        )
    if 2 * trial.on_gpu < trial.convolutions:
        return Failure(
            kind="unsupported",
            message="The GPU is listed, but TensorFlow does not run the convolutions on it",
            evidence=f"{trial.on_gpu} of {trial.convolutions} convolutions on the GPU",
        )
    return None
