import dask.array as da
import numpy as np
import pytest
from napari.components import ViewerModel
from napari.layers import Image, Labels, Points, Shapes
from napari.utils._proxies import PublicOnlyProxy

from napari_metal_trainer.core.errors import InputError
from napari_metal_trainer.core.settings import N2VSettings, ReadOptions, Region, StarDistSettings
from napari_metal_trainer.data.io.layers import (
    regions_from_shapes,
    result_layer,
    source_from_channels,
    world_position,
)
from napari_metal_trainer.data.io.samples import open_samples
from napari_metal_trainer.data.survey.survey import survey

STARDIST = StarDistSettings()
PLACED = {"scale": (2, 0.5, 0.5), "translate": (10, -7, 3.25)}


def rectangle(top, left, bottom, right, *leading):
    corners = (top, left), (top, right), (bottom, right), (bottom, left)
    return np.array([(*leading, *corner) for corner in corners], float)


def test_layers_stage_like_their_arrays(cubes, staged):
    image, labels = cubes()
    _, expected = staged(STARDIST, image, labels)
    pyramid = [da.from_array(image, 16), da.from_array(image[:, ::2, ::2], 16)]
    viewer = ViewerModel()
    viewer.add_image(pyramid, multiscale=True, units=("um",) * 3, **PLACED)
    viewer.add_labels(labels, units=("um",) * 3, **PLACED)
    dataset, blocks = staged(STARDIST, *map(PublicOnlyProxy, viewer.layers))
    np.testing.assert_equal(blocks, expected)
    assert dataset.facts.voxel_size_um == (2, 0.5, 0.5)
    unscaled = staged(STARDIST, Image(image, scale=(2, 0.5, 0.5)), Labels(labels))
    np.testing.assert_equal(unscaled[1], expected)
    assert unscaled[0].facts.voxel_size_um is None


def test_a_labels_layer_may_cover_a_crop_at_its_own_scale(cubes, staged):
    image, labels = cubes()
    boxed = STARDIST.replace(regions=[Region(start=(0, 16, 16), stop=(12, 48, 64))])
    _, expected = staged(boxed, image, labels)
    layer = Image(image, **PLACED)
    crop = Labels(
        labels[:, 16:, 16:], scale=layer.scale, translate=layer.data_to_world((0, 16, 16))
    )
    corner = layer.data_to_world((0, 16.5, 16.5))
    coarse = Labels(labels[:, 16::2, 16::2], scale=(2, 1, 1), translate=corner)
    for labels_layer in (crop, coarse):
        np.testing.assert_equal(staged(STARDIST, layer, labels_layer)[1], expected)
    turned = Labels(labels[:, 16:], rotate=30)
    assert survey(STARDIST, layer, turned).findings[0].code == "shape_mismatch"


def test_channels_in_layers_or_on_a_slider(cubes, staged):
    image, labels = np.stack([cubes(0)[0], cubes(1)[0]]), cubes()[1]
    _, expected = staged(STARDIST, image, labels)
    layers = ViewerModel().add_image(image, channel_axis=0, name=["DNA", "actin"])
    source = source_from_channels(layers)
    assert survey(STARDIST, source, Labels(labels)).channel_names == ("DNA", "actin")
    np.testing.assert_equal(staged(STARDIST, source, Labels(labels))[1], expected)
    painted = np.stack([labels * (labels % 2), labels * (1 - labels % 2)])
    np.testing.assert_equal(staged(STARDIST, Image(image), Labels(painted))[1], expected)
    layers[1].translate = (0, 5, 0)
    with pytest.raises(InputError, match="do not lie over each other"):
        source_from_channels(layers)


def test_rgb_and_axis_labels(cubes):
    image, labels = cubes()
    rgba = survey(STARDIST, Image(np.moveaxis(image[1:5], 0, -1), rgb=True), Labels(labels[2]))
    assert rgba.image_summary == "3 channels, 2D"
    movie = Image(image, axis_labels=("time", "y", "x"))
    assert survey(N2VSettings(), movie).image_summary == "12 time points, 2D"
    assert survey(N2VSettings(axes="ZYX"), movie).image_summary == "12 planes"
    with pytest.raises(InputError, match="neither an Image nor a Labels"):
        survey(N2VSettings(), Points(np.zeros((9, 3))))


def test_rectangles_become_regions():
    layer = Image(np.zeros((3, 12, 48, 64)), scale=(1, 2, 0.5, 0.5), translate=(0, 0, 10, 0))
    boxes = [rectangle(12.2, -9, 20.1, 8.1, 2, 6), rectangle(30, 30, 99, 20, 0, 6)]
    assert regions_from_shapes(Shapes(boxes), layer, [(3, 9), None], axes="TZYX") == (
        Region(start=(3, 5, 0), stop=(9, 21, 17), time=2),
        Region(start=(0, 40, 40), stop=(12, 48, 61), time=0),
    )
    flat = Shapes([rectangle(1, 1, 5, 5)], scale=(0.5, 0.5), translate=(10, 0))
    assert regions_from_shapes(flat, layer, axes="TZYX") == (
        Region(start=(0, 1, 1), stop=(12, 6, 6)),
    )


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"shape_type": "ellipse"}, "not an upright rectangle"),
        ({"rotate": 20}, "not an upright rectangle"),
        ({"translate": (99, 0)}, "lies outside"),
    ],
)
def test_other_shapes_are_refused(keywords, message):
    with pytest.raises(InputError, match=message):
        regions_from_shapes(
            Shapes([rectangle(5, 5, 30, 30)], **keywords), Image(np.zeros((48, 64)))
        )


@pytest.mark.parametrize("as_planes", [False, True])
@pytest.mark.parametrize("axes", ["YX", "ZYX", "CZYX", "TZCYX", "XYZ", "ZYXC"])
def test_results_lie_exactly_over_their_source(axes, as_planes):
    shape = [{"T": 3, "C": 2, "Z": 6, "Y": 20, "X": 24}[axis] for axis in axes]
    n = len(shape)
    affine = np.diag([*np.linspace(1, 2, n), 1])
    affine[:n, n] = 4
    layer = Image(
        np.arange(1, np.prod(shape) + 1).reshape(shape),
        scale=np.linspace(2, 0.5, n),
        translate=np.arange(n) - 1.5,
        rotate=25,
        affine=affine,
        units=("um",) * n,
    )
    sample = open_samples(layer, ReadOptions(axes=axes), as_planes=as_planes)[-1]
    origin = (2, 5, 7)[-sample.ndim :]
    crop = sample.read(tuple(slice(start, start + 3) for start in origin))
    for kind, result in ((Image, crop), (Labels, crop[..., 0])):
        data, keywords = result_layer(
            PublicOnlyProxy(layer), sample.info, origin, result, axes=axes
        )
        shown = kind(data, **keywords)
        assert shown.units == layer.units[-shown.ndim :]
        for voxel in np.ndindex(result.shape[: sample.ndim]):
            world = world_position(layer, sample.info, np.add(origin, voxel), axes=axes)
            assert (
                layer.data[tuple(np.rint(layer.world_to_data(world)).astype(int))] == crop[voxel][0]
            )
            index = shown.world_to_data(world)
            np.testing.assert_allclose(index, np.rint(index), atol=1e-6)
            assert data[tuple(np.rint(index).astype(int))] == crop[voxel][0]


def test_results_for_colour_and_for_split_channels():
    colour = Image(np.zeros((20, 24, 3), np.uint8), rgb=True)
    (sample,) = open_samples(colour, ReadOptions())
    data, keywords = result_layer(colour, sample.info, (0, 0), np.full((20, 24, 3), 300.0))
    assert Image(data, **keywords).rgb
    assert (data == 255).all()
    grey = Image(np.zeros((20, 24)), scale=(2, 3))
    data, keywords = result_layer(grey, sample.info, (1, 1), np.zeros((5, 6, 2)))
    assert data.shape == (2, 5, 6)
    assert Image(data, **keywords).data_to_world((1, 0, 0)) == (1, 2, 3)
