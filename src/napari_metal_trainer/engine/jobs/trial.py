"""Checks a device and layout against the CPU, and times it and its rivals."""

import time

import numpy as np

from napari_metal_trainer.core.base import Array
from napari_metal_trainer.core.events import Progress
from napari_metal_trainer.core.jobs.training import Trial, TrialJob
from napari_metal_trainer.core.run.folder import RunFolder
from napari_metal_trainer.core.settings import Layout
from napari_metal_trainer.engine.backends import open_backend
from napari_metal_trainer.engine.backends.base import Backend, Batch
from napari_metal_trainer.engine.channel import Channel
from napari_metal_trainer.engine.training.batches import TRAINING, random_stream
from napari_metal_trainer.engine.training.learner import Learner

Job = TrialJob
TIMING_SECONDS = 0.4
HOPELESS = 1e9


def run(job: TrialJob, channel: Channel) -> Trial:
    with open_backend(job.attempt, job.plan.network) as backend:
        return _run(job, channel, backend)


def _run(job: TrialJob, channel: Channel, backend: Backend) -> Trial:
    channel.phase("trial")
    reference = backend.reference_layout
    matrices = np.random.default_rng(0).standard_normal((3, 432, 16), np.float32)
    layouts, rivals = list(dict.fromkeys([reference, *job.cpu_layouts])), {}
    # The CPU first, because it gives its memory back.
    with backend.on_cpu():
        true_matrices = backend.orthogonalised(matrices)
        for done, layout in enumerate(layouts, 1):
            learner = _learner(job, backend, layout)
            rng, size = random_stream(job.plan, TRAINING), job.attempt.micro_batch
            batch = learner.method.batch("training", rng, job.attempt.patch, size)
            answer = learner.optimiser.gradients(batch)
            if layout == reference:
                true_loss, true_gradients = answer
            if layout in job.cpu_layouts:
                rivals[layout] = _time(learner, batch)
            channel.send(Progress(done=done, total=len(layouts) + 1))
    learner = _learner(job, backend, job.attempt.layout)
    with backend.counting_convolutions() as count:
        loss, gradients = learner.optimiser.gradients(batch)
    seconds = _time(learner, batch)
    errors = [_error(gradients, true_gradients)]
    if job.plan.optimiser == "muon":
        errors.append(_error([backend.orthogonalised(matrices)], [true_matrices]))
    scale = job.plan.batch / job.attempt.micro_batch
    return Trial(
        loss_error=_error([np.array(loss)], [np.array(true_loss)]),
        gradient_error=max(errors),
        convolutions=count.total,
        on_gpu=count.on_gpu,
        step_seconds=scale * seconds,
        cpu_step_seconds={layout: scale * value for layout, value in rivals.items()},
    )


def _learner(job: TrialJob, backend: Backend, layout: Layout) -> Learner:
    learner = Learner(backend, RunFolder(job.run), job.plan, job.attempt.replace(layout=layout))
    learner.set_starting_weights()
    return learner


def _time(learner: Learner, batch: Batch) -> float:
    times: list[float] = []
    while sum(times) < TIMING_SECONDS:
        start = time.perf_counter()
        learner.optimiser.gradients(batch)
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def _error(values: list[Array], truths: list[Array]) -> float:
    value, truth = (np.concatenate([a.ravel() for a in group]) for group in (values, truths))
    error = np.linalg.norm(value - truth) / max(float(np.linalg.norm(truth)), 1e-12)
    return float(error) if np.isfinite(error) else HOPELESS
