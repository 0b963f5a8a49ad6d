"""Where things are in a run folder."""

import json
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from napari_metal_trainer.core.base import is_from_newer_version
from napari_metal_trainer.core.errors import InputError
from napari_metal_trainer.core.events import Event, parse_event
from napari_metal_trainer.core.run.dataset import Dataset
from napari_metal_trainer.core.run.record import FORMAT, RunRecord

DATASET_FILE = "dataset.json"
RESULTS_FILE = "results.json"
ENGINE_LOG = "engine.log"
NAME_FILE = "name.txt"
LABELLING_FILE = "labelling.json"
NEWER = "was made by a newer napari-metal-trainer. Update to open it."


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def record_file(self) -> Path:
        return self.path / "run.json"

    @property
    def events_file(self) -> Path:
        return self.path / "events.jsonl"

    @property
    def data(self) -> Path:
        return self.path / "data"

    @property
    def start_weights(self) -> Path:
        """A copy of the weights that are fine-tuned, if any are."""
        return self.data / "start_weights.h5"

    @property
    def resampled(self) -> Path:
        """The data at the network's size, while a run that resamples them is training."""
        return self.path / ".resampled"

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoint"

    @property
    def previews(self) -> Path:
        return self.path / "preview"

    @property
    def model(self) -> Path:
        return self.path / "model"

    @property
    def review(self) -> Path:
        return self.path / "review"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def pending(self) -> "RunFolder":
        """Where the engine puts `model` and `review` until the supervisor accepts them."""
        return RunFolder(self.path / ".pending")

    def require_model(self) -> Path:
        if not self.model.is_dir():
            raise InputError(f"The run {self.path} has no model yet. Resume it first.")
        return self.model

    def read_dataset(self) -> Dataset:
        try:
            return Dataset.load(self.data / DATASET_FILE)
        except (OSError, ValueError) as error:
            if is_from_newer_version(error):
                raise InputError(f"{self.path} {NEWER}") from error
            raise InputError(
                f"The data in {self.path} are missing or damaged. Copy the whole run folder again."
            ) from error

    def read_record(self) -> RunRecord:
        if not self.record_file.is_file():
            raise InputError(f"{self.path} is not a run folder: it has no run.json.")
        try:
            saved = json.loads(self.record_file.read_bytes())
            if saved["format"] <= FORMAT:
                return RunRecord.model_validate(saved)
        except (ValueError, KeyError, TypeError) as error:
            if not is_from_newer_version(error):
                raise InputError(f"{self.record_file} is damaged and cannot be read.") from error
        raise InputError(f"{self.path} {NEWER}")

    def read_events(self) -> list[Event]:
        lines = self.events_file.read_bytes().splitlines() if self.events_file.exists() else []
        events = []
        for line in lines:
            try:
                events.append(parse_event(line))
            except ValidationError:
                continue  # a power cut tears the line that was being written
        return events
