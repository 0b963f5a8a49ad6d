"""Non-maximum suppression over more candidates than fit in memory."""

from itertools import count
from typing import Any, BinaryIO

import numpy as np

from napari_metal_trainer.core.base import Array
from napari_metal_trainer.core.model.networks import StarDistNetwork
from napari_metal_trainer.engine.applying.tiles import Report
from napari_metal_trainer.engine.methods.stardist.duplicates import survivors
from napari_metal_trainer.engine.methods.stardist.model import SHORTEST_RAY, Geometry

BATCH = 50_000
BATCH_PER_SURVIVOR = 3


class Candidates:
    """Their rays are kept in a file, in runs of falling probability."""

    def __init__(self, file: BinaryIO, network: StarDistNetwork) -> None:
        self._file = file
        self._geometry = Geometry(network)
        self._probabilities = [np.empty(0, np.float32)]
        self._boxes: list[Array] = []
        self.dtype: np.dtype[Any] = np.dtype(
            [("point", "i4", network.ndim), ("probability", "f4"), ("rays", "f4", network.rays)]
        )

    def add(self, points: Array, probabilities: Array, rays: Array) -> None:
        records = np.empty(len(points), self.dtype)
        records["point"], records["probability"] = points, probabilities
        records["rays"] = np.maximum(rays, SHORTEST_RAY)
        records = records[np.argsort(-probabilities, kind="stable")]
        self._file.write(records.tobytes())
        self._probabilities.append(records["probability"].copy())
        if (boxes := self._geometry.boxes(records["point"], records["rays"])) is not None:
            self._boxes.append(boxes)

    def survivors(self, overlap: float, report: Report) -> Array:
        """The same as from one suppression of them all, the most probable first."""
        probabilities, passes = np.concatenate(self._probabilities), count()

        def among(some: Array) -> Array:
            order, earlier = some[np.argsort(-probabilities[some], kind="stable")], next(passes)
            # Nobody knows how many passes there will be, so each fills half of what is left.
            return self._suppress(order, overlap, lambda done: report(1 - 0.5 ** (earlier + done)))

        boxes = np.concatenate(self._boxes) if self._boxes else None
        return self._read(survivors(among, boxes, probabilities, overlap))

    def _suppress(self, order: Array, overlap: float, report: Report) -> Array:
        """Only a more probable survivor can suppress, so each batch meets the survivors so far."""
        kept, done = order[:0], 0
        while done < len(order):
            batch = order[done : done + max(BATCH, BATCH_PER_SURVIVOR * len(kept))]
            indices = np.concatenate([kept, np.sort(batch)])
            rivals = self._read(indices)
            fields = rivals["point"], rivals["probability"], rivals["rays"]
            kept = indices[self._geometry.kept(*fields, overlap)]
            done += len(batch)
            report(done / len(order))
        return kept

    def _read(self, indices: Array) -> Array:
        records = np.empty(len(indices), self.dtype)
        for place, index in enumerate(indices.tolist()):
            self._file.seek(index * self.dtype.itemsize)
            records[place] = np.frombuffer(self._file.read(self.dtype.itemsize), self.dtype)[0]
        return records
