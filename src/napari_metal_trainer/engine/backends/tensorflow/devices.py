"""Finds devices, sets TensorFlow up for an attempt, and sees where convolutions ran."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.util import _pywrap_util_port

from napari_metal_trainer.core.hardware import Device
from napari_metal_trainer.core.model.networks import Network
from napari_metal_trainer.core.plan import Attempt
from napari_metal_trainer.engine.backends.base import ConvolutionCount

CPU = "/device:CPU:0"


def find_gpus() -> tuple[Device, ...]:
    return tuple(
        Device(
            kind="metal" if sys.platform == "darwin" else "cuda",
            name=tf.config.experimental.get_device_details(gpu).get("device_name", "GPU"),
            index=index,
        )
        for index, gpu in enumerate(tf.config.list_physical_devices("GPU"))
    )


def onednn_enabled() -> bool:
    return bool(_pywrap_util_port.IsMklEnabled())


def count_lanes(attempt: Attempt, network: Network) -> int:
    """Into how many equal parts, each for its own cores, a CPU should divide a micro-batch.

    Cores that share one small convolution spend much of their time waiting for each other.
    """
    # Batch norm's statistics would depend on the number of cores.
    if attempt.device.is_gpu or network.batch_norm or _unfolds_patches(attempt):
        return 1
    most = min(attempt.threads, attempt.micro_batch)
    return max(n for n in range(1, most + 1) if attempt.micro_batch % n == 0)


def configure(attempt: Attempt, *, trains: bool = True, lanes: int = 1) -> str:
    """Call before any tensor exists. Returns the name to give to `tf.device`."""
    within_an_op = 1 if lanes == attempt.threads else attempt.threads
    tf.config.threading.set_intra_op_parallelism_threads(within_an_op)
    side_by_side = 1 if trains and _unfolds_patches(attempt) else max(2, lanes)
    tf.config.threading.set_inter_op_parallelism_threads(min(side_by_side, attempt.threads))
    if attempt.device.is_gpu:
        return open_gpu(attempt.device)
    tf.config.set_visible_devices([], "GPU")
    return CPU


def _unfolds_patches(attempt: Attempt) -> bool:
    """Such gradients take so much memory that two at once would, by chance, double the peak."""
    plain_kernels = not attempt.device.is_gpu and not onednn_enabled()
    return plain_kernels and attempt.layout == "native" and len(attempt.patch) == 3


def open_gpu(device: Device) -> str:
    gpus = tf.config.list_physical_devices("GPU")
    if device.index >= len(gpus):
        raise RuntimeError("TensorFlow does not list the GPU")
    tf.config.set_visible_devices(gpus[device.index], "GPU")
    if device.kind == "cuda":
        tf.config.experimental.set_memory_growth(gpus[device.index], True)
    return "/device:GPU:0"


@contextmanager
def counting_convolutions(device: str) -> Iterator[ConvolutionCount]:
    """Counts, in the graphs first run inside the block, what TensorFlow really placed where."""
    count = ConvolutionCount()
    context.enable_run_metadata()
    context.export_run_metadata()  # discards graphs that were collected since an earlier count
    try:
        yield count
        functions = context.export_run_metadata().function_graphs
    finally:
        context.disable_run_metadata()
    places = [
        node.device
        for function in functions
        for graph in function.partition_graphs
        for node in graph.node
        if "Conv2D" in node.op or "Conv3D" in node.op
    ]
    count.total = len(places)
    count.on_gpu = 0 if device == CPU else sum(place.endswith(device) for place in places)
