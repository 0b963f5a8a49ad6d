"""Writes a SavedModel, and the model's result on an example."""

import numpy as np

from napari_metal_trainer.core.base import Array
from napari_metal_trainer.core.jobs.export import Exported, ExportJob
from napari_metal_trainer.core.model.networks import StarDistNetwork
from napari_metal_trainer.engine.backends import open_backend
from napari_metal_trainer.engine.backends.tensorflow.saved_model import SavedModel
from napari_metal_trainer.engine.channel import Channel
from napari_metal_trainer.engine.health import require_finite

Job = ExportJob


def run(job: ExportJob, channel: Channel) -> Exported:
    with open_backend(job.attempt):
        channel.phase("tracing")
        model = SavedModel(job.network, job.weights)
        channel.phase("prediction")
        output = model.predict(np.load(job.example))
        require_finite([output], "the prediction")
        if isinstance(job.network, StarDistNetwork):
            output = _labels(job, job.network, output)[..., None]
        np.save(job.result, output)
        channel.phase("saving")
        model.save(job.saved_model)
    return Exported(tensorflow_version=model.tensorflow_version)


def _labels(job: ExportJob, network: StarDistNetwork, output: Array) -> Array:
    """What the specification's StarDist post-processing makes of the output."""
    from stardist.matching import relabel_sequential

    from napari_metal_trainer.engine.methods.stardist.model import Geometry

    assert job.thresholds is not None
    probability, rays = output[..., 0], output[..., 1:]
    chosen = np.zeros(probability.shape, bool)
    inner = tuple(slice(b, n - b) for b, n in zip(job.border, chosen.shape, strict=True))
    chosen[inner] = probability[inner] > job.thresholds.prob
    geometry, points = Geometry(network), np.argwhere(chosen) * network.grid
    kept = geometry.suppress(points, probability[chosen], rays[chosen], job.thresholds.nms)
    labels = geometry.render(*kept, tuple(np.multiply(chosen.shape, network.grid).tolist()))
    return np.asarray(relabel_sequential(labels)[0] if network.ndim == 3 else labels, np.int32)
