"""The engine's line to the supervisor."""

import os
import time
from pathlib import Path
from typing import BinaryIO

from napari_metal_trainer.core.events import Event, Phase, PhaseName
from napari_metal_trainer.core.jobs.training import PAUSE_FILE, STOP_FILE


class Channel:
    def __init__(self, stream: BinaryIO, folder: Path) -> None:
        self._stream = stream
        self._folder = folder
        self._opened = time.monotonic()

    @classmethod
    def take_over_stdout(cls, folder: Path) -> "Channel":
        """Keep the pipe for events; whatever a library prints goes to the log."""
        stream = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)
        return cls(stream, folder)

    def send(self, event: Event) -> None:
        self._stream.write(event.model_dump_json().encode() + b"\n")
        self._stream.flush()

    def phase(self, phase: PhaseName) -> None:
        self.send(Phase(phase=phase))

    @property
    def age(self) -> float:
        return time.monotonic() - self._opened

    @property
    def stop_requested(self) -> bool:
        return (self._folder / STOP_FILE).exists()

    @property
    def pause_requested(self) -> bool:
        """The supervisor wants a checkpoint and then a fresh process."""
        return (self._folder / PAUSE_FILE).exists()
