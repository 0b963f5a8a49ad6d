"""Pictures of held-out results, for the report and a package's cover."""

import io
from dataclasses import dataclass

import numpy as np
from PIL import Image

from napari_metal_trainer.core.base import Array
from napari_metal_trainer.results.denoising_review import matched_limits
from napari_metal_trainer.results.held_out import Crop
from napari_metal_trainer.results.segmentation_review import SegmentationReview

SIDE = 384
# Okabe and Ito's colours, which colour-blind readers can tell apart.
CORRECT, MISSED, FALSE, LABEL = "#56b4e9", "#f0e442", "#d55e00", "#009e73"


@dataclass(frozen=True)
class Strip:
    """The same part of one plane, shown in several ways."""

    place: str
    panels: dict[str, Array]


def segmentation_strip(review: SegmentationReview, crop: Crop) -> Strip:
    assert crop.labels is not None
    view, place = _view(crop, crop.labels > 0)
    grey = _grey(crop.image[view][..., 0], matched_limits(crop, 0)[0])
    labels, objects = crop.labels[view], crop.objects(review.threshold)[view]
    verdicts = review.verdicts(crop)[view]
    judged = _outlined(grey, objects * (verdicts != 3), CORRECT)
    judged = _outlined(judged, np.where(np.isin(labels, labels[verdicts == 2]), labels, 0), MISSED)
    judged = _outlined(judged, objects * (verdicts == 3), FALSE)
    labelled = _outlined(grey, labels, LABEL)
    labelled[_enlarged(labels < 0)] //= 3
    return Strip(place, {"Image": grey, "Labels": labelled, "Model": judged})


def denoising_strip(crop: Crop) -> Strip:
    view, place = _view(crop, crop.result[..., 0])
    before, after = crop.image[view][..., 0], crop.result[view][..., 0]
    limits, residual_limits = matched_limits(crop, 0)
    panels = {"Before": _grey(before, limits), "After": _grey(after, limits)}
    return Strip(place, panels | {"Residual": _grey(before - after, residual_limits)})


def png(picture: Array) -> bytes:
    Image.fromarray(picture).save(buffer := io.BytesIO(), "PNG", compress_level=3)
    return buffer.getvalue()


def fullest_plane(content: Array) -> int:
    return int(content.sum(axis=(1, 2)).argmax())


def _view(crop: Crop, content: Array) -> tuple[tuple[int | slice, ...], str]:
    """At most SIDE pixels square and never a sliver, where there is most to see."""
    plane = (fullest_plane(content),) if content.ndim == 3 else ()
    flat, side = content[plane], min(SIDE, 2 * min(content.shape[-2:]))
    spans = []
    for axis in (0, 1):
        totals = np.cumsum(np.r_[0, flat.sum(axis=1 - axis, dtype=np.float64)])
        n = min(side, flat.shape[axis])
        spans.append(slice(start := int((totals[n:] - totals[:-n]).argmax()), start + n))
    place = [f"plane {crop.origin[0] + z}" for z in plane]
    for name, origin, span in zip("yx", crop.origin[-2:], spans, strict=True):
        place.append(f"{name} {origin + span.start}–{origin + span.stop - 1}")
    return (*plane, *spans), ", ".join([crop.sample.name, *place])


def _enlarged(plane: Array) -> Array:
    factor = max(1, SIDE // max(plane.shape))
    return plane.repeat(factor, axis=0).repeat(factor, axis=1)


def _grey(plane: Array, limits: tuple[float, float]) -> Array:
    grey = np.interp(plane, limits, (0, 255)).astype(np.uint8)
    return _enlarged(grey)[..., None].repeat(3, axis=-1)


def _outlined(picture: Array, labels: Array, colour: str) -> Array:
    labels, outlined = _enlarged(labels), picture.copy()
    around = np.pad(labels, 2, "edge")
    neighbours = (around[:-4, 2:-2], around[4:, 2:-2], around[2:-2, :-4], around[2:-2, 4:])
    edge = (labels > 0) & np.any([labels != other for other in neighbours], axis=0)
    outlined[edge] = tuple(bytes.fromhex(colour[1:]))
    return outlined
