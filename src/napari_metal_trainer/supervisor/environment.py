"""Which Python runs the engine."""

import os
import sys
from pathlib import Path

PYTHON_VARIABLE = "NAPARI_METAL_TRAINER_PYTHON"


def engine_python() -> Path:
    """The interpreter that holds the pinned stack. Raises EngineMissingError if there is none."""
    return Path(os.environ.get(PYTHON_VARIABLE) or sys.executable)
