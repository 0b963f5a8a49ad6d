from itertools import count

import numpy as np
import pytest

from napari_metal_trainer.data.survey.staging import stage
from napari_metal_trainer.data.survey.survey import survey


@pytest.fixture(scope="session")
def cubes():
    """Makes a 12×48×64 image of 24 bright cubes, 4×8×8 each, and their labels in scan order."""

    def make(seed=0):
        labels = np.zeros((12, 48, 64), np.int32)
        for number, (z, y, x) in enumerate(np.ndindex(2, 3, 4), 1):
            labels[1 + 6 * z :, 4 + 16 * y :, 4 + 16 * x :][:4, :8, :8] = number
        image = 80 * (labels > 0) + np.random.default_rng(seed).integers(1, 40, labels.shape)
        return image.astype(np.uint8), labels

    return make


@pytest.fixture(scope="session")
def staged(tmp_path_factory):
    """Surveys and stages; gives the dataset and each block's image and labels."""
    root, numbers = tmp_path_factory.mktemp("staged"), count()

    def run(*args, **keywords):
        folder = root / str(next(numbers))
        dataset = stage(survey(*args, **keywords), folder)
        return dataset, [
            (np.load(folder / block.image), block.labels and np.load(folder / block.labels))
            for block in dataset.blocks
        ]

    return run


@pytest.fixture(scope="session")
def findings():
    return lambda *args, **keywords: {f.code: f for f in survey(*args, **keywords).findings}
