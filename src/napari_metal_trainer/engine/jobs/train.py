"""Trains from the last accepted checkpoint and writes the model."""

import tensorflow as tf

from napari_metal_trainer.core.jobs.training import TrainJob, TrainResult
from napari_metal_trainer.core.run.folder import RunFolder
from napari_metal_trainer.engine.backends.tensorflow import devices
from napari_metal_trainer.engine.channel import Channel
from napari_metal_trainer.engine.training.learner import Learner
from napari_metal_trainer.engine.training.loop import Training

Job = TrainJob


def run(job: TrainJob, channel: Channel) -> TrainResult:
    lanes = devices.count_lanes(job.attempt, job.plan.network)
    device = devices.configure(job.attempt, lanes=lanes)
    channel.phase("tracing")
    with tf.device(device):
        learner = Learner(RunFolder(job.run), job.plan, job.attempt, lanes)
        return Training(job, learner, channel, device).run()
