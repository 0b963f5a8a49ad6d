"""napari's way into our readers."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from napari_metal_trainer.data.io.folders import is_image_file


def reader_for(path: str | list[str]) -> Callable[[Any], list[Any]] | None:
    return _read if isinstance(path, str) and is_image_file(Path(path)) else None


def _read(path: str) -> list[Any]:
    """The first scene. The Label tab offers the others."""
    from napari_metal_trainer.data.io.file_layers import file_layers

    return file_layers(Path(path).absolute())
