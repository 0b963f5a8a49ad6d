"""Reads the staged blocks and cuts augmented patches from them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from napari_metal_trainer.core.arrays.boxes import box
from napari_metal_trainer.core.base import Array, Shape
from napari_metal_trainer.core.jobs.workload import RESIDENT_DATA_BYTES
from napari_metal_trainer.core.run.dataset import UNLABELLED, Block, Dataset


class StagedData:
    def __init__(self, folder: Path, dataset: Dataset) -> None:
        self.dataset = dataset
        self._folder = folder
        self._resident: dict[str, Array] = {}

    def image(self, block: Block) -> Array:
        return self._open(block.image)

    def labels(self, block: Block) -> Array:
        assert block.labels is not None
        return self._open(block.labels)

    def _open(self, name: str) -> Array:
        if self.dataset.facts.staged_bytes > RESIDENT_DATA_BYTES:
            # Mapped anew each time, so that pages once read do not pile up like a leak.
            return np.asarray(np.load(self._folder / name, mmap_mode="r"))
        if name not in self._resident:
            self._resident[name] = np.load(self._folder / name)
        return self._resident[name]


@dataclass(frozen=True)
class Window:
    """A patch of a block, mirrored along some axes and perhaps with Y and X swapped."""

    origin: Shape
    shape: Shape
    flips: tuple[int, ...] = ()
    transposed: bool = False

    @classmethod
    def draw(
        cls,
        rng: np.random.Generator,
        block: Shape,
        patch: Shape,
        *,
        may_transpose: bool,
        may_flip_z: bool = False,
        around: Array | None = None,
    ) -> "Window":
        """Anywhere in the block, or anywhere that holds the voxel `around`."""
        size = np.array(patch)
        last = np.maximum(np.array(block) - size, 0)
        if around is None:
            origin = rng.integers(0, last + 1)
        else:
            origin = np.clip(around - rng.integers(0, size), 0, last)
        axes = range(len(patch))[0 if may_flip_z else -2 :]
        flips = tuple(axis for axis in axes if rng.random() < 0.5)
        transposed = may_transpose and patch[-1] == patch[-2] and rng.random() < 0.5
        return cls(tuple(origin.tolist()), patch, flips, transposed)

    def cut_image(self, image: Array, mode: Literal["reflect", "constant"]) -> Array:
        part = image[box(self.origin, self.shape)]
        return self.orient(part if self._fills(part) else np.pad(part, self._lack(part), mode))

    def cut_labels(self, labels: Array) -> Array:
        part = labels[box(self.origin, self.shape)]
        if not self._fills(part):
            part = np.pad(part, self._lack(part), constant_values=UNLABELLED)
        return self.orient(part)

    def orient(self, array: Array) -> Array:
        array = np.flip(array, self.flips)
        last = len(self.shape) - 1
        return array.swapaxes(last - 1, last) if self.transposed else array

    def locate(self, start: Array, size: Shape) -> Array:
        """Where a box of the block starts in the oriented patch."""
        corner = start - self.origin
        for axis in self.flips:
            corner[axis] = self.shape[axis] - corner[axis] - size[axis]
        if self.transposed:
            corner[[-2, -1]] = corner[[-1, -2]]
        return np.asarray(corner)

    def _fills(self, part: Array) -> bool:
        return part.shape[: len(self.shape)] == self.shape

    def _lack(self, part: Array) -> list[tuple[int, int]]:
        whole = (*self.shape, *part.shape[len(self.shape) :])
        return [(0, want - have) for want, have in zip(whole, part.shape, strict=True)]
