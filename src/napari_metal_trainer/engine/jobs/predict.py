"""Applies a model to image after image, until the supervisor ends the process."""

import time
from functools import partial
from itertools import count
from typing import NoReturn

from napari_metal_trainer.core.arrays.volumes import Volume
from napari_metal_trainer.core.errors import InputError
from napari_metal_trainer.core.events import Progress
from napari_metal_trainer.core.jobs.predict import TICKS, Answer, PredictJob, Task, TaskFiles
from napari_metal_trainer.engine.applying.checking import check_gpu
from napari_metal_trainer.engine.applying.denoising import Denoiser
from napari_metal_trainer.engine.applying.tiles import PaddedImage, Tiler
from napari_metal_trainer.engine.backends import open_backend
from napari_metal_trainer.engine.backends.base import Backend
from napari_metal_trainer.engine.channel import Channel
from napari_metal_trainer.engine.health import DivergedError

Job = PredictJob
POLL_SECONDS = 0.005
POLLS_PER_SIGN_OF_LIFE = 40
NOT_FINITE = "the model's result is not finite. Check the image for extreme values."


def run(job: PredictJob, channel: Channel) -> NoReturn:
    on_gpu = job.attempt.device.is_gpu
    with open_backend(job.attempt) as backend:
        tiler = _load(job, backend)
        if job.network.method == "stardist":
            from napari_metal_trainer.engine.applying.segmenting import Segmenter

            assert job.thresholds is not None
            apply = Segmenter(tiler, job.network, job.thresholds).apply
        else:
            apply = Denoiser(tiler).apply
        for number in count(job.first_task):
            files, report = TaskFiles(job.folder, number), partial(_report, channel, number)
            task = _wait_for(files, channel, job.tile_share)
            image = PaddedImage(Volume(files.image), task, job.network)
            if on_gpu and number == job.first_task:
                channel.phase("trial")
                channel.send(check_gpu(tiler, image, task.slab, job.attempt.device, backend))
            if number == job.first_task:
                channel.phase("prediction")
            try:
                apply(image, task, files, report)
                Answer().save(files.answer)
            except DivergedError:
                if on_gpu:
                    raise
                Answer(problem=NOT_FINITE).save(files.answer)
            channel.send(Progress(done=(number + 1) * TICKS, total=(number + 1) * TICKS))
    raise AssertionError("unreachable")


def _load(job: PredictJob, backend: Backend) -> Tiler:
    model = backend.build(job.network, job.attempt.layout)
    try:
        model.load_weights(job.weights)
    except (ValueError, OSError, KeyError) as error:
        raise InputError(
            f"{job.weights} does not fit the network that its config.json describes ({error}). "
            "Copy the whole model folder again."
        ) from error
    return Tiler(model)


def _wait_for(files: TaskFiles, channel: Channel, tile_share: float) -> Task:
    for polls in count():
        if files.task.exists():
            break
        if not polls % POLLS_PER_SIGN_OF_LIFE:
            _report(channel, files.number, 0)
        time.sleep(POLL_SECONDS)
    task = Task.load(files.task)
    return task.replace(tiling=task.tiling.replace(area=int(task.tiling.area * tile_share)))


def _report(channel: Channel, number: int, fraction: float) -> None:
    """The last tick is kept for when the answer is there."""
    done = number * TICKS + min(TICKS - 1, int(fraction * TICKS))
    channel.send(Progress(done=done, total=(number + 1) * TICKS))
