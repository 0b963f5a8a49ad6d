"""The settings under Advanced, in the user's words."""

import re
from dataclasses import dataclass
from typing import Any

from napari_metal_trainer.core.words import shape_text

_YES_NO = (("Yes", True), ("No", False))


@dataclass(frozen=True)
class Field:
    title: str
    tooltip: str
    options: tuple[tuple[str, Any], ...] = ()
    per_axis: bool = False
    unset: str = ""
    """What holds while neither the user nor the planner says anything."""


FIELDS = {
    "minutes": Field("Minutes", "A time budget that is not in the Time list."),
    "steps": Field("Steps", "Train for this many steps instead of for a time.", unset="by time"),
    "stop_early": Field(
        "Finish early",
        "End before the time is up if the model has stopped improving on the held-out data.",
        _YES_NO,
    ),
    "patch": Field(
        "Patch", "The size of the pieces that are learnt from, in voxels: Z, Y, X.", per_axis=True
    ),
    "batch": Field("Batch", "How many patches each step learns from."),
    "micro_batch": Field(
        "At a time",
        "How many patches are in memory at once. Fewer need less memory; "
        "without batch norm the result is the same.",
    ),
    "optimiser": Field(
        "Optimiser",
        "The rule by which each step changes the network.",
        (("Muon", "muon"), ("Adam", "adam")),
    ),
    "learning_rate": Field("Learning rate", "How far each step moves the network."),
    "backbone": Field(
        "Backbone", "The kind of network.", (("U-Net", "unet"), ("ResNet", "resnet"))
    ),
    "variant": Field(
        "Variant",
        "N2V2 avoids the chequerboard that Noise2Void can leave.",
        (("Noise2Void", "n2v"), ("N2V2", "n2v2")),
    ),
    "filters": Field("Filters", "The network's width. A wider one can learn more, but slowly."),
    "depth": Field("Depth", "A deeper network sees more around each voxel."),
    "batch_norm": Field("Batch norm", "Normalise the values inside the network.", _YES_NO),
    "grid": Field(
        "Grid",
        "Look for a nucleus at every nth voxel: 1, 2, 4, 8 or 16 for Z, Y, X.",
        per_axis=True,
    ),
    "rays": Field("Rays", "The number of directions that describe a nucleus's shape."),
    "anisotropy": Field("Anisotropy", "A voxel's relative size along Z, Y, X.", per_axis=True),
    "split_binary_masks": Field(
        "Split masks", "Make each connected part of a two-valued mask an object.", _YES_NO
    ),
    "as_planes": Field("By planes", "Denoise each plane of a stack on its own.", _YES_NO),
    "blind_spot_percent": Field(
        "Blind spots %", "The share of pixels that is hidden from the network, for it to guess."
    ),
    "replacement_radius": Field(
        "Stand-in radius", "How far away a hidden pixel's stand-in may lie."
    ),
    "struct_axis": Field(
        "Streaks along",
        "structN2V: the direction in which the noise is streaked.",
        (("X", "x"), ("Y", "y"), ("Z", "z")),
        unset="none",
    ),
    "struct_radius": Field("Streak radius", "structN2V: how many pixels to hide on either side."),
    "layout": Field(
        "Layout",
        "Folded runs a 3D network with 2D operations, which Apple's GPUs need. "
        "The model is the same.",
        (("Native", "native"), ("Folded", "folded")),
    ),
    "threads": Field("Threads", "How many processor cores training may use."),
    "memory_limit_gb": Field(
        "Memory, GB", "Never use more memory than this.", unset="all that is free"
    ),
    "allow_cpu_fallback": Field(
        "Fall back to CPU",
        "Go on on the processor if the GPU keeps failing. With No, such a run ends instead.",
        _YES_NO,
    ),
    "freeze_timeout_s": Field(
        "Freeze after, s",
        "How long the engine may be silent, at the least, before it counts as frozen.",
    ),
    "seed": Field("Seed", "Another seed gives another split of the data and another random start."),
}


def shown(field: Field, value: Any) -> str:
    if field.options:
        return next((text for text, option in field.options if option == value), field.unset)
    if isinstance(value, list | tuple):
        return "×".join(value) if isinstance(value[0], str) else shape_text(value)
    return (
        field.unset if value is None else f"{value:g}" if isinstance(value, float) else str(value)
    )


def parsed(field: Field, typed: str) -> Any:
    """Still text: the settings' own validation turns it into numbers, or says what is wrong."""
    if field.per_axis:
        return [part for part in re.split(r"[\s,;xX×*()\[\]]+", typed) if part] or None
    return typed.strip() or None
