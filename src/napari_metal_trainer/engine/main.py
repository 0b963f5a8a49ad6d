"""Runs one job and ends the process."""

import faulthandler
import gc
import json
import os
import sys
import traceback
from importlib import import_module
from pathlib import Path

from napari_metal_trainer.core.errors import InputError
from napari_metal_trainer.core.events import Crash, Result
from napari_metal_trainer.core.failures import FailureKind
from napari_metal_trainer.core.jobs.training import JOB_FILE
from napari_metal_trainer.engine.channel import Channel
from napari_metal_trainer.engine.health import DivergedError


def main(folder: Path) -> None:
    channel = Channel.take_over_stdout(folder)
    faulthandler.enable()
    gc.set_threshold(700, 10, 1000)  # full collections would walk TensorFlow's heap again and again
    sys.setswitchinterval(2e-4)  # a GPU must not wait while a thread makes a batch
    status = 0
    try:
        channel.send(Result(value=_run(folder, channel)))
    except Exception as error:
        traceback.print_exc()
        channel.send(Crash(error=type(error).__name__, message=str(error), kind=_kind(error)))
        status = 1
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)  # TensorFlow's teardown is slow, and can hang after a GPU fault


def _run(folder: Path, channel: Channel) -> dict[str, object]:
    channel.phase("import")
    fields = json.loads((folder / JOB_FILE).read_bytes())
    module = import_module(f"napari_metal_trainer.engine.jobs.{fields['kind']}")
    return dict(module.run(module.Job.model_validate(fields), channel).model_dump(mode="json"))


def _kind(error: Exception) -> FailureKind | None:
    if isinstance(error, DivergedError):
        return "diverged"
    return "bad_input" if isinstance(error, InputError) else None
