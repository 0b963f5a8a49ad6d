"""How a setting is put to the user: in the dock, in `--help` and in the reference."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, Field

YES_NO = {"Yes": True, "No": False}


@dataclass(frozen=True)
class About:
    title: str
    help: str
    default: Any
    options: tuple[tuple[str, Any], ...]
    """The values to choose from, each after its name."""
    per_axis: bool
    unset: str
    """What holds while neither the user nor the planner gives a value."""
    flag: str | None
    """As the usage shows it, such as "--minutes M". A switch reverses the default."""


def setting(
    default: Any,
    title: str,
    help: str,
    *,
    options: Mapping[str, Any] | None = None,
    per_axis: bool = False,
    unset: str = "",
    flag: str | None = None,
) -> Any:
    """A pydantic field that `about` can describe."""
    choices = dict(options or (YES_NO if isinstance(default, bool) else {}))
    extra: Any = {"options": choices, "per_axis": per_axis, "unset": unset, "flag": flag}
    return Field(default, title=title, description=help, json_schema_extra=extra)


def about(*models: type[BaseModel]) -> dict[str, About]:
    """The models' settings by name, in the order in which they are declared."""
    found = {}
    for model in models:
        for name, field in model.model_fields.items():
            extra: Any = field.json_schema_extra
            if field.title and field.description:
                shown = extra | {"options": tuple(extra["options"].items())}
                found[name] = About(field.title, field.description, field.default, **shown)
    return found
