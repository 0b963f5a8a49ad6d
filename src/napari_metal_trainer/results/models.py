"""Opens a model folder, ours or anybody else's."""

import os
from dataclasses import dataclass
from pathlib import Path

from napari_metal_trainer.core.folder import RunFolder
from napari_metal_trainer.core.model_card import WEIGHTS_FILE
from napari_metal_trainer.core.networks import Network


@dataclass(frozen=True)
class Model:
    path: Path
    """The model folder itself, also when a run folder was opened."""
    network: Network
    weights: Path


def open_model(path: str | os.PathLike[str]) -> Model:
    run = RunFolder(Path(path))
    return Model(run.model, run.read_record().plan.network, run.model / WEIGHTS_FILE)
