"""What a method's half of the planner decides, and how it grows with the compute budget."""

from dataclasses import dataclass

from napari_metal_trainer.core.arrays.boxes import round_up
from napari_metal_trainer.core.base import Shape
from napari_metal_trainer.core.errors import InputError
from napari_metal_trainer.core.model.networks import Network
from napari_metal_trainer.core.plan import BlindSpots
from napari_metal_trainer.core.run.dataset import DataFacts
from napari_metal_trainer.core.settings import OptimiserName, Settings
from napari_metal_trainer.core.words import count_text, shape_text
from napari_metal_trainer.planning.choices import Choices, largest

ARCHITECTURE = ("backbone", "grid", "rays", "anisotropy", "filters", "depth", "batch_norm")


@dataclass(frozen=True)
class Growth:
    """Factors on the lean recipe."""

    batch: int = 1
    filters: int = 1
    patch: float = 1.0


# Small steps teach most per second, until there is time for many thousands of larger ones.
GROWTH = (Growth(), Growth(batch=2), Growth(batch=2, filters=2), Growth(2, 2, 1.5))
ENOUGH_STEPS = 20_000


@dataclass(frozen=True)
class Recipe:
    network: Network
    patch: Shape
    smallest_patch: Shape
    batch: int
    optimiser: OptimiserName
    learning_rate: float
    blind_spots: BlindSpots | None = None


def choose_patch(
    choices: Choices, network: Network, facts: DataFacts, wanted: tuple[float, ...], reason: str
) -> Shape:
    multiple = network.size_multiple
    room = round_up(largest(facts.training_shapes), multiple)
    patch = choices.choose("patch", tuple(map(min, round_up(wanted, multiple), room)), reason)
    if (valid := round_up(patch, multiple)) != patch:
        choices.record("patch", valid, "Your choice, rounded up.", overridden=True)
        choices.note(
            "patch_rounded",
            f"The patch {shape_text(patch)} became {shape_text(valid)}, because this network "
            f"takes multiples of {shape_text(multiple)}.",
        )
    return valid


def choose_optimiser(
    choices: Choices, default: OptimiserName, reason: str, rates: dict[OptimiserName, float]
) -> tuple[OptimiserName, float]:
    name = choices.choose("optimiser", default, reason)
    peak = "The peak of a warm-up and a cosine decay."
    return name, choices.choose("learning_rate", rates[name], peak)


def inherit(start: Network, settings: Settings, facts: DataFacts, choices: Choices) -> None:
    """Check that a model can be fine-tuned on this data, and record its architecture."""
    if start.method != settings.method:
        names = {"stardist": "StarDist", "n2v": "Noise2Void"}
        raise InputError(
            f"The model to start from is a {names[start.method]} model, "
            f"so it cannot start a {names[settings.method]} training."
        )
    if (start.ndim, start.channels) != (facts.ndim, facts.channels):
        raise InputError(
            f"The model to start from takes {start.ndim}D images with "
            f"{count_text(start.channels, 'channel')}, but these are {facts.ndim}D with "
            f"{count_text(facts.channels, 'channel')}. Pick matching channels or train anew."
        )
    for name in (name for name in ARCHITECTURE if hasattr(settings, name)):
        own, fixed = getattr(settings, name), getattr(start, name)
        if own not in (None, fixed):
            raise InputError(
                f"The model to start from has {name} {fixed}, which fine-tuning cannot change "
                f"to {own}. Leave {name} unset or train anew."
            )
        choices.record(name, fixed, "As in the model that is fine-tuned.")
