"""For the PyTorch engine's Python: a batch comes out of its parcel as it went in."""

import numpy as np
import one_step  # noqa: F401 - it loads the package
import torch

from napari_metal_trainer.engine.backends.base import Rows, expanded
from napari_metal_trainer.engine.backends.pytorch.replaying import Parcel


def batch_with(rng, rows):
    images, weights = (rng.random(shape, np.float32) for shape in ((2, 4, 6, 1), (2, 2, 3)))
    index = rng.permutation(np.arange(1, 13, dtype=np.int32) % rows).reshape(2, 2, 3)
    return images, Rows(rng.random((rows, 5), np.float32), index), weights


rng = np.random.default_rng(0)
first = Parcel.of(batch_with(rng, 3), pinned=False)
arrived = torch.zeros(first.most_values)
for batch in (batch_with(rng, rows) for rows in (13, 1, 7)):
    values = Parcel.of(batch, pinned=False).values
    arrived[: len(values)] = values
    for got, wanted in zip(first.unpack(arrived), expanded(batch), strict=True):
        np.testing.assert_array_equal(got.numpy(), wanted)
print("as they went in")
