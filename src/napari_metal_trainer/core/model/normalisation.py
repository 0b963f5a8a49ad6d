"""How intensities are brought to the range that a network knows."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field, PositiveFloat

from napari_metal_trainer.core.base import Array, Frozen


class Scaling(Frozen):
    """`(image - offset) / scale`, per channel; channels come last."""

    offset: tuple[float, ...]
    scale: tuple[PositiveFloat, ...]

    def apply(self, image: Array) -> Array:
        offset, scale = np.array([self.offset, self.scale], np.float32)
        return np.asarray((image.astype(np.float32) - offset) / scale)

    def undo(self, image: Array) -> Array:
        offset, scale = np.array([self.offset, self.scale], np.float32)
        return np.asarray(image * scale + offset)


class Percentiles(Frozen):
    """StarDist: each image's own percentiles become 0 and 1."""

    kind: Literal["percentiles"] = "percentiles"
    low: float = 1.0
    high: float = 99.8


class Standardised(Scaling):
    """N2V: the training data's mean and standard deviation, for every image."""

    kind: Literal["standardised"] = "standardised"


Normalisation = Annotated[Percentiles | Standardised, Field(discriminator="kind")]
