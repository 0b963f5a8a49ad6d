"""What a check of the data or of a plan has to tell the user."""

from collections.abc import Iterable
from typing import Any, Literal

from napari_metal_trainer.core.base import Frozen, Shape
from napari_metal_trainer.core.errors import InputError


class Place(Frozen):
    """A box to look at, in voxels of one sample."""

    sample: int
    start: Shape
    stop: Shape


class Fix(Frozen):
    """A one-click remedy: `settings.replace(**changes)`."""

    label: str
    changes: dict[str, Any]


class Finding(Frozen):
    level: Literal["note", "repaired", "warning", "error"]
    code: str
    message: str
    place: Place | None = None
    fix: Fix | None = None


def refuse_errors(findings: Iterable[Finding]) -> None:
    if errors := [finding.message for finding in findings if finding.level == "error"]:
        raise InputError("\n".join(errors))
