"""For the doctor: the trial of a device and layout, then a few real training steps."""

import math
import time
from pathlib import Path

import numpy as np

from napari_metal_trainer.core.events import Progress
from napari_metal_trainer.core.jobs.checkup import Checkup, CheckupJob, Checkups
from napari_metal_trainer.core.jobs.training import TrialJob
from napari_metal_trainer.core.plan import Attempt
from napari_metal_trainer.core.run.folder import RunFolder
from napari_metal_trainer.engine.backends import open_backend
from napari_metal_trainer.engine.channel import Channel
from napari_metal_trainer.engine.health import DivergedError
from napari_metal_trainer.engine.jobs import trial
from napari_metal_trainer.engine.training.batches import TRAINING, random_stream
from napari_metal_trainer.engine.training.learner import Learner

Job = CheckupJob
STEPS = 15


def run(job: CheckupJob, channel: Channel) -> Checkups:
    return Checkups(results=tuple(_check(path, job.attempt, channel) for path in job.runs))


def _check(path: Path, attempt: Attempt, channel: Channel) -> Checkup:
    plan = RunFolder(path).read_record().plan
    attempt = attempt.replace(patch=plan.patch, micro_batch=plan.batch)
    tried = trial.run(TrialJob(attempt=attempt, run=path, plan=plan, cpu_layouts=()), channel)
    losses, seconds = [], []
    with open_backend(attempt, plan.network) as backend:
        learner = Learner(backend, RunFolder(path), plan, attempt)
        learner.set_starting_weights()
        batch = learner.method.batch(
            "training", random_stream(plan, TRAINING), plan.patch, plan.batch
        )
        for step in range(1, STEPS + 1):
            start = time.perf_counter()
            losses.append(learner.optimiser.step(batch, step, plan.learning_rate)[0])
            seconds.append(time.perf_counter() - start)
            channel.send(Progress(done=step, total=STEPS))
    if not all(map(math.isfinite, losses)):
        raise DivergedError("the loss is not finite")
    return Checkup(
        trial=tried,
        first_loss=losses[0],
        last_loss=losses[-1],
        step_seconds=float(np.median(seconds)),
    )
