"""The user's folder for the engine environment, remembered results and default runs."""

import os
from pathlib import Path

from platformdirs import user_data_path

HOME_VARIABLE = "NAPARI_METAL_TRAINER_HOME"


def home() -> Path:
    path = Path(os.environ.get(HOME_VARIABLE) or user_data_path("napari-metal-trainer", False))
    path.mkdir(parents=True, exist_ok=True)
    return path
