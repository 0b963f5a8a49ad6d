"""Describes the public interface as plain data. Run it to print a release's snapshot."""

import argparse
import inspect
from pathlib import Path

import yaml
from pydantic import BaseModel

import napari_metal_trainer as nmt
from napari_metal_trainer.cli import make_parser
from napari_metal_trainer.core import events

REQUIRED = "required"


def describe():
    own_events = {
        f"events.{name}": value
        for name, value in vars(events).items()
        if getattr(value, "__module__", None) == events.__name__ and not name.startswith("_")
    }
    named = {name: getattr(nmt, name) for name in nmt.__all__} | own_events
    classes = {name: value for name, value in named.items() if inspect.isclass(value)}
    return {
        "calls": {name: _parameters(call) for name, call in _calls(named)},
        "attributes": {name: _attributes(value) for name, value in classes.items()},
        "commands": _commands(),
        "manifest": _manifest_ids(),
    }


def _calls(named):
    for name, value in named.items():
        if inspect.isclass(value) and issubclass(value, Exception):
            continue
        yield name, value
        if inspect.isclass(value) and not issubclass(value, BaseModel):
            for member, method in inspect.getmembers(value, inspect.isfunction):
                if not member.startswith("_"):
                    yield f"{name}.{member}", method


def _parameters(call):
    """Each name's default, and its position if it can be given without its name."""
    if inspect.isclass(call) and issubclass(call, BaseModel):
        return {
            name: {"default": REQUIRED if f.is_required() else repr(f.default), "position": None}
            for name, f in call.model_fields.items()
        }
    return {
        parameter.name: {
            "default": REQUIRED
            if parameter.default is parameter.empty
            else repr(parameter.default),
            "position": position if parameter.kind < parameter.VAR_POSITIONAL else None,
        }
        for position, parameter in enumerate(inspect.signature(call).parameters.values())
        if parameter.kind != parameter.VAR_KEYWORD
    }


def _attributes(cls):
    inherited = {*dir(BaseModel), *dir(Exception)}
    names = [name for name in dir(cls) if not name.startswith("_") and name not in inherited]
    bases = [base.__name__ for base in cls.__mro__ if issubclass(base, Exception)]
    return sorted({*names, *bases})


def _commands():
    actions = make_parser()._actions
    (commands,) = (a for a in actions if isinstance(a, argparse._SubParsersAction))
    return {name: dict(_arguments(parser)) for name, parser in commands.choices.items()}


def _arguments(parser):
    positional = [action for action in parser._actions if not action.option_strings]
    for action in parser._actions:
        for flag in action.option_strings or [f"argument {positional.index(action)}"]:
            yield (
                flag,
                {
                    "values": action.nargs,
                    "required": action.required,
                    "choices": action.choices and list(action.choices),
                },
            )


def _manifest_ids():
    manifest = yaml.safe_load(Path(nmt.__file__).with_name("napari.yaml").read_text())
    parts = manifest["contributions"]
    return [
        *(command["id"] for command in parts["commands"]),
        *(sample["key"] for sample in parts["sample_data"]),
        *(widget["display_name"] for widget in parts["widgets"]),
    ]


if __name__ == "__main__":
    print(yaml.safe_dump(describe(), default_flow_style=None, sort_keys=False, width=100), end="")
