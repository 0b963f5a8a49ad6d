"""A box of a sample on its way to becoming a staged block."""

import zlib
from dataclasses import dataclass, field

import numpy as np

from napari_metal_trainer.core.base import Array
from napari_metal_trainer.data.geometry import Box
from napari_metal_trainer.data.masks.cleaning import keep_objects, object_boxes


@dataclass(frozen=True, eq=False)
class Piece:
    sample: int
    box: Box
    objects: tuple[Box, ...] = ()
    """Around each whole object, in voxels of the sample."""
    packed: bytes | None = field(default=None, repr=False)
    """The labels as they were when checked. They compress to almost nothing."""

    @classmethod
    def labelled(cls, sample: int, box: Box, labels: Array) -> "Piece":
        objects = tuple(found.moved(box.start) for found in object_boxes(labels))
        return cls(sample, box, objects, zlib.compress(labels.tobytes(), 1))

    @property
    def labels(self) -> Array | None:
        if self.packed is None:
            return None
        return np.frombuffer(zlib.decompress(self.packed), np.int32).reshape(self.box.shape)

    def cropped(self, box: Box) -> "Piece":
        """A part of it, in which the objects that are cut are unlabelled."""
        if box == self.box:
            return self
        if (labels := self.labels) is None:
            return Piece(self.sample, box)
        whole = np.array([found & box == found for found in self.objects], bool)
        labels = keep_objects(labels[box.within(self.box).slices], whole)
        return Piece.labelled(self.sample, box, labels)
