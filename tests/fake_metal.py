"""Stands in for the engine's Python on a Mac: it reports a GPU and misbehaves as Metal does.

The "GPU" is a second logical CPU device, so placement and the trial's comparison are real. The
variable FAKE_METAL names the fault. The texts are those of public bug reports.
"""

import errno
import importlib.util
import os
import sys
import time
from pathlib import Path

VARIABLE = "FAKE_METAL"
GPU_NAME = "Stand-in GPU"
FAULT_STEP = 12
HARMLESS = """\
Metal device set to: Apple M2 Max
I pluggable_device_factory.cc:306] Could not identify NUMA node of platform GPU ID 0, defaulting to 0.
I pluggable_device_factory.cc:272] Created TensorFlow device (/job:localhost/replica:0/task:0/device:GPU:0 with 0 MB memory)
W profile_utils/cpu_utils.cc:128] Failed to get CPU frequency: 0 Hz
I custom_graph_optimizer_registry.cc:117] Plugin optimizer for device_type GPU is enabled.
WARNING:tensorflow:AutoGraph could not transform <function f at 0x2a> and will run it as-is.
WARNING:absl:At this time, the v2.11+ optimizer `tf.keras.optimizers.Adam` runs slowly on M1/M2 Macs
"""  # noqa: E501
TEXTURE = """\
-[MTLTextureDescriptorInternal validateWithDevice:]:1248: failed assertion `Texture Descriptor Validation
MTLTextureDescriptor has width (28800) greater than the maximum allowed size of 16384.
'"""  # noqa: E501
COMMAND_BUFFER = """\
Error: command buffer exited with error status.
\tThe Metal Performance Shaders operations encoded on it may not have completed.
\tError:
\t(null)
\t{reason}
\t<AGXG13XFamilyCommandBuffer: 0x29b0c5d30>
"""
BROKEN_PLUGIN = (
    "dlopen(/env/lib/python3.11/site-packages/tensorflow-plugins/libmetal_plugin.dylib, 0x0006): "
    "Library not loaded: @rpath/_pywrap_tensorflow_internal.so"
)
POISON = 7.0


def write_interpreter(path):
    path.write_text(f'#!/bin/sh\nexec "{sys.executable}" -I -u "{__file__}" "$@"\n')
    path.chmod(0o755)
    return path


def install(fault, attempt):
    import tensorflow as tf

    from napari_metal_trainer.core.hardware import Device
    from napari_metal_trainer.engine.backends.tensorflow import devices
    from napari_metal_trainer.engine.backends.tensorflow.optimiser import Optimiser
    from napari_metal_trainer.engine.training import loop, plateau

    on_gpu = attempt["device"]["kind"] != "cpu"
    hoard = []

    def open_gpu(device):
        print(HARMLESS)
        if fault == "unused":
            return "/device:GPU:0"  # there is none, and TensorFlow quietly takes the CPU
        (cpu,) = tf.config.list_physical_devices("CPU")
        tf.config.set_logical_device_configuration(
            cpu, [tf.config.LogicalDeviceConfiguration()] * 2
        )
        return "/device:CPU:1"

    def accumulate(self, part, sums, original=Optimiser._accumulate):
        result = original(self, part, sums)
        ops = [op for op in result[0].graph.get_operations() if op.type == "FusedBatchNormV3"]
        if in_gpu_scope() and (
            shapes := [op.inputs[0].shape for op in ops if op.inputs[0].shape.rank > 4]
        ):
            text = f"input must be 4-dimensional{list(shapes[0])}\n\t [[node FusedBatchNormV3]]"
            raise tf.errors.InvalidArgumentError(None, None, text)
        return result

    def gradients(self, batch, original=Optimiser.gradients):
        if fault == "slow" and in_gpu_scope():
            time.sleep(0.5)
        if fault == "trial_hangs" and attempt["micro_batch"] > 1:
            time.sleep(3600)
        return original(self, batch)

    def step(self, batch, number, rate, original=Optimiser.step):
        time.sleep(0.02)  # so that a run outlasts the supervisor's ticks
        if fault == "leak" and number > 25:
            hoard.append(b"x" * 3 * 10**6)
        if fault == "flat" and number > FAULT_STEP:
            rate = 0.0
        if number == FAULT_STEP and on_gpu:
            strike(self)
        if number == FAULT_STEP and fault == "bug":
            raise KeyError("oops")
        if number == FAULT_STEP and fault == "disk_full":
            os.fsync = no_space
        return original(self, batch, number, rate)

    def strike(optimiser):
        if fault == "freeze" and attempt["micro_batch"] > 1:
            time.sleep(3600)
        elif fault == "texture":
            print(TEXTURE)
            os.abort()
        elif fault == "no_kernel":
            text = "No OpKernel was registered to support Op 'Conv3D' used by {{node conv3d}}"
            raise tf.errors.InvalidArgumentError(None, None, text)
        elif fault == "printed" and attempt["micro_batch"] > 1:
            print(COMMAND_BUFFER.format(reason="Internal Error (0000000e:Internal Error)"))
            optimiser._weights[-1].assign(tf.fill(optimiser._weights[-1].shape, POISON))
        elif fault == "nan":
            optimiser._weights[0].assign(optimiser._weights[0] * float("nan"))

    def no_space(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def relu(x):
        return x if in_gpu_scope() and not tf.executing_eagerly() else tf.nn.relu(x)

    def in_gpu_scope():
        with tf.init_scope():
            return tf.zeros(1).device.endswith("CPU:1")

    devices.find_gpus = lambda: (Device(kind="metal", name=GPU_NAME),)
    devices.open_gpu = open_gpu
    Optimiser._accumulate, Optimiser.gradients, Optimiser.step = accumulate, gradients, step
    loop.CHECKPOINT_SECONDS = 0.0  # a checkpoint at every step, the one after a fault included
    if fault == "flat":
        plateau.FEWEST_FLAT_STEPS = plateau.FEWEST_FLAT_CHECKS = 1
    if fault == "no_relu":
        importlib.import_module("keras.src.backend").relu = lambda x, **_: relu(x)


if __name__ == "__main__":
    import json
    import runpy

    *_, boot, folder = sys.argv
    runpy.run_path(boot)["load_package"]()
    from napari_metal_trainer.engine import main

    def run(folder, channel, original=main._run):
        if os.environ[VARIABLE] == "broken_plugin":
            raise OSError(BROKEN_PLUGIN)
        install(os.environ[VARIABLE], json.loads((folder / "job.json").read_text())["attempt"])
        return original(folder, channel)

    main._run = run
    main.main(Path(folder))
