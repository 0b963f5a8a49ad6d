"""Runs a 3D network down a stack, a slab of planes at a time.

Each layer holds on to the few planes that it will need again, so no plane is computed twice and
memory does not grow with the stack's depth. Tensors are (Z, Y, X, C) in either layout.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, repeat
from typing import Any

import tensorflow as tf

from napari_metal_trainer.core.base import Array
from napari_metal_trainer.core.settings import Layout
from napari_metal_trainer.engine.backends.base import Tensor
from napari_metal_trainer.engine.backends.tensorflow.layouts.folded import Folded, _taps_as_channels
from napari_metal_trainer.engine.backends.tensorflow.layouts.graph import inputs_of
from napari_metal_trainer.engine.backends.tensorflow.layouts.native import Native


class _NativeSlab(Native):
    """Convolutions get their neighbouring planes from the stream, and pad only within planes."""

    def __init__(self) -> None:
        super().__init__(training=False)

    def run(self, layer: Any, inputs: list[Tensor]) -> Tensor:
        y = self.apply(layer, [tf.expand_dims(x, 0) for x in inputs])
        return tf.reshape(y, y.shape[1:])

    def convolve(self, layer: Any, x: Tensor) -> Tensor:
        padding = list(map(_same_padding, x.shape[2:4], layer.kernel_size[1:], layer.strides[1:]))
        if any(map(sum, padding)):
            x = tf.pad(x, [(0, 0), (0, 0), *padding, (0, 0)])
        return tf.nn.conv3d(x, layer.kernel, [1, *layer.strides, 1], "VALID")


class _FoldedSlab(Folded):
    def __init__(self) -> None:
        super().__init__((1,) * 5, training=False)

    def run(self, layer: Any, inputs: list[Tensor]) -> Tensor:
        return self.apply(layer, inputs)

    def convolve(self, layer: Any, x: Tensor) -> Tensor:
        taps, stride = layer.kernel_size[0], layer.strides[0]
        reach = x.shape[0] - taps + 1
        planes = tf.concat([self._planes(x, tap, reach, stride) for tap in range(taps)], -1)
        return tf.nn.conv2d(planes, _taps_as_channels(layer.kernel), layer.strides[1:], "SAME")


def _same_padding(length: int, taps: int, stride: int) -> tuple[int, int]:
    total = max(0, (-(-length // stride) - 1) * stride + taps - length)
    return total // 2, total - total // 2


class _Queue:
    """The planes that one layer has made and another still needs, with zeros at the ends."""

    def __init__(self, depth: int, padding: tuple[int, int]) -> None:
        self._parts: deque[Tensor] = deque()
        self._depth = self._to_come = depth
        self._padding = padding

    def __len__(self) -> int:
        return sum(part.shape[0] for part in self._parts)

    def put(self, planes: Tensor) -> None:
        before = self._padding[0] * (self._to_come == self._depth)
        self._to_come -= planes.shape[0]
        after = self._padding[1] * (not self._to_come)
        zeros = [tf.zeros([n, *planes.shape[1:]]) for n in (before, after)]
        self._parts.extend(part for part in (zeros[0], planes, zeros[1]) if part.shape[0])

    def take(self, count: int, drop: int) -> Tensor:
        """The first `count` planes. The first `drop` leave the queue."""
        parts = []
        for part in self._parts:
            if count > 0:
                parts.append(part if part.shape[0] <= count else part[:count])
            count -= part.shape[0]
        while self._parts and drop >= self._parts[0].shape[0]:
            drop -= self._parts.popleft().shape[0]
        if self._parts and drop:
            self._parts[0] = self._parts[0][drop:] * 1  # a mere slice keeps the whole buffer
        return tf.concat(parts, 0) if len(parts) > 1 else parts[0]


class _Stage:
    """One layer. It makes at most a slab per round, also when the stack's end sets all free."""

    def __init__(self, layer: Any, sources: list[str], depth: int, slab: int) -> None:
        self.layer = layer
        self._taps = getattr(layer, "kernel_size", getattr(layer, "pool_size", (1,)))[0]
        self._stride = getattr(layer, "strides", (1,))[0]
        padding = _same_padding(depth, self._taps, self._stride)
        self.queues = [(name, _Queue(depth, padding)) for name in sources]
        self._most = slab // self._stride
        growth = getattr(layer, "size", (1,))[0]
        self.depth, self.slab = depth // self._stride * growth, self._most * growth

    def take(self) -> list[Tensor]:
        held = min(len(queue) for _, queue in self.queues)
        # A strided layer may be narrower than its stride; it waits for the planes that it skips.
        count = min(self._most, (held - max(self._taps, self._stride)) // self._stride + 1)
        if count < 1:
            return []
        needed = (count - 1) * self._stride + self._taps
        return [queue.take(needed, count * self._stride) for _, queue in self.queues]


class Streamer:
    def __init__(self, model: Any, layout: Layout) -> None:
        self._model = model
        self._ops = _FoldedSlab() if layout == "folded" else _NativeSlab()
        self._steps = [
            (layer, [source.name for source in inputs_of(layer)]) for layer in model.layers[1:]
        ]

    def run(self, slabs: Iterable[Array], depth: int, slab: int) -> Iterator[list[Array]]:
        """The outputs' next planes, after each round. While the layers fill up there are none."""
        first, names = self._model.layers[0].name, self._model.output_names
        sizes, stages = {first: (depth, slab)}, []
        for layer, sources in self._steps:
            stages.append(stage := _Stage(layer, sources, *sizes[sources[0]]))
            sizes[layer.name] = stage.depth, stage.slab
        to_come = sizes[names[0]][0]
        for planes in chain(slabs, repeat(None)):
            outputs = self._round(stages, planes)
            yield outputs
            to_come -= len(outputs[0]) if outputs else 0
            if not to_come:
                return

    def _round(self, stages: list[_Stage], planes: Array | None) -> list[Array]:
        outputs = {}

        def hand_on(name: str, made: Tensor) -> None:
            if name in self._model.output_names:
                outputs[name] = made.numpy()
            for source, queue in chain.from_iterable(stage.queues for stage in stages):
                if source == name:
                    queue.put(made)

        if planes is not None:
            hand_on(self._model.layers[0].name, tf.constant(planes))
        for stage in stages:
            if inputs := stage.take():
                hand_on(stage.layer.name, self._ops.run(stage.layer, inputs))
        return [outputs[name] for name in self._model.output_names if outputs]
