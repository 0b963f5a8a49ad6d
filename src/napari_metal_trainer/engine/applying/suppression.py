"""Non-maximum suppression over more candidates than fit in memory."""

from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from napari_metal_trainer.core.base import Array
from napari_metal_trainer.core.networks import StarDistNetwork
from napari_metal_trainer.engine.applying.tiles import Report
from napari_metal_trainer.engine.methods.stardist_model import Geometry

BATCH = 30_000


class Candidates:
    """Kept in a file, in runs of falling probability."""

    def __init__(self, file: BinaryIO, network: StarDistNetwork) -> None:
        self._file = file
        self._probabilities = [np.empty(0, np.float32)]
        self.dtype: np.dtype[Any] = np.dtype(
            [("point", "i4", network.ndim), ("probability", "f4"), ("rays", "f4", network.rays)]
        )

    def add(self, points: Array, probabilities: Array, rays: Array) -> None:
        order = np.argsort(-probabilities, kind="stable")
        self._file.write(self._records(points, probabilities, rays)[order].tobytes())
        self._probabilities.append(probabilities[order])

    def survivors(self, geometry: Geometry, overlap: float, report: Report) -> Array:
        """The same as from one suppression of them all, the most probable first.

        Only a more probable survivor can suppress a candidate, so it is enough to hold each batch
        against the survivors of the batches before it.
        """
        order = np.argsort(-np.concatenate(self._probabilities), kind="stable")
        kept, done = np.empty(0, self.dtype), 0
        while done < len(order):
            batch = np.sort(order[done : done + max(BATCH, len(kept))])
            rivals = np.concatenate([kept, *self._read(batch)])
            fields = rivals["point"], rivals["probability"], rivals["rays"]
            kept = self._records(*geometry.suppress(*fields, overlap))
            done += len(batch)
            report(done / len(order))
        return kept

    def _records(self, points: Array, probabilities: Array, rays: Array) -> Array:
        records = np.empty(len(points), self.dtype)
        records["point"], records["probability"], records["rays"] = points, probabilities, rays
        return records

    def _read(self, indices: Array) -> Iterator[Array]:
        for run in np.split(indices, np.flatnonzero(np.diff(indices) > 1) + 1):
            self._file.seek(int(run[0]) * self.dtype.itemsize)
            yield np.frombuffer(self._file.read(len(run) * self.dtype.itemsize), self.dtype)
