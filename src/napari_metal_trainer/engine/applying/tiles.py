"""A network's outputs for a whole image, in parts that equal a prediction in one piece."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from napari_metal_trainer.core.arrays.tiling import Span
from napari_metal_trainer.core.arrays.volumes import Volume
from napari_metal_trainer.core.base import Array, Shape
from napari_metal_trainer.core.jobs.predict import Task
from napari_metal_trainer.core.model.networks import Network
from napari_metal_trainer.engine.backends.base import Model
from napari_metal_trainer.engine.health import require_finite

Report = Callable[[float], None]
"""Takes the fraction that is done."""


@dataclass(frozen=True)
class Part:
    origin: Shape
    """In cells of the output's grid, within the padded image."""
    outputs: list[Array]


class PaddedImage:
    """An image on disk as the network sees it: normalised, and mirrored to a valid size."""

    def __init__(self, volume: Volume, task: Task, network: Network) -> None:
        self.volume = volume
        self._scaling = task.scaling
        self.padding = network.padding(volume.shape)
        self._sources = [
            np.pad(np.arange(n), pad, "reflect")
            for n, pad in zip(volume.shape, self.padding, strict=True)
        ]
        self.shape: Shape = tuple(map(len, self._sources))

    def read(self, *ranges: range) -> Array:
        wanted = [s[r.start : r.stop] for s, r in zip(self._sources, ranges, strict=True)]
        values = self.volume.read(tuple(slice(int(w.min()), int(w.max()) + 1) for w in wanted))
        for axis, indices in enumerate(wanted):
            if (np.diff(indices) != 1).any():
                values = values.take(indices - indices.min(), axis)
        return self._scaling.apply(values)


class Tiler:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.network = network = model.network
        self.grid = network.grid if network.method == "stardist" else (1,) * network.ndim

    def parts(self, image: PaddedImage, task: Task, report: Report) -> Iterator[Part]:
        tiles = task.tiling.tiles(image.shape[-2:])
        for number, spans in enumerate(tiles):
            plane = 0
            for outputs in self.run(image, [span.seen for span in spans], task.slab):
                if outputs:
                    require_finite(outputs, "the prediction")
                    yield self._kept(outputs, spans, plane)
                    plane += len(outputs[0])
                within = plane * self.grid[0] / image.shape[0] if self.network.ndim == 3 else 1
                report((number + within) / len(tiles))

    def run(
        self, image: PaddedImage, window: list[range], slab: int, planes: range | None = None
    ) -> Iterator[list[Array]]:
        if self.network.ndim == 2:
            yield self.model.predict(image.read(*window))
            return
        planes = planes or range(image.shape[0])
        slabs = (image.read(planes[z : z + slab], *window) for z in range(0, len(planes), slab))
        yield from self.model.stream(slabs, len(planes), slab)

    def _kept(self, outputs: list[Array], spans: tuple[Span, ...], plane: int) -> Part:
        axes = list(zip(spans, self.grid[-2:], strict=True))
        rows, columns = (
            slice((s.kept.start - s.seen.start) // g, (s.kept.stop - s.seen.start) // g)
            for s, g in axes
        )
        origin = (plane, *(s.kept.start // g for s, g in axes))[-self.network.ndim :]
        return Part(origin, [output[..., rows, columns, :] for output in outputs])
