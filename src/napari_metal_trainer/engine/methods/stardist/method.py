"""StarDist's batches and loss."""

from collections.abc import Iterable, Sequence
from math import prod
from pathlib import Path

import numpy as np
from csbdeep.utils import save_json

from napari_metal_trainer.core.arrays.boxes import box
from napari_metal_trainer.core.base import Array, Shape
from napari_metal_trainer.core.model.card import CONFIG_FILE, THRESHOLDS_FILE
from napari_metal_trainer.core.model.networks import StarDistNetwork
from napari_metal_trainer.core.plan import Plan
from napari_metal_trainer.core.run.dataset import UNLABELLED, Block
from napari_metal_trainer.core.run.scores import HeldOutResults, Scores
from napari_metal_trainer.engine.backends.base import Batch, Maths, Tensor
from napari_metal_trainer.engine.methods.base import Crop, Role
from napari_metal_trainer.engine.methods.stardist.appearance import varied
from napari_metal_trainer.engine.methods.stardist.config import stardist_config
from napari_metal_trainer.engine.methods.stardist.judge import Judge
from napari_metal_trainer.engine.methods.stardist.model import Geometry
from napari_metal_trainer.engine.methods.stardist.targets import LabelledBlock, Targets
from napari_metal_trainer.engine.training.patches import StagedData, Window

# Of the patches. The rest lie anywhere.
OBJECT_SHARE = 0.7
DECOY_SHARE = 0.23
DECOY_CANDIDATES = 64
# stardist's defaults
RAY_WEIGHT = 0.2
BACKGROUND_RAY_WEIGHT = 1e-4


class StarDist:
    # Few objects are held out, so a check in mid-training can be lucky. Settled weights find more.
    closing_margin = 0.1

    def __init__(self, plan: Plan, network: StarDistNetwork, data: StagedData) -> None:
        self._plan = plan
        self._network = network
        self._data = data
        geometry = Geometry(network)
        self._targets = Targets(network, geometry, data)
        self._judge = Judge(network, geometry, data)
        indexed = [LabelledBlock.index(block, data) for block in data.dataset.blocks]
        roles = ("training", "held_out")
        self._blocks = {role: [s for s in indexed if s.block.role == role] for role in roles}
        self._objects = {
            role: [(source, label) for source in sources for label in source.boxes]
            for role, sources in self._blocks.items()
        }
        *_, height, width = network.anisotropy or (1, 1)
        self._may_transpose = max(height, width) < 1.2 * min(height, width)

    def head_biases(self) -> dict[str, Array]:
        objects = self._objects["training"]
        some = objects[:: max(1, len(objects) // 32)]
        return {"prob": np.array([-3.0]), "dist": self._targets.mean_rays(some)}

    def batch(self, role: Role, rng: np.random.Generator, patch: Shape, size: int) -> Batch:
        cells = (size, *(n // step for n, step in zip(patch, self._network.grid, strict=True)))
        images = np.empty((size, *patch, self._network.channels), np.float32)
        centrality = np.zeros(cells, np.float32)
        rays = np.zeros((*cells, self._network.rays), np.float32)
        labels = np.empty(cells, np.int32)
        for i in range(size):
            source, window = self._draw(role, rng, patch)
            images[i] = window.cut_image(self._data.image(source.block), "reflect")
            labels[i] = self._targets.fill(source, window, centrality[i], rays[i])
            if role == "training":
                images[i] = varied(images[i], rng)
        known = (labels != UNLABELLED).astype(np.float32)
        known /= max(known.sum(), 1)
        ray_weights = centrality / max(centrality.sum(), 1)
        ray_weights += BACKGROUND_RAY_WEIGHT * known * (labels == 0)
        ray_weights *= RAY_WEIGHT / self._network.rays
        return images, centrality, known, rays, ray_weights

    def _draw(
        self, role: Role, rng: np.random.Generator, patch: Shape
    ) -> tuple[LabelledBlock, Window]:
        around = None
        chance = rng.random()
        if (objects := self._objects[role]) and chance < OBJECT_SHARE:
            source, label = objects[rng.integers(len(objects))]
            around = np.array([(side.start + side.stop) // 2 for side in source.boxes[label]])
        else:
            sizes = np.array([prod(source.block.shape) for source in self._blocks[role]])
            source = self._blocks[role][rng.choice(len(sizes), p=sizes / sizes.sum())]
            if chance < OBJECT_SHARE + DECOY_SHARE:
                around = self._decoy(source.block, rng)
        return source, Window.draw(
            rng,
            source.block.shape,
            patch,
            may_transpose=self._may_transpose,
            may_flip_z=role == "training",
            around=around,
        )

    def _decoy(self, block: Block, rng: np.random.Generator) -> Array:
        """A bright place that is no object: debris and haze are where false objects arise."""
        points = rng.integers(0, block.shape, (DECOY_CANDIDATES, len(block.shape)))
        places = tuple(points.T)
        brightness = self._data.image(block)[places].sum(axis=-1)
        brightness[self._data.labels(block)[places] != 0] = -np.inf
        return np.asarray(points[brightness.argmax()])

    def loss(self, maths: Maths, outputs: Sequence[Tensor], targets: Sequence[Tensor]) -> Tensor:
        """stardist's cross-entropy and mean absolute error, without unlabelled voxels."""
        logits, centrality, known, ray_weights = (
            maths.table(x, 1) for x in (outputs[0], targets[0], targets[1], targets[3])
        )
        predicted, rays = (maths.table(x, self._network.rays) for x in (outputs[1], targets[2]))
        entropy = maths.cross_entropy(centrality, logits)
        ray_error = maths.row_sums(abs(predicted - rays))
        return maths.total(known * entropy + ray_weights * ray_error)

    def interest(self, crop: Crop) -> float:
        return float((self._data.labels(crop.block)[box(crop.origin, crop.shape)] > 0).sum())

    def preview(self, crop: Crop, outputs: Sequence[Array]) -> Array:
        return self._judge.preview(crop, outputs)

    def judge(
        self, predictions: Iterable[tuple[Crop, Sequence[Array]]], review: Path
    ) -> tuple[Scores, HeldOutResults]:
        return self._judge.tune(predictions, review)

    def write_configuration(self, model: Path, scores: Scores) -> None:
        training = {
            "train_patch_size": self._plan.patch,
            "train_batch_size": self._plan.batch,
            "train_learning_rate": self._plan.learning_rate,
        }
        save_json(stardist_config(self._network) | training, model / CONFIG_FILE)
        assert scores.thresholds is not None
        scores.thresholds.save(model / THRESHOLDS_FILE)
