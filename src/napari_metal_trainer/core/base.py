"""The base of every value that is saved or crosses between the processes."""

from pathlib import Path
from typing import Any, Self

from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, ValidationError

from napari_metal_trainer.core.files import writing

Array = NDArray[Any]
Shape = tuple[int, ...]
"""One number per spatial axis: (Y, X) or (Z, Y, X)."""


def is_from_newer_version(error: Exception) -> bool:
    """Whether all that is wrong with a saved value is keys that this version does not know."""
    errors = error.errors() if isinstance(error, ValidationError) else []
    return {each["type"] for each in errors} == {"extra_forbidden"}


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def replace(self, **changes: Any) -> Self:
        """A validated copy with some fields changed."""
        return type(self)(**{**dict(self), **changes})

    def save(self, path: Path) -> None:
        with writing(path) as file:
            file.write(self.model_dump_json(indent=1).encode())

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls.model_validate_json(path.read_bytes())
