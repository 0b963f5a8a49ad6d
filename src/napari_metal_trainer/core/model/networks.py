"""Network architectures. The engine builds the libraries' configurations from these alone."""

from typing import Annotated, Literal

from pydantic import Field

from napari_metal_trainer.core.base import Frozen, Shape
from napari_metal_trainer.core.settings import Grid, Spacing


class _Network(Frozen):
    ndim: Literal[2, 3]
    channels: Annotated[int, Field(gt=0, le=256)]
    filters: Annotated[int, Field(gt=0, le=512)]
    depth: Annotated[int, Field(gt=0, le=8)]
    """A U-Net's poolings, or a ResNet's blocks."""
    batch_norm: bool = False


class StarDistNetwork(_Network):
    method: Literal["stardist"] = "stardist"
    backbone: Literal["unet", "resnet"] = "unet"
    grid: Grid
    rays: Annotated[int, Field(ge=4, le=1024)]
    anisotropy: Spacing | None = None
    features: Annotated[int, Field(ge=0, le=1024)]
    """Filters of the convolution before the two heads; 0 leaves it out."""
    convs_per_level: Annotated[int, Field(gt=0, le=8)] = 2
    kernel: tuple[Annotated[int, Field(gt=0, le=15)], ...]
    pool: tuple[Annotated[int, Field(gt=0, le=8)], ...]

    @property
    def size_multiple(self) -> Shape:
        """An input's size must be a multiple of this."""
        if self.backbone == "resnet":
            return self.grid
        return tuple(g * p**self.depth for g, p in zip(self.grid, self.pool, strict=True))

    def padding(self, shape: Shape) -> list[tuple[int, int]]:
        """As stardist pads an image to a valid size: at the far ends."""
        return [(0, -n % m) for n, m in zip(shape, self.size_multiple, strict=True)]


class N2VNetwork(_Network):
    method: Literal["n2v"] = "n2v"
    kernel: Annotated[int, Field(gt=0, le=15)] = 3
    residual: bool = False
    blur_pool: bool = False
    skip_top: bool = False
    """Leave out the top skip connection, as N2V2 does."""

    @property
    def size_multiple(self) -> Shape:
        return (2**self.depth,) * self.ndim

    def padding(self, shape: Shape) -> list[tuple[int, int]]:
        """As n2v pads an image to a valid size: on both sides."""
        lack = (-n % m for n, m in zip(shape, self.size_multiple, strict=True))
        return [(n // 2, n - n // 2) for n in lack]


Network = StarDistNetwork | N2VNetwork
AnyNetwork = Annotated[Network, Field(discriminator="method")]
