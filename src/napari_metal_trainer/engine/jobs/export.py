"""Writes a SavedModel, and the model's result on an example."""

from typing import Any

import numpy as np
import tensorflow as tf

from napari_metal_trainer.core.base import Array
from napari_metal_trainer.core.jobs.export import Exported, ExportJob
from napari_metal_trainer.core.model.networks import StarDistNetwork
from napari_metal_trainer.engine.backends.tensorflow import devices
from napari_metal_trainer.engine.channel import Channel
from napari_metal_trainer.engine.health import require_finite
from napari_metal_trainer.engine.methods import build_model

Job = ExportJob


def run(job: ExportJob, channel: Channel) -> Exported:
    devices.configure(job.attempt)
    channel.phase("tracing")
    model = build_model(job.network)
    model.load_weights(str(job.weights))
    module = _servable(model)
    channel.phase("prediction")
    output = module.serve(np.load(job.example)[None])["output"].numpy()[0]
    require_finite([output], "the prediction")
    if isinstance(job.network, StarDistNetwork):
        output = _labels(job, job.network, output)[..., None]
    np.save(job.result, output)
    channel.phase("saving")
    tf.saved_model.save(module, str(job.saved_model), signatures={"serving_default": module.serve})
    return Exported(tensorflow_version=tf.__version__)


def _servable(model: Any) -> Any:
    """A plain module, which loads under any Keras. StarDist's two outputs become one tensor."""

    def serve(input: Any) -> dict[str, Any]:
        return {"output": tf.concat(tf.nest.flatten(model(input, training=False)), axis=-1)}

    module = tf.Module()
    module.weights = list(model.weights)
    signature = [tf.TensorSpec(model.input_shape, tf.float32, name="input")]
    module.serve = tf.function(serve, input_signature=signature, autograph=False)
    return module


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
