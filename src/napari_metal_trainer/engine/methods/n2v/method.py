"""Noise2Void's batches, loss and held-out results."""

from collections.abc import Iterable, Sequence
from math import prod
from pathlib import Path

import numpy as np
from csbdeep.utils import save_json

from napari_metal_trainer.core.arrays.boxes import box
from napari_metal_trainer.core.base import Array, Shape
from napari_metal_trainer.core.model.card import CONFIG_FILE
from napari_metal_trainer.core.model.networks import N2VNetwork
from napari_metal_trainer.core.model.normalisation import Standardised
from napari_metal_trainer.core.plan import Plan
from napari_metal_trainer.core.run.scores import HeldOutCrop, HeldOutResults, Scores
from napari_metal_trainer.engine.backends.base import Batch, Maths, Tensor
from napari_metal_trainer.engine.methods.base import Crop, Role
from napari_metal_trainer.engine.methods.n2v.blind_spots import blind
from napari_metal_trainer.engine.methods.n2v.config import n2v_config
from napari_metal_trainer.engine.training.patches import StagedData, Window


class N2V:
    closing_margin = 0.0  # nearly all of the loss is the noise itself, so a small share is much

    def __init__(self, plan: Plan, network: N2VNetwork, data: StagedData) -> None:
        assert plan.blind_spots is not None
        self._plan = plan
        self._spots = plan.blind_spots
        self._network = network
        self._data = data
        self._blocks = {"training": data.dataset.training, "held_out": data.dataset.held_out}

    def head_biases(self) -> dict[str, Array]:
        return {}

    def batch(self, role: Role, rng: np.random.Generator, patch: Shape, size: int) -> Batch:
        blocks = self._blocks[role]
        sizes = np.array([prod(block.shape) for block in blocks])
        originals = np.empty((size, *patch, self._network.channels), np.float32)
        images = np.empty_like(originals)
        weights = np.empty((size, *patch, 1), np.float32)
        streaked_in_plane = self._spots.struct_axis in range(len(patch))[-2:]
        for i, index in enumerate(rng.choice(len(blocks), size, p=sizes / sizes.sum())):
            block = blocks[index]
            window = Window.draw(rng, block.shape, patch, may_transpose=not streaked_in_plane)
            # Mirrored padding would show the network the very voxels that are hidden.
            images[i] = originals[i] = window.cut_image(self._data.image(block), "constant")
            real = window.cut_labels(np.broadcast_to(np.int8(0), block.shape)) == 0
            weights[i, ..., 0] = blind(images[i], real, self._spots, rng)
        return images, originals, weights / np.float32(weights.sum() * self._network.channels)

    def loss(self, maths: Maths, outputs: Sequence[Tensor], targets: Sequence[Tensor]) -> Tensor:
        """The mean squared error at the blind spots."""
        predicted, originals, weights = (
            maths.table(x, x.shape[-1]) for x in (outputs[0], *targets)
        )
        return maths.total(weights * maths.square(predicted - originals))

    def interest(self, crop: Crop) -> float:
        return float(self._data.image(crop.block)[box(crop.origin, crop.shape)].std())

    def preview(self, crop: Crop, outputs: Sequence[Array]) -> Array:
        return crop.block.scaling.undo(outputs[0][tuple(map(slice, crop.shape))])

    def judge(
        self, predictions: Iterable[tuple[Crop, Sequence[Array]]], review: Path
    ) -> tuple[Scores, HeldOutResults]:
        crops: list[HeldOutCrop] = []
        for crop, outputs in predictions:
            np.save(review / (name := f"{len(crops):03}.npy"), self.preview(crop, outputs))
            crops.append(
                HeldOutCrop(block=crop.index, origin=crop.origin, shape=crop.shape, result=name)
            )
        return Scores(), HeldOutResults(crops=tuple(crops))

    def write_configuration(self, model: Path, scores: Scores) -> None:
        scaling = self._data.dataset.normalisation
        assert isinstance(scaling, Standardised)
        save_json(n2v_config(self._network, self._plan, scaling), model / CONFIG_FILE)
