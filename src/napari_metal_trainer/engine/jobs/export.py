"""Writes a SavedModel, and the model's result on an example."""

from napari_metal_trainer.core.jobs.predict import Exported, ExportJob, ImageTask, TaskFiles
from napari_metal_trainer.core.model.weights import read_weights
from napari_metal_trainer.engine.applying.tiles import Tiler
from napari_metal_trainer.engine.backends import open_backend
from napari_metal_trainer.engine.backends.tensorflow.saved_model import save_model
from napari_metal_trainer.engine.channel import Channel
from napari_metal_trainer.engine.methods import open_applier

Job = ExportJob


def run(job: ExportJob, channel: Channel) -> Exported:
    weights, files = read_weights(job.weights, job.network), TaskFiles(job.folder, 0)
    model = open_backend(job.attempt).model(job.network, weights, job.attempt)
    channel.phase("prediction")
    task = ImageTask.load(files.task)
    open_applier(job).apply(Tiler(model, task.tiling), task, files, lambda done: None)
    channel.phase("saving")
    return Exported(tensorflow_version=save_model(job.saved_model, job.network, weights))
