"""Changes a patch as another stain, exposure or detector would."""

import numpy as np

from napari_metal_trainer.core.base import Array

GAIN = (0.6, 1.6)
OFFSET = 0.15
LOG_GAMMA = 0.3
MOST_NOISE = 0.05


def varied(patch: Array, rng: np.random.Generator) -> Array:
    """For a normalised patch with channels last. Each channel changes in its own way."""

    def draw(low: float, high: float) -> Array:
        return rng.uniform(low, high, patch.shape[-1]).astype(np.float32)

    patch = patch * draw(*GAIN) + draw(-OFFSET, OFFSET)
    patch = np.copysign(np.abs(patch) ** np.exp(draw(-LOG_GAMMA, LOG_GAMMA)), patch)
    return np.asarray(patch + draw(0, MOST_NOISE) * rng.standard_normal(patch.shape, np.float32))
