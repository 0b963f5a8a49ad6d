"""The samples in File > Open Sample. They are generated, so nothing is downloaded."""

from typing import Any

from napari_metal_trainer.core.base import Array
from napari_metal_trainer.data.simulation.samples import (
    VOXEL_SIZE_UM,
    simulated_noisy_stack,
    simulated_nuclei,
)

LayerData = tuple[Array, dict[str, Any], str]
_PLACE = {"scale": VOXEL_SIZE_UM, "units": ("um",) * 3, "axis_labels": ("z", "y", "x")}


def nuclei() -> list[LayerData]:
    image, labels = simulated_nuclei()
    return [
        (image, {"name": "simulated nuclei", **_PLACE}, "image"),
        (labels, {"name": "simulated labels", "opacity": 0.4, **_PLACE}, "labels"),
    ]


def noisy_stack() -> list[LayerData]:
    return [(simulated_noisy_stack()[0], {"name": "simulated noisy stack", **_PLACE}, "image")]
