"""Runs a 3D network down a stack, a slab of planes at a time.

Each layer holds on to the few planes that it will need again, so no plane is computed twice and
memory does not grow with the stack's depth.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, repeat

from napari_metal_trainer.core.base import Array
from napari_metal_trainer.core.model.layers import Layer, outputs_of, same_padding
from napari_metal_trainer.engine.backends.base import Runner, Tensor


class _Queue:
    """The planes that one layer has made and another still needs, with zeros at the ends."""

    def __init__(self, model: Runner, depth: int, padding: tuple[int, int]) -> None:
        self._model, self._padding = model, padding
        self._parts: deque[Tensor] = deque()
        self._depth = self._to_come = depth

    def __len__(self) -> int:
        return sum(part.shape[0] for part in self._parts)

    def put(self, planes: Tensor) -> None:
        before, after = self._padding
        if before and self._to_come == self._depth:
            self._parts.append(self._model.zeros(before, planes))
        self._parts.append(planes)
        self._to_come -= planes.shape[0]
        if after and not self._to_come:
            self._parts.append(self._model.zeros(after, planes))

    def take(self, count: int, drop: int) -> Tensor:
        """The first `count` planes. The first `drop` leave the queue."""
        parts, model = [], self._model
        for part in self._parts:
            if count > 0:
                parts.append(part if part.shape[0] <= count else model.cut(part, 0, count))
            count -= part.shape[0]
        while self._parts and drop >= self._parts[0].shape[0]:
            drop -= self._parts.popleft().shape[0]
        if self._parts and drop:
            rest = model.cut(self._parts[0], drop, self._parts[0].shape[0])
            self._parts[0] = model.join([rest])  # a mere slice keeps the whole buffer
        return model.join(parts) if len(parts) > 1 else parts[0]


class _Stage:
    """One layer. It makes at most a slab per round, also when the stack's end sets all free."""

    def __init__(self, model: Runner, layer: Layer, depth: int, slab: int) -> None:
        self.layer, self._taps = layer, layer.window(0)
        grows = layer.kind == "upsample"
        self._stride, growth = (1, layer.strides[0]) if grows else (layer.strides[0], 1)
        padding = same_padding(depth, self._taps, self._stride)
        self.queues = [(name, _Queue(model, depth, padding)) for name in layer.sources]
        self._most = slab // self._stride
        self.depth, self.slab = depth // self._stride * growth, self._most * growth

    def take(self) -> list[Tensor]:
        held = min(len(queue) for _, queue in self.queues)
        # A strided layer may be narrower than its stride; it waits for the planes that it skips.
        count = min(self._most, (held - max(self._taps, self._stride)) // self._stride + 1)
        if count < 1:
            return []
        needed = (count - 1) * self._stride + self._taps
        return [queue.take(needed, count * self._stride) for _, queue in self.queues]


def stream(model: Runner, slabs: Iterable[Array], depth: int, slab: int) -> Iterator[list[Array]]:
    """The outputs' next planes, after each round. While the layers fill up there are none."""
    layers = model.network.layers()
    names, sizes, stages = [x.name for x in outputs_of(layers)], {"input": (depth, slab)}, []
    for layer in layers:
        stages.append(stage := _Stage(model, layer, *sizes[layer.sources[0]]))
        sizes[layer.name] = stage.depth, stage.slab
    outputs: dict[str, Array] = {}

    def hand_on(name: str, made: Tensor) -> None:
        if name in names:
            outputs[name] = model.download(made)
        for source, queue in chain.from_iterable(stage.queues for stage in stages):
            if source == name:
                queue.put(made)

    to_come = sizes[names[0]][0]
    for planes in chain(slabs, repeat(None)):
        if planes is not None:
            hand_on("input", model.upload(planes))
        for stage in stages:
            if inputs := stage.take():
                hand_on(stage.layer.name, model.apply(stage.layer, inputs))
        to_come -= len(outputs[names[0]]) if outputs else 0
        yield [outputs.pop(name) for name in names] if outputs else []
        if not to_come:
            return
