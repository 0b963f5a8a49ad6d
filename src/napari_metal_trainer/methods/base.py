"""What the host asks of a method. `Any` stands for the method's own settings or network."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from napari_metal_trainer.core.model.networks import Network
from napari_metal_trainer.core.model.normalisation import Normalisation
from napari_metal_trainer.core.plan import Plan
from napari_metal_trainer.planning.recipe import Planning, Recipe, Start
from napari_metal_trainer.review.base import Review
from napari_metal_trainer.review.comparison import Previous
from napari_metal_trainer.review.held_out import HeldOut

Config = Mapping[str, Any]
"""The content of a model folder's `config.json`."""


@dataclass(frozen=True)
class Citation:
    short: str
    text: str
    doi: str


class Method(Protocol):
    title: str
    task: str
    """What it does, as a command: "Segment nuclei"."""
    help: str
    gives_labels: bool
    """True if its result is objects, which a threshold selects. False if it is an image."""

    def recipe(self, settings: Any, start: Start | None, planning: Planning) -> Recipe:
        """What to train."""

    def read_config(self, config: Config) -> tuple[Network, Normalisation] | None:
        """None if the folder is another method's."""

    def review(self, held_out: HeldOut, previous: Previous | None, truth: Any) -> Review: ...

    def citations(self, plan: Plan) -> list[Citation]: ...

    def describe(self, plan: Plan) -> str:
        """The network, in the sentences of a methods paragraph."""


class UnsupportedError(Exception):
    """Its text completes "The model cannot be used: ..."."""


def require(config: Config, **allowed: tuple[object, ...]) -> None:
    """A key that is absent counts as having the first of its allowed values."""
    for key, values in allowed.items():
        if config.get(key, values[0]) not in values:
            raise UnsupportedError(f"its {key} is {config[key]!r:.40}, which is not supported")
