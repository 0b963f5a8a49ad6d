"""Keeps each planned value with its reason, and lets the user's own value win."""

from typing import Any, TypeVar

from napari_metal_trainer.core.base import Shape
from napari_metal_trainer.core.errors import InputError
from napari_metal_trainer.core.findings import Finding
from napari_metal_trainer.core.plan import Choice
from napari_metal_trainer.core.settings import Settings

T = TypeVar("T")


class Choices:
    def __init__(self, settings: Settings, ndim: int) -> None:
        self._settings = settings
        self._ndim = ndim
        self.made: dict[str, Choice] = {}
        self.findings: list[Finding] = []

    def choose(self, name: str, default: T, reason: str) -> T:
        own: Any = getattr(self._settings, name)
        if own is None or own == "auto":
            self.record(name, default, reason)
            return default
        if isinstance(own, tuple) and len(own) != self._ndim:
            axes = ",".join("ZYX"[-self._ndim :])
            raise InputError(f"The images are {self._ndim}D, so {name} needs the values {axes}.")
        self.record(name, own, "Your choice.", overridden=True)
        value: T = own
        return value

    def record(self, name: str, value: Any, reason: str, overridden: bool = False) -> None:
        value = list(value) if isinstance(value, tuple) else value  # as it reads back from JSON
        self.made[name] = Choice(name=name, value=value, reason=reason, overridden=overridden)

    def is_own(self, name: str) -> bool:
        return self.made[name].overridden

    def note(self, code: str, message: str) -> None:
        self.findings.append(Finding(level="note", code=code, message=message))

    def warn(self, code: str, message: str) -> None:
        self.findings.append(Finding(level="warning", code=code, message=message))


def largest(shapes: tuple[Shape, ...]) -> Shape:
    return tuple(map(max, zip(*shapes, strict=True)))
