"""Boxes of voxels, and how large ones are divided."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from napari_metal_trainer.core.base import Shape


@dataclass(frozen=True, order=True)
class Box:
    start: Shape
    stop: Shape

    @classmethod
    def of(cls, start: Iterable[float], stop: Iterable[float]) -> "Box":
        return cls(tuple(map(int, start)), tuple(map(int, stop)))

    @classmethod
    def of_slices(cls, sides: Iterable[slice]) -> "Box":
        return cls.of(*zip(*((side.start, side.stop) for side in sides), strict=True))

    @classmethod
    def whole(cls, shape: Shape) -> "Box":
        return cls.of([0] * len(shape), shape)

    @property
    def shape(self) -> Shape:
        return tuple(max(b - a, 0) for a, b in zip(self.start, self.stop, strict=True))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def slices(self) -> tuple[slice, ...]:
        return tuple(map(slice, self.start, self.stop))

    def __and__(self, other: "Box") -> "Box":
        return Box.of(map(max, self.start, other.start), map(min, self.stop, other.stop))

    def hull(self, other: "Box") -> "Box":
        return Box.of(map(min, self.start, other.start), map(max, self.stop, other.stop))

    def grown(self, by: int) -> "Box":
        return Box.of(np.subtract(self.start, by), np.add(self.stop, by))

    def moved(self, by: Shape) -> "Box":
        return Box.of(np.add(self.start, by), np.add(self.stop, by))

    def within(self, outer: "Box") -> "Box":
        """The same box, counted from the start of `outer`."""
        return self.moved(tuple(-n for n in outer.start))

    def cut(self, axis: int, at: int) -> tuple["Box", "Box"]:
        def placed(corner: Shape) -> Shape:
            return (*corner[:axis], at, *corner[axis + 1 :])

        return Box(self.start, placed(self.stop)), Box(placed(self.start), self.stop)

    def without(self, other: "Box") -> list["Box"]:
        """Disjoint boxes that cover what is left."""
        hole = self & other
        if not hole.size:
            return [self]
        parts, rest = [], self
        for axis in reversed(range(len(self.start))):
            before, rest = rest.cut(axis, hole.start[axis])
            rest, after = rest.cut(axis, hole.stop[axis])
            parts += [before, after]
        return [part for part in parts if part.size]


def hulls(boxes: Iterable[Box]) -> list[Box]:
    """Disjoint boxes around each group of boxes that overlap or touch."""
    merged: list[Box] = []
    for box in boxes:
        while near := [other for other in merged if (other & box.grown(1)).size]:
            for other in near:
                merged.remove(other)
                box = box.hull(other)
        merged.append(box)
    return sorted(merged)


@dataclass(frozen=True)
class TileGrid:
    """A box in nearly equal tiles, which are worked out on demand: there may be millions."""

    box: Box
    counts: Shape

    @classmethod
    def of(cls, box: Box, voxels: int, flatness: float) -> "TileGrid":
        """Tiles of at most `voxels`, about `flatness` times as wide as deep."""
        shape = np.array(box.shape)
        weights = np.array((flatness, 1, 1)[-len(shape) :])
        counts = np.ones_like(shape)
        while math.prod((tile := -(-shape // counts)).tolist()) > voxels:
            axis = np.argmax(np.where(tile > 1, tile * weights, 0))
            counts[axis] += 1 + counts[axis] // 16
        return cls(box, tuple(np.minimum(counts, shape).tolist()))

    def __len__(self) -> int:
        return math.prod(self.counts)

    def tile(self, number: int) -> Box:
        index, shape = np.array(np.unravel_index(number, self.counts)), np.array(self.box.shape)
        tile = Box.of(index * shape // self.counts, (index + 1) * shape // self.counts)
        return tile.moved(self.box.start)

    def overlapping(self, box: Box) -> list[int]:
        """The numbers of the tiles that share voxels with a box."""
        part = (box & self.box).within(self.box)
        if not part.size:
            return []
        along = []
        for n, count, a, b in zip(self.box.shape, self.counts, part.start, part.stop, strict=True):
            edges = np.arange(count + 1) * n // count
            along.append(np.flatnonzero((edges[:-1] < b) & (edges[1:] > a)))
        return list(np.ravel_multi_index(np.ix_(*along), self.counts).ravel().tolist())
