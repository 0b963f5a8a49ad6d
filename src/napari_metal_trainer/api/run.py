"""A run folder, as users see it."""

import os
from pathlib import Path
from typing import Literal

from napari_metal_trainer.api.notebook_summary import run_html
from napari_metal_trainer.core.errors import InputError
from napari_metal_trainer.core.events import Event
from napari_metal_trainer.core.folder import RunFolder
from napari_metal_trainer.core.record import RunRecord, Status
from napari_metal_trainer.core.scores import Scores
from napari_metal_trainer.supervisor.journal import is_in_use


class Run:
    """A training run on disk. Every property reads its present state."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().absolute()
        self._folder = RunFolder(self.path)
        self._folder.read_record()

    def __repr__(self) -> str:
        return f"<Run {self.path} ({self.status})>"

    def _repr_html_(self) -> str:
        return run_html(self._folder, self.status)

    @property
    def record(self) -> RunRecord:
        """All of `run.json`: settings, plan, attempts and versions."""
        return self._folder.read_record()

    @property
    def status(self) -> Status | Literal["interrupted"]:
        in_use = is_in_use(self._folder)  # first, or a run that ends just now looks interrupted
        status = self.record.status
        return "interrupted" if status == "running" and not in_use else status

    @property
    def scores(self) -> Scores | None:
        return self.record.scores

    @property
    def has_model(self) -> bool:
        return self._folder.model.is_dir()

    @property
    def model_path(self) -> Path:
        """An ordinary StarDist or N2V model folder."""
        if not self.has_model:
            raise InputError(f"The run {self.path} has no model yet. Resume it first.")
        return self._folder.model

    def events(self) -> list[Event]:
        return self._folder.read_events()
