"""Holds a GPU's result on one small tile against the CPU's."""

import numpy as np

from napari_metal_trainer.core.arrays.boxes import round_up
from napari_metal_trainer.core.events import Placement
from napari_metal_trainer.core.hardware import Device
from napari_metal_trainer.engine.applying.tiles import PaddedImage, Tiler
from napari_metal_trainer.engine.backends.base import Backend
from napari_metal_trainer.engine.health import DivergedError

TILE = (16, 48, 48)
TOLERANCE = 0.02  # GPUs round differently; a missing ReLU is off by far more


def check_gpu(
    tiler: Tiler, image: PaddedImage, slab: int, gpu: Device, backend: Backend
) -> Placement:
    """Raises DivergedError if the two differ."""
    network = tiler.network
    size = np.minimum(round_up(TILE[-network.ndim :], network.size_multiple), image.shape)
    window = [range((n - s) // 2, (n + s) // 2) for n, s in zip(image.shape, size, strict=True)]
    parts = filter(None, tiler.run(image, window[-2:], slab, window[0]))
    outputs = [np.concatenate(planes) for planes in zip(*parts, strict=True)]
    tile = image.read(*window)
    weights = tiler.model.get_weights()
    with backend.on_cpu():
        reference = backend.build(network, "native")
        reference.set_weights(weights)
        expected = reference.predict(tile)
    for got, wanted in zip(outputs, expected, strict=True):
        error = np.linalg.norm(got - wanted) / max(float(np.linalg.norm(wanted)), 1e-6)
        if not error < TOLERANCE:
            raise DivergedError(f"a tile differs from the CPU's by {error:.0%}")
    count = tiler.model.count_convolutions(tile)
    return Placement(
        device=gpu.name if count.on_gpu else "CPU", convolutions=count.total, on_gpu=count.on_gpu
    )
