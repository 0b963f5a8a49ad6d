"""StarDist's defaults, from the size of the labelled objects."""

from napari_metal_trainer.core.arrays.boxes import round_up
from napari_metal_trainer.core.errors import InputError
from napari_metal_trainer.core.model.networks import StarDistNetwork
from napari_metal_trainer.core.run.dataset import DataFacts
from napari_metal_trainer.core.settings import OptimiserName, StarDistSettings
from napari_metal_trainer.core.words import shape_text
from napari_metal_trainer.planning.choices import Choices, largest
from napari_metal_trainer.planning.recipe import Growth, Recipe, choose_optimiser, choose_patch

SMALLEST_DEFAULT_PATCH = {2: (64, 64), 3: (8, 32, 32)}
RATES: dict[OptimiserName, float] = {"adam": 2e-3, "muon": 6e-3}
FINE_TUNING_RATES = {name: rate / 4 for name, rate in RATES.items()}


def stardist_recipe(
    settings: StarDistSettings,
    facts: DataFacts,
    choices: Choices,
    growth: Growth,
    start: StarDistNetwork | None,
) -> Recipe:
    assert facts.median_extent is not None and facts.large_extent is not None
    typical, large = _squared(facts.median_extent), facts.large_extent
    network = start or _network(facts, typical, large, choices, growth)
    reach = field_of_view(network)
    if any(size > seen for size, seen in zip(large, reach, strict=True)):
        choices.warn(
            "field_of_view",
            f"The larger objects ({shape_text(map(round, large))} voxels) exceed what the "
            f"network sees around a point ({shape_text(reach)}), so their outlines will suffer. "
            "Choose a coarser grid or a greater depth.",
        )
    wanted = tuple(
        growth.patch * max(1.8 * median, 1.1 * big, least)
        for median, big, least in zip(
            typical, _squared(large), SMALLEST_DEFAULT_PATCH[facts.ndim], strict=True
        )
    )
    patch = choose_patch(choices, network, facts, wanted, "About twice an object's size.")
    optimiser, learning_rate = (
        choose_optimiser(choices, "muon", "It learns outlines fastest.", RATES)
        if start is None
        else choose_optimiser(choices, "adam", "It keeps what was learnt.", FINE_TUNING_RATES)
    )
    return Recipe(
        network=network,
        patch=patch,
        smallest_patch=tuple(map(min, patch, round_up(large, network.size_multiple))),
        batch=choices.choose("batch", 4 * growth.batch, "Many small steps teach most per minute."),
        optimiser=optimiser,
        learning_rate=learning_rate,
    )


def field_of_view(network: StarDistNetwork) -> tuple[int, ...]:
    """About how far from a point the network looks, in voxels."""
    reach = []
    for step, kernel, pool in zip(network.grid, network.kernel, network.pool, strict=True):
        if network.backbone == "resnet":
            levels = network.depth
        else:
            levels = pool**network.depth + 2 * sum(pool**n for n in range(network.depth))
        reach.append(step * (kernel // 2) * (network.convs_per_level * (levels + 1) + 1))
    return tuple(reach)


def _squared(extent: tuple[float, ...]) -> tuple[float, ...]:
    """Alike along Y and X if the pixels are likely square, so that patches can be transposed."""
    *planes, height, width = extent
    if max(height, width) < 1.25 * min(height, width):
        height = width = (height + width) / 2
    return (*planes, height, width)


def _grid_step(extent: float) -> int:
    return 1 if extent < 7 else 2 if extent < 32 else 4 if extent < 64 else 8


def _network(
    facts: DataFacts,
    typical: tuple[float, ...],
    large: tuple[float, ...],
    choices: Choices,
    growth: Growth,
) -> StarDistNetwork:
    stacks = facts.ndim == 3
    backbone = choices.choose("backbone", "unet", "A U-Net learns fastest.")
    if backbone == "resnet" and not stacks:
        raise InputError("StarDist has no ResNet for 2D images. Choose the U-Net backbone.")
    size = f"Objects are about {shape_text(map(round, typical))} voxels."
    grid = choices.choose("grid", tuple(map(_grid_step, typical)), size)
    anisotropy = None
    if stacks:
        ratios = tuple(round(max(typical) / extent, 2) for extent in typical)
        anisotropy = choices.choose("anisotropy", ratios, size)
    filters = choices.choose("filters", 16 * growth.filters, "As wide as the time budget allows.")
    # Pooling across planes is no use in a stack that has only a few.
    room = largest(facts.training_shapes)
    network = StarDistNetwork(
        ndim=facts.ndim,
        channels=facts.channels,
        backbone=backbone,
        grid=grid,
        anisotropy=anisotropy,
        rays=choices.choose("rays", 96 if stacks else 32, "StarDist's usual number."),
        filters=filters,
        features=min(4 * filters, 128),
        depth=4 if backbone == "resnet" else 2 if stacks else 3,
        convs_per_level=3 if backbone == "resnet" else 2,
        batch_norm=choices.choose("batch_norm", False, "It costs time and helps little."),
        kernel=(3,) * facts.ndim,
        pool=tuple(2 if n >= 4 * step else 1 for n, step in zip(room, grid, strict=True)),
    )
    too_near = any(a > b for a, b in zip(large, field_of_view(network), strict=True))
    depth = choices.choose("depth", network.depth + too_near, "Deep enough to see a whole object.")
    if backbone == "resnet" and 2**depth < max(grid):
        raise InputError(f"A ResNet of depth {depth} cannot reach the grid {shape_text(grid)}.")
    return network.replace(depth=depth)
