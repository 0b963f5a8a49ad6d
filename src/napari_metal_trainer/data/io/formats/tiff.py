"""TIFF files, read page by page with tifffile, which bioio's TIFF readers also rest on."""

import math
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from napari_metal_trainer.core.base import Array
from napari_metal_trainer.core.errors import InputError
from napari_metal_trainer.data.io.axes import UNKNOWN
from napari_metal_trainer.data.io.stacks import (
    Key,
    LazyArray,
    Stack,
    assembled,
    in_micrometres,
    with_colours,
)

_LARGE_PAGE_BYTES = 2**26
_lock = threading.RLock()


def open_tiff(path: Path) -> list[Stack]:
    with tifffile.TiffFile(path) as tiff:
        if _is_cut_short(tiff):
            raise InputError(
                f"{path} is incomplete: it ends before its last plane. Copy or export it again."
            )
        series = [s for s in tiff.series if not s.keyframe.is_reduced] or tiff.series
        if _is_one_series_per_plane(series):
            return [_joined([_stack(tiff, s, {}) for s in series])]
        ome = _ome_pixels(tiff) if series[0].kind == "ome" else []
        if len(ome) != len(series):
            ome = [{}] * len(series)
        described = list(zip(series, ome, strict=True))
        # Each file of a set with one file per position lists them all, and holds its own.
        own = [(s, pixels) for s, pixels in described if tiff.filehandle.path in _files(s)]
        return [
            _stack(tiff, s, pixels)
            for s, pixels in (own if series[0].kind == "ome" and own else described)
        ]


def _files(series: Any) -> tuple[str, ...]:
    if series.kind != "ome":
        return ()
    return tuple(dict.fromkeys(page.parent.filehandle.path for page in series if page is not None))


def _is_cut_short(tiff: Any) -> bool:
    """tifffile only logs this, and goes on with the planes that are left."""
    file, last = tiff.filehandle, tiff.pages[-1]
    if any(o + n > file.size for o, n in zip(last.dataoffsets, last.databytecounts, strict=True)):
        return True
    first = tiff.series[0]
    if first.dataoffset is not None and not first.is_multifile and len(tiff.series) == 1:
        if first.dataoffset + first.nbytes > file.size:
            return True
        if first.kind in ("imagej", "shaped") and first.size > first.keyframe.size:
            return False  # every plane is there, even if the list of pages is not
    if (tiff.imagej_metadata or {}).get("images", 0) > len(tiff.pages) and (first.kind != "imagej"):
        return True
    file.seek(tiff.pages.next_page_offset)
    link = file.read(tiff.tiff.offsetsize)
    return len(link) < tiff.tiff.offsetsize or (
        not tiff.is_scanimage and struct.unpack(tiff.tiff.offsetformat, link)[0] != 0
    )


def _is_one_series_per_plane(series: list[Any]) -> bool:
    """What a script leaves that appends plane after plane."""
    forms = {(s.kind, s.axes, s.shape, s.dtype) for s in series}
    first = series[0]
    return len(series) > len(forms) == 1 and first.kind != "ome" and first.axes in ("YX", "YXS")


def _joined(planes: list[Stack]) -> Stack:
    first = planes[0]
    data = assembled((len(planes),), first.shape, first.data.dtype, lambda n, k: planes[n].data[k])
    return Stack(data, UNKNOWN + first.axes, alpha=first.alpha)


def _stack(tiff: Any, series: Any, ome: dict[str, Any]) -> Stack:
    axes = _axes(series)
    steps = _ome_steps(ome) if ome else _steps(tiff, series.keyframe)
    # A stack's spacing still applies when it was saved as time points and is relabelled.
    spacing = tuple(steps.get(a, steps.get("Z") if a in "T?" else None) for a in axes)
    colour = series.axes.endswith("S") and axes.endswith("C")
    transparent = any(series.keyframe.extrasamples) and series.shape[-1] in (2, 4)
    # tifffile marks the fourth channel of any array as alpha.
    alpha = colour and transparent and (series.kind != "shaped" or series.dtype == np.uint8)
    names = tuple(ome.get("channels", ()))
    data, files = _array(tiff, series), _files(series)
    # In ImageJ's files it only means an inverted look-up table.
    negative = series.keyframe.photometric == 0 and not tiff.is_imagej and data.dtype.kind in "ub"
    stack = Stack(
        data,
        axes,
        spacing_um=spacing,
        channel_names=names if all(names) else (),
        files=files if files[1:] else (),
        alpha=alpha,
        as_picture=replace(data, read=lambda key: ~data[key]) if negative else None,
    )
    return with_colours(stack, series.axes.index("S")) if set("CS") <= set(series.axes) else stack


def _axes(series: Any) -> str:
    axes: str = series.axes
    if series.kind == "shaped" and ("Q" in axes or axes == "SYX"):
        # A bare array: its axes only say how it was fitted into pages.
        return UNKNOWN * len(axes)
    if "C" not in axes:
        axes = axes.replace("S", "C")
    return "".join(a if a in "TCZYX" else UNKNOWN for a in axes)


def _ome_pixels(tiff: Any) -> list[dict[str, Any]]:
    return [
        {**pixels.attrib, "channels": [c.get("Name") for c in pixels.iterfind("{*}Channel")]}
        for pixels in ElementTree.fromstring(tiff.ome_metadata).iterfind("{*}Image/{*}Pixels")
    ]


def _ome_steps(pixels: dict[str, Any]) -> dict[str, float | None]:
    return {
        a: in_micrometres(
            float(pixels.get(f"PhysicalSize{a}", 0)), pixels.get(f"PhysicalSize{a}Unit", "µm")
        )
        for a in "ZYX"
    }


def _steps(tiff: Any, page: Any) -> dict[str, float | None]:
    if lsm := tiff.lsm_metadata:
        return {a: in_micrometres(1e6 * lsm[f"VoxelSize{a}"], "µm") for a in "ZYX"}
    if (stk := tiff.stk_metadata) and stk.get("SpatialCalibration"):
        sizes = np.ravel(stk.get("ZDistance", 0))[0], stk["YCalibration"], stk["XCalibration"]
        return {
            a: in_micrometres(float(n), stk.get("CalibrationUnits"))
            for a, n in zip("ZYX", sizes, strict=True)
        }
    if not tiff.is_imagej and page.resolutionunit == 3:
        return {
            a: in_micrometres(1 / n if n else 0, "cm")
            for a, n in zip("XY", page.resolution, strict=True)
        }
    imagej = tiff.imagej_metadata or {}
    unit = imagej.get("unit")
    x, y = (1 / n if n else None for n in page.resolution)
    return {
        # ImageJ leaves out a spacing of 1.
        "Z": in_micrometres(abs(imagej.get("spacing", 1.0)), imagej.get("zunit", unit)),
        "Y": in_micrometres(y, imagej.get("yunit", unit)),
        "X": in_micrometres(x, unit),
    }


def _array(tiff: Any, series: Any) -> LazyArray:
    shape, dtype = tuple(series.shape), np.dtype(series.dtype)
    if series.dataoffset is not None and not series.is_multifile:
        path = series.keyframe.parent.filehandle.path
        stored = dtype.newbyteorder(tiff.byteorder)
        mapped = partial(np.memmap, path, stored, "r", series.dataoffset, shape)
        # Mapped anew for each read, so that neither the file nor its pages stay in memory.
        return LazyArray(shape, dtype, lambda key: np.array(mapped()[key]))
    outer = max(n for n in range(len(shape)) if math.prod(shape[n:]) == series.keyframe.size)
    if any(page is None for page in series):
        raise InputError(
            f"{tiff.filehandle.path} lacks some of its planes. If it is one of a set of files, "
            "keep them all in one folder under their original names."
        )
    return assembled(
        shape[:outer], shape[outer:], dtype, partial(_read_page, series, shape[outer:])
    )


def _read_page(series: Any, shape: tuple[int, ...], number: int, key: Key) -> Array:
    with _opened(series.parent):
        page = series[number]
        with _opened(page.parent):
            if series.keyframe.nbytes > _LARGE_PAGE_BYTES and series.keyframe.shape == shape:
                import zarr

                return np.asarray(zarr.open(page.aszarr(), mode="r")[key])
            return np.asarray(page.asarray().reshape(shape)[key])


@contextmanager
def _opened(tiff: Any) -> Iterator[None]:
    """Files stay closed between reads: a folder may hold more than a process may open."""
    with _lock:
        was_closed = tiff.filehandle.closed
        tiff.filehandle.open()
        try:
            yield
        finally:
            if was_closed:
                tiff.filehandle.close()
