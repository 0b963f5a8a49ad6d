"""The settings as the form has them, valid or not."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from qtpy.QtCore import QObject, Signal

from napari_metal_trainer.core.settings import (
    DEFAULT_MINUTES,
    SETTINGS,
    STARTER,
    STARTER_MINUTES,
    ReadOptions,
    Region,
    Settings,
)
from napari_metal_trainer.data.settings_file import make_settings

ABOUT_THE_DATA = (
    *ReadOptions.model_fields,
    "split_binary_masks",
    "mask_meaning",
    "mask_background",
    "as_planes",
    "struct_axis",
)
"""These are forgotten when other images are chosen."""
_SHARED = (
    *ReadOptions.model_fields,
    *("minutes", "steps", "device", "allow_cpu_fallback", "memory_limit_gb", "threads"),
)


class Draft(QObject):
    """Values that describe the data or the machine hold for every method; others for one."""

    changed = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.method = next(iter(SETTINGS))
        self._values: dict[str, dict[str, Any]] = {method: {} for method in SETTINGS}

    def get(self, name: str) -> Any:
        """None unless the user has set it."""
        return self._values[self.method].get(name)

    @property
    def minutes(self) -> Any:
        usual = STARTER_MINUTES if self.get("start_from") == Path(STARTER) else DEFAULT_MINUTES
        return None if self.get("steps") else self.get("minutes") or usual

    @property
    def needs_labels(self) -> bool:
        return SETTINGS[self.method].needs_labels

    def set_method(self, method: str) -> None:
        self.method = method
        self.changed.emit()

    def change(self, **changes: Any) -> None:
        """None gives a value back to the planner."""
        if changes.get("minutes") or changes.get("steps"):
            changes = {"minutes": None, "steps": None, **changes}
        for method, values in self._values.items():
            values.update(
                {k: v for k, v in changes.items() if method == self.method or k in _SHARED}
            )
        self.changed.emit()

    def forget_the_data(self) -> None:
        for values in self._values.values():
            values.update(dict.fromkeys(ABOUT_THE_DATA))

    def settings(self, regions: tuple[Region, ...] = ()) -> Settings:
        """Raises InputError."""
        values: Mapping[str, Any] = {**self._values[self.method], "regions": regions}
        known = SETTINGS[self.method].model_fields
        given = {name: value for name, value in values.items() if name in known}
        if given.get("start_from"):  # or the planner might take another time than the form shows
            given["minutes"] = self.minutes
        return make_settings(self.method, {k: v for k, v in given.items() if v is not None})
