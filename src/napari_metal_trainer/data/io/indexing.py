"""NumPy's kinds of index for an array that only knows boxes. napari uses them all."""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from napari_metal_trainer.core.base import Array, Shape
from napari_metal_trainer.data.io.stacks import Key


@dataclass(frozen=True, eq=False)
class Indexable:
    shape: Shape
    dtype: np.dtype[Any]
    read: Callable[[Key], Any]
    write: Callable[[Key, Array], None] | None = None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.asarray(self[...], dtype)

    def __getitem__(self, index: Any) -> Any:
        box, within = self._split(index)
        return self._block(box)[within]

    def __setitem__(self, index: Any, values: Any) -> None:
        if self.write is None:
            raise TypeError("This array cannot be written to.")
        box, within = self._split(index)
        block = np.array(self._block(box))
        block[within] = values
        if block.size:
            self.write(box, block)

    def _block(self, box: Key) -> Array:
        shape = [side.stop - side.start for side in box]
        return np.asarray(self.read(box)) if all(shape) else np.zeros(shape, self.dtype)

    def _split(self, index: Any) -> tuple[Key, tuple[Any, ...]]:
        """The box around what is meant, and the same index within that box."""
        parts = list(index) if isinstance(index, tuple) else [index]
        gap = next((i for i, part in enumerate(parts) if part is Ellipsis), len(parts))
        before, after = parts[:gap], parts[gap + 1 :]
        parts = [*before, *[slice(None)] * (self.ndim - len(before) - len(after)), *after]
        box, within = [], list[Any]()
        for part, length in zip(parts, self.shape, strict=True):
            meant = np.arange(length)[part]
            low, high = (int(meant.min()), int(meant.max()) + 1) if meant.size else (0, 0)
            box.append(slice(low, high))
            within.append(slice(None, None, part.step) if isinstance(part, slice) else meant - low)
        return tuple(box), tuple(within)
