"""Looks into runs and their processes."""

import h5py
import numpy as np
import psutil


def story(run):
    """(device, micro-batch, kind of failure) of each attempt."""
    return [(a.device, a.micro_batch, a.failure and a.failure.kind) for a in run.record.attempts]


def events_of(run, name):
    return [event for event in run.events() if event.event == name]


def weights_of(run):
    arrays = []
    with h5py.File(run.model_path / "weights_best.h5") as file:
        file.visititems(lambda _, item: arrays.append(item[()]) if hasattr(item, "shape") else None)
    return np.concatenate([array.ravel() for array in arrays])


def engine_of(parent=None):
    children = psutil.Process(parent).children(recursive=True)
    (engine,) = (child for child in children if any("boot.py" in part for part in child.cmdline()))
    return engine
