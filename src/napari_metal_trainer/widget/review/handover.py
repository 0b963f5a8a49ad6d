"""Hands a run, and the boxes that were corrected, to the Train tab."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from napari_metal_trainer.core.record import RunRecord
from napari_metal_trainer.core.settings import Region
from napari_metal_trainer.data.layers import world_position
from napari_metal_trainer.widget.review.correcting import Filled
from napari_metal_trainer.widget.review.runs import Opened
from napari_metal_trainer.widget.train.boxes import FIRST, LAST
from napari_metal_trainer.widget.train.draft import ABOUT_THE_DATA
from napari_metal_trainer.widget.train.form import Form
from napari_metal_trainer.widget.train.selection import Pair, Selection


def prepare_training(
    viewer: Any, form: Form, opened: Opened, own: Sequence[Pair], filled: Sequence[Filled]
) -> None:
    """`own` are the layers that the run learnt from, if they are still open."""
    record, pairs = opened.record, {pair.images[0]: pair for pair in own}
    pairs |= {box.pair.images[0]: box.pair for box in filled}
    form.draft.set_method(record.plan.method)
    form.picker.choose(Selection(tuple(pairs.values())))
    reading = {name: getattr(record.settings, name, None) for name in ABOUT_THE_DATA}
    form.draft.change(start_from=opened.run.path, **reading)
    for box in filled:
        _mark_finished(viewer, form, record, box)


def _mark_finished(viewer: Any, form: Form, record: RunRecord, box: Filled) -> None:
    boxes, image, regions = form.data.boxes, box.pair.images[0], [box.region]
    if boxes.shapes_of(image) is None:
        if (source := box.proposal.source) is not None:
            earlier = getattr(record.settings, "regions", ())
            regions = [region for region in earlier if region.image in (source, image.name)]
            if not regions:
                return  # it is labelled throughout, and a box would leave the rest out
            regions.append(box.region)
        viewer.layers.selection.active = image
        boxes.draw()
    shapes = boxes.shapes_of(image)
    for region in regions:
        _add_box(shapes, box, region, record.settings.axes)
    shapes.mode = "pan_zoom"


def _add_box(shapes: Any, box: Filled, region: Region, axes: str | None) -> None:
    info = box.proposal.target.sample.info.replace(time=region.time)
    plane = region.start[:-2]
    (top, left), (bottom, right) = (np.subtract(c[-2:], 0.5) for c in (region.start, region.stop))
    corners = [
        world_position(box.pair.images[0], info, (*plane, y, x), axes=axes)[-shapes.ndim :]
        for y, x in ((top, left), (top, right), (bottom, right), (bottom, left))
    ]
    shapes.add_rectangles(np.array([shapes.world_to_data(corner) for corner in corners]))
    if plane and FIRST in shapes.features:
        features, defaults = shapes.features.copy(), shapes.feature_defaults.copy()
        features.loc[shapes.nshapes - 1, [FIRST, LAST]] = region.start[0], region.stop[0] - 1
        shapes.features, shapes.feature_defaults = features, defaults
        shapes.refresh_text()
