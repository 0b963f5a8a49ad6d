"""One file to its scenes. Each reader is imported only when its format turns up."""

import importlib
import math
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from napari_metal_trainer.core.base import Array
from napari_metal_trainer.core.errors import InputError
from napari_metal_trainer.core.words import shape_text
from napari_metal_trainer.data.io.axes import UNKNOWN, axes_from_names
from napari_metal_trainer.data.io.folders import (
    FORMATS,
    HDF5_SUFFIXES,
    OUTLINE_SUFFIXES,
    PICTURE_SUFFIXES,
    TIFF_SUFFIXES,
    is_zarr,
    missing_plugin,
)
from napari_metal_trainer.data.io.stacks import (
    Key,
    LazyArray,
    Stack,
    assembled,
    in_micrometres,
    naming_failures,
    with_colours,
)

MOST_VOXELS = 10**13
_BIOIO_PLUGINS = {".nd2": "bioio_nd2", ".czi": "bioio_czi"}


def open_file(path: Path, dataset: str | None = None) -> list[Stack]:
    with naming_failures(path):
        if not path.exists():
            raise InputError(f"{path} does not exist. Check the path.")
        scenes = _open_scenes(path, dataset)
    if not scenes:
        raise InputError(f"{path} holds no image.")
    for stack in scenes:
        if math.prod(stack.shape) > MOST_VOXELS:
            raise InputError(
                f"{path} declares a size of {shape_text(stack.shape)}, which is beyond the limit "
                f"of {MOST_VOXELS:.0e} voxels. Export a part of it."
            )
    if len(scenes) == 1:
        return [replace(scenes[0], name=path.name, path=path)]
    return [
        replace(stack, name=f"{path.name}, scene {scene}", path=path, scene=scene)
        for scene, stack in enumerate(scenes)
    ]


def open_planes(folder: Path, files: list[Path]) -> Stack:
    """Files as the planes of one stack."""
    planes = [stack for file in files for stack in open_file(file)]
    first = planes[0]
    for plane in planes:
        if plane.scene is not None or plane.size("Z") > 1 or sum(n > 4 for n in plane.shape) > 2:
            raise InputError(
                f"{plane.path} holds more than one plane, so the files of {folder} are not the "
                "planes of one stack. Turn that option off."
            )
        if plane.shape != first.shape:
            raise InputError(
                f"{plane.path} measures {shape_text(plane.shape)} but {first.name} "
                f"{shape_text(first.shape)}, so they are not planes of one stack."
            )

    def read(number: int, key: Key) -> Array:
        with naming_failures(planes[number].path):
            return np.asarray(planes[number].data[key])

    dtype = np.result_type(*{plane.data.dtype for plane in planes})
    return replace(
        first,
        data=assembled((len(planes),), first.shape, dtype, read),
        axes="Z" + first.axes.replace("Z", "T"),
        spacing_um=first.spacing_um and (None, *first.spacing_um),
        name=folder.name,
        path=folder,
    )


def _open_scenes(path: Path, dataset: str | None) -> list[Stack]:
    suffix = path.suffix.lower()
    if is_zarr(path):
        return _open_zarr(path)
    if suffix in TIFF_SUFFIXES:
        from napari_metal_trainer.data.io.formats.tiff import open_tiff

        return open_tiff(path)
    if suffix in PICTURE_SUFFIXES:
        return [_open_picture(path)]
    if suffix in HDF5_SUFFIXES:
        from napari_metal_trainer.data.io.formats.hdf5 import open_hdf5

        return open_hdf5(path, dataset)
    if suffix == ".lif":
        from napari_metal_trainer.data.io.formats.lif import open_lif

        return open_lif(path)
    if suffix in OUTLINE_SUFFIXES:
        raise InputError(f"{path} is no image. Outlines can be given as the labels of one.")
    if reason := missing_plugin(path):
        raise InputError(f"{path} cannot be opened: {reason}.")
    if suffix == ".npy":
        with path.open("rb") as file:
            if b"'|O'" in file.read(128):
                raise InputError(
                    f"{path} holds Python objects, as Cellpose's _seg.npy does, and opening those "
                    "can run any program. In Cellpose, use File > Save masks as PNG/tif."
                )
        array = np.load(path, mmap_mode="r")
        data = LazyArray(array.shape, array.dtype, lambda key: np.array(np.load(path, "r")[key]))
        return [Stack(data, UNKNOWN * array.ndim)]
    return _bioio_scenes(_bioio_reader(path))


def _open_picture(path: Path) -> Stack:
    from PIL import Image, ImageMode

    def read(key: Key, mode: str | None = None) -> Array:
        with Image.open(path) as picture:  # unconverted, a palette gives a mask's ids
            return np.asarray(picture.convert(mode) if mode else picture)[key]

    with Image.open(path) as picture:
        shape, mode = (picture.height, picture.width), ImageMode.getmode(picture.mode)
    if len(mode.bands) == 1:
        shown = (
            LazyArray(shape, np.dtype("u1"), partial(read, mode="L")) if mode.mode == "P" else None
        )
        return Stack(LazyArray(shape, np.dtype(mode.typestr), read), "YX", as_picture=shown)
    data = LazyArray((*shape, len(mode.bands)), np.dtype(mode.typestr), read)
    return Stack(data, "YXC", alpha=mode.bands[-1] == "A")


def _open_zarr(path: Path) -> list[Stack]:
    import zarr

    root = zarr.open(path, mode="r")
    if hasattr(root, "shape"):
        return [Stack(root, UNKNOWN * root.ndim)]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Object at .* is not recognized")  # OME's own XML file
        return _zarr_images(root)


def _zarr_images(group: Any) -> list[Stack]:
    """The images of an OME-Zarr, which bioformats2raw and plates keep in groups further down."""
    ome = group.attrs.get("ome", group.attrs)
    if "multiscales" not in ome:
        inner = sorted(group.groups(), key=lambda item: (len(item[0]), item[0]))
        return [stack for name, child in inner if name != "labels" for stack in _zarr_images(child)]
    names = tuple(channel.get("label") for channel in ome.get("omero", {}).get("channels", ()))
    return [
        _zarr_image(group, pyramid, names if all(names) else ())
        for pyramid in ome["multiscales"][:1]
    ]


def _zarr_image(group: Any, pyramid: dict[str, Any], channel_names: tuple[str, ...]) -> Stack:
    finest = pyramid["datasets"][0]
    # Before version 0.4 axes were bare names, and before 0.3 always these five.
    systems = pyramid.get("coordinateSystems") or [pyramid]  # from 0.6 on
    axes = [a if isinstance(a, dict) else {"name": a} for a in systems[0].get("axes", "tczyx")]
    scale = np.ones(len(axes))
    for level in (finest, pyramid):
        for step in level.get("coordinateTransformations", ()):
            for part in step.get("transformations", [step]):
                scale *= part.get("scale", 1)
    return Stack(
        group[finest["path"]],
        axes_from_names(axis["name"] for axis in axes),
        spacing_um=tuple(map(in_micrometres, scale.tolist(), (a.get("unit") for a in axes))),
        channel_names=channel_names,
    )


def _bioio_reader(path: Path) -> Any:
    suffix = path.suffix.lower()
    if suffix not in _BIOIO_PLUGINS:
        from bioio import BioImage
        from bioio_base.exceptions import UnsupportedFileFormatError

        try:
            return BioImage(path)  # any other reader that the user has installed
        except UnsupportedFileFormatError as error:
            raise InputError(f"{path} is not an image in a known format ({FORMATS}).") from error
    try:
        plugin = importlib.import_module(_BIOIO_PLUGINS[suffix])
    except ImportError as error:
        extra = "[czi]" if suffix == ".czi" else ""
        raise InputError(
            f"{path} needs a reader that is not installed. Install it with: "
            f'pip install "napari-metal-trainer{extra}"'
        ) from error
    # By default it reads a whole stack for any box, and the first colour thrice. A is for colours.
    return plugin.Reader(path, **({} if suffix == ".nd2" else {"chunk_dims": ["Y", "X", "A"]}))


def _bioio_scenes(reader: Any) -> list[Stack]:
    stacks = []
    for scene in range(len(reader.scenes)):
        reader.set_scene(scene)
        data, order, sizes = reader.dask_data, reader.dims.order, reader.physical_pixel_sizes
        sizes = None if set(sizes) == {1} else sizes  # what readers say of uncalibrated files
        stack = Stack(
            data,
            "".join(a if a in "CZYX" else "T" for a in order),
            spacing_um=tuple(in_micrometres(getattr(sizes, a, None), "µm") for a in order),
            channel_names=tuple(map(str, reader.channel_names or ())),
        )
        stacks.append(with_colours(stack, order.index("S")) if "S" in order else stack)
    return stacks
