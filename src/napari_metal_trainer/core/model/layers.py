"""The shapes of a network's layers, worked out without TensorFlow."""

from dataclasses import dataclass, field
from math import prod
from typing import Literal

from napari_metal_trainer.core.base import Shape
from napari_metal_trainer.core.model.networks import N2VNetwork, Network, StarDistNetwork

Kind = Literal["convolution", "norm", "pool", "upsample", "concatenate", "add"]


@dataclass(frozen=True)
class Layer:
    """Sizes are for one patch."""

    kind: Kind
    shape: Shape
    channels: int
    in_channels: int
    kernel: Shape = ()

    @property
    def values(self) -> int:
        return prod(self.shape) * self.channels

    @property
    def kernel_weights(self) -> int:
        return prod(self.kernel) * self.in_channels * self.channels if self.kernel else 0

    @property
    def flops(self) -> int:
        return 2 * prod(self.shape) * self.kernel_weights


@dataclass
class _Builder:
    shape: Shape
    channels: int
    layers: list[Layer] = field(default_factory=list)

    def add(self, kind: Kind, channels: int | None = None, kernel: Shape = ()) -> None:
        self.layers.append(
            Layer(kind, self.shape, channels or self.channels, self.channels, kernel)
        )
        self.channels = channels or self.channels

    def convolve(self, filters: int, kernel: Shape, norm: bool = False) -> None:
        self.add("convolution", filters, kernel)
        if norm:
            self.add("norm")

    def shrink(self, factors: Shape) -> None:
        self.shape = tuple(-(-n // f) for n, f in zip(self.shape, factors, strict=True))

    def pool(self, factors: Shape) -> None:
        self.shrink(factors)
        self.add("pool")

    def upsample(self, factors: Shape) -> None:
        self.shape = tuple(n * f for n, f in zip(self.shape, factors, strict=True))
        self.add("upsample")


def layers_of(network: Network, patch: Shape) -> list[Layer]:
    builder = _Builder(patch, network.channels)
    if network.method == "stardist":
        _stardist(builder, network)
    else:
        _n2v(builder, network)
    return builder.layers


def step_flops(network: Network, patch: Shape, batch: int) -> int:
    """The backward pass costs twice the forward one."""
    return 3 * batch * sum(layer.flops for layer in layers_of(network, patch))


def _halvings(grid: Shape) -> list[Shape]:
    """The poolings by which stardist reaches its grid."""
    levels = range(max(grid).bit_length() - 1)
    return [tuple(2 if step > 2**level else 1 for step in grid) for level in levels]


def _stardist(builder: _Builder, network: StarDistNetwork) -> None:
    if network.backbone == "resnet":
        _resnet(builder, network)
    else:
        for factors in _halvings(network.grid):
            for _ in range(network.convs_per_level):
                builder.convolve(network.filters, network.kernel)
            builder.pool(factors)
        widths = [network.filters * 2**level for level in range(network.depth)]
        _unet(builder, network, network.kernel, network.pool, network.convs_per_level, widths)
    if network.features:
        builder.convolve(network.features, network.kernel)
    features = builder.channels
    for head in (1, network.rays):
        builder.channels = features
        builder.convolve(head, (1,) * network.ndim)


def _resnet(builder: _Builder, network: StarDistNetwork) -> None:
    filters, halvings = network.filters, _halvings(network.grid)
    builder.convolve(filters, (7, 7, 7))
    builder.convolve(filters, (3, 3, 3))
    for block in range(network.depth):
        before = builder.channels
        if strided := block < len(halvings):
            builder.shrink(halvings[block])
            filters *= 2
        for _ in range(network.convs_per_level):
            builder.convolve(filters, network.kernel, network.batch_norm)
        if strided:
            builder.channels = before
            builder.convolve(filters, (1, 1, 1))
        builder.add("add")


def _n2v(builder: _Builder, network: N2VNetwork) -> None:
    kernel, pool = (network.kernel,) * network.ndim, (2,) * network.ndim
    # n2v widens its decoder only when the top skip connection is left out.
    widths = [network.filters * (2**n if network.skip_top else 1) for n in range(network.depth)]
    _unet(builder, network, kernel, pool, 2, widths, network.skip_top)
    builder.convolve(network.channels, (1,) * network.ndim)


def _unet(
    builder: _Builder,
    network: Network,
    kernel: Shape,
    pool: Shape,
    convs: int,
    decoder_widths: list[int],
    skip_top: bool = False,
) -> None:
    def level(width: int, last_width: int) -> None:
        for filters in [width] * (convs - 1) + [last_width]:
            builder.convolve(filters, kernel, network.batch_norm)

    base = network.filters
    for n in range(network.depth):
        level(base * 2**n, base * 2**n)
        builder.pool(pool)
    level(base * 2**network.depth, base * 2 ** (network.depth - 1))
    for n in reversed(range(network.depth)):
        builder.upsample(pool)
        if n or not skip_top:
            builder.add("concatenate", builder.channels + base * 2**n)
        level(decoder_widths[n], base * 2 ** max(0, n - 1))


def reach(network: Network) -> Shape:
    """How far beyond an aligned box the input can change the output inside it."""
    multiple = network.size_multiple
    layers = layers_of(network, multiple)
    inputs = [multiple, *(layer.shape for layer in layers)]
    blurs = network.method == "n2v" and network.blur_pool
    result = []
    for axis, size in enumerate(multiple):
        first, last = 0, layers[-1].shape[axis] - 1
        for layer, before in reversed(list(zip(layers, inputs, strict=False))):
            if layer.kind == "upsample":
                growth = layer.shape[axis] // before[axis]
                first, last = first // growth, last // growth
                continue
            stride = before[axis] // layer.shape[axis]
            taps = layer.kernel[axis] if layer.kernel else stride
            taps += 4 * (blurs and layer.kind == "pool")
            padding = max(0, taps - stride) // 2
            first, last = first * stride - padding, last * stride - padding + taps - 1
        result.append(max(-first, last + 1 - size))
    return tuple(result)
