"""An opened array with its metadata, before it is divided into samples."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from napari_metal_trainer.core.base import Array, Shape
from napari_metal_trainer.core.errors import InputError, TrainerError

Key = tuple[slice, ...]
"""One slice per axis, with its start and stop given and no step."""

_MICROMETRES = {
    **dict.fromkeys(["um", "µm", "μm", "\\u00b5m", "micron", "micrometer", "micrometre"], 1.0),
    **dict.fromkeys(["nm", "nanometer", "nanometre"], 1e-3),
    **dict.fromkeys(["mm", "millimeter", "millimetre"], 1e3),
}


@dataclass(frozen=True, eq=False)
class Stack:
    """One scene of a file, or one array. `Source` explains the fields that they share."""

    data: Any
    axes: str
    name: str = ""
    source: int = 0
    path: Path | None = None
    scene: int | None = None
    guessed: str = ""
    """The letters of `axes` that are only a guess."""
    spacing_um: tuple[float | None, ...] | None = None
    voxel_size_um: tuple[float, ...] | None = None
    channel_names: tuple[str, ...] = ()
    alpha: bool = False
    """The last entry of the channel axis is transparency."""
    more_channels: tuple[Any, ...] = ()
    offset: Shape | None = None
    to_world: Array | None = None
    first_file: str | None = None
    """Of an image that is spread over several files, each of which opens all of it."""

    @property
    def shape(self) -> Shape:
        return tuple(int(n) for n in self.data.shape)

    def size(self, letter: str) -> int:
        return math.prod(n for n, a in zip(self.shape, self.axes, strict=True) if a == letter)

    @property
    def spatial_axes(self) -> str:
        return "ZYX" if self.size("Z") > 1 else "YX"

    @property
    def channels_per_array(self) -> int:
        return self.size("C") - self.alpha

    @property
    def channels(self) -> int:
        return self.channels_per_array * (1 + len(self.more_channels))

    @property
    def short_axes(self) -> str:
        """The axes as a user would type them: without those of length one."""
        return "".join(a for a, n in zip(self.axes, self.shape, strict=True) if n > 1 or a in "YX")

    def step_um(self, letter: str) -> float | None:
        if self.voxel_size_um:
            return dict(zip("XYZ", reversed(self.voxel_size_um), strict=False)).get(letter)
        if self.spacing_um and letter in self.axes:
            return self.spacing_um[self.axes.index(letter)]
        return None


@dataclass(frozen=True)
class LazyArray:
    shape: Shape
    dtype: np.dtype[Any]
    read: Callable[[Key], Array]

    def __getitem__(self, key: Key) -> Array:
        return self.read(key)


def assembled(
    outer: Shape, inner: Shape, dtype: np.dtype[Any], read_part: Callable[[int, Key], Array]
) -> LazyArray:
    """An array of equal parts, such as pages or files, of which only those needed are read."""

    def read(key: Key) -> Array:
        numbers = np.arange(math.prod(outer)).reshape(outer)[(*key[: len(outer)], ...)]
        result = np.empty([s.stop - s.start for s in key], dtype)
        for index in np.ndindex(numbers.shape):
            result[index] = read_part(int(numbers[index]), key[len(outer) :])
        return result

    return LazyArray((*outer, *inner), dtype, read)


def in_micrometres(length: float | None, unit: object) -> float | None:
    """None for the inches, centimetres and pixels that uncalibrated files claim."""
    factor = _MICROMETRES.get(str(unit).strip().lower().removesuffix("s"))
    return length * factor if factor and length and 0 < length < math.inf else None


@contextmanager
def naming_failures(name: object) -> Iterator[None]:
    """Readers raise all kinds of errors for a damaged file, and few say which file it is."""
    try:
        yield
    except (TrainerError, MemoryError):
        raise
    except PermissionError as error:
        raise InputError(f"You have no permission to read {name}.") from error
    except Exception as error:
        raise InputError(
            f"{name} cannot be read: it is damaged, incomplete or not an image ({error!s:.80}). "
            "Copy or export it again."
        ) from error
