"""Settings as the Python code that trains with them."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from napari_metal_trainer.core.settings import Settings


def as_python(settings: Settings, images: str, labels: str | None) -> str:
    """A script that trains with `settings`. `images` and `labels` are Python expressions."""
    fields = [f"    {name}={value!r},\n" for name, value in _changed(settings).items()]
    arguments = "\n" + "".join(fields) if fields else ""
    data = {"images": images} if labels is None else {"images": images, "labels": labels}
    lines = [
        "import napari_metal_trainer as nmt",
        "",
        f"settings = nmt.{type(settings).__name__}({arguments})",
        *(f"{name} = {expression}" for name, expression in data.items()),
        f"run = nmt.train(settings, {', '.join(data)})",
    ]
    return "\n".join(lines) + "\n"


def _changed(model: BaseModel) -> dict[str, Any]:
    fields = type(model).model_fields
    return {name: _literal(value) for name, value in model if value != fields[name].default}


def _literal(value: Any) -> Any:
    """A value whose `repr` needs no import, and which validation turns back."""
    if isinstance(value, BaseModel):
        return _changed(value)
    if isinstance(value, tuple):
        return tuple(map(_literal, value))
    return str(value) if isinstance(value, Path) else value
