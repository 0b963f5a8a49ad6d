"""ImageJ's ROI sets and QuPath's GeoJSON, drawn as labels."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
from skimage.draw import polygon

from napari_metal_trainer.core.base import Array
from napari_metal_trainer.core.errors import InputError
from napari_metal_trainer.data.io.stacks import Key, LazyArray, Stack, naming_failures

LARGEST_FILE = 200 * 10**6


@dataclass(frozen=True)
class _Outline:
    rings: list[Array]
    """Corners as (x, y), where (0, 0) is the corner of the first pixel. A ring within is a hole."""
    plane: int | None
    time: int = 0


def drawn_outlines(path: Path, image: Stack) -> Stack:
    """Labels of the image's size, in which each outline has a number of its own."""
    with naming_failures(path):
        if _unpacked_size(path) > LARGEST_FILE:
            raise InputError(f"{path} is beyond the limit of 200 MB. Export a label image instead.")
        outlines = list(_qupath(path) if path.suffix.lower() == ".geojson" else _imagej(path))
    shape = tuple(map(image.size, "TZYX"))
    if shape[1] > 1 and any(outline.plane is None for outline in outlines):
        raise InputError(
            f"The outlines in {path} do not say which plane of {image.name} they are in."
        )
    if any(o.time >= shape[0] or (shape[1] > 1 and (o.plane or 0) >= shape[1]) for o in outlines):
        raise InputError(f"{path} has outlines in planes or time points that {image.name} lacks.")

    def read(key: Key) -> Array:
        labels = np.zeros([side.stop - side.start for side in key], np.int32)
        for number, outline in enumerate(outlines, 1):
            t, z = (
                outline.time - key[0].start,
                (outline.plane or 0 if shape[1] > 1 else 0) - key[1].start,
            )
            if 0 <= t < len(labels) and 0 <= z < labels.shape[1]:
                inside = np.empty(0, int)
                for x, y in (ring.T - 0.5 for ring in outline.rings):
                    found = polygon(y - key[2].start, x - key[3].start, labels.shape[2:])
                    inside = np.setxor1d(inside, np.ravel_multi_index(found, labels.shape[2:]))
                labels[t, z].flat[inside] = number
        return labels

    return Stack(LazyArray(shape, np.dtype(np.int32), read), "TZYX", path.name, image.source, path)


def _unpacked_size(path: Path) -> int:
    if path.suffix.lower() != ".zip":
        return path.stat().st_size
    with ZipFile(path) as archive:
        return sum(entry.file_size for entry in archive.infolist())


def _imagej(path: Path) -> Iterator[_Outline]:
    from roifile import ROI_TYPE, ImagejRoi

    if path.suffix.lower() == ".roi":
        files = [path.read_bytes()]
    else:
        with ZipFile(path) as archive:
            names = (n for n in archive.namelist() if n.endswith(".roi") and "__MACOSX" not in n)
            files = [archive.read(name) for name in names]
    if not files:
        raise InputError(f"{path} holds no ImageJ ROIs. Unpack it, if it holds label images.")
    for roi in map(ImagejRoi.frombytes, files):
        if roi.roitype == ROI_TYPE.OVAL:
            angles, low = np.linspace(0, 2 * np.pi, 128), np.array([roi.left, roi.top])
            half = (np.array([roi.right, roi.bottom]) - low) / 2
            rings = [low + half * (1 + np.stack([np.cos(angles), np.sin(angles)], axis=1))]
        elif roi.roitype.name in ("POLYGON", "RECT", "FREEHAND", "TRACED"):
            rings = [np.asarray(ring, float) for ring in roi.coordinates(multi=True)]
        else:
            raise InputError(f"{path} holds points or lines. Only closed outlines can be labels.")
        plane = roi.z_position or roi.position
        yield _Outline(rings, plane - 1 if plane else None, max(roi.t_position - 1, 0))


def _qupath(path: Path) -> Iterator[_Outline]:
    content: Any = json.loads(path.read_bytes())
    features = content if isinstance(content, list) else content.get("features", [content])
    # Detections lie within annotations, which are then regions and no nuclei.
    found = [
        f
        for f in features
        if (f.get("properties") or {}).get("objectType") in ("cell", "detection")
    ]
    for feature in found or features:
        shape = feature.get("nucleusGeometry") or feature["geometry"]
        if shape["type"] not in ("Polygon", "MultiPolygon"):
            raise InputError(f"{path} holds points or lines. Only closed outlines can be labels.")
        parts = [shape["coordinates"]] if shape["type"] == "Polygon" else shape["coordinates"]
        place = shape.get("plane", {})
        rings = [np.array(ring, float)[:, :2] for part in parts for ring in part]
        yield _Outline(rings, place.get("z", 0), place.get("t", 0))
