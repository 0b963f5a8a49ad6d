"""Hands a run, and the boxes that were corrected, to the Train tab."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from napari_metal_trainer.core.run.dataset import Dataset, SampleInfo
from napari_metal_trainer.core.settings import Region
from napari_metal_trainer.data.io.layers import world_position
from napari_metal_trainer.labelling.corrections import finished_regions
from napari_metal_trainer.widget.review.corrector import Filled
from napari_metal_trainer.widget.review.runs import Opened
from napari_metal_trainer.widget.train.draft import ABOUT_THE_DATA
from napari_metal_trainer.widget.train.form import Form
from napari_metal_trainer.widget.viewer.boxes import FIRST, LAST
from napari_metal_trainer.widget.viewer.selection import Pair, Selection


def prepare_training(
    viewer: Any, form: Form, opened: Opened, own: Sequence[Pair], filled: Sequence[Filled]
) -> None:
    """`own` are the layers that the run learnt from, if they are still open."""
    record, pairs = opened.record, {pair.images[0]: pair for pair in own}
    sources: dict[Any, int | None] = {image: number for number, image in enumerate(pairs)}
    for box in filled:
        pairs[box.pair.images[0]] = box.pair
        sources.setdefault(box.pair.images[0], box.proposal.source)
    settings = record.settings
    form.draft.set_method(record.plan.method)
    form.picker.choose(Selection(tuple(pairs.values())))
    reading = {name: getattr(settings, name, None) for name in ABOUT_THE_DATA}
    form.draft.change(start_from=opened.run.path, **reading)
    if settings.method != "stardist" or opened.review is None:
        return
    dataset, boxes = opened.review.held_out.dataset, form.data.boxes
    for image, source in sources.items():
        own_boxes = [box for box in filled if box.pair.images[0] is image]
        regions = [box.region for box in own_boxes]
        if boxes.shapes_of(image) is None and source is not None:
            regions = finished_regions(settings.regions, dataset, source, image.name, regions)
        if regions and boxes.shapes_of(image) is None:
            viewer.layers.selection.active = image
            boxes.draw()
            boxes.shapes_of(image).mode = "pan_zoom"
        for region in regions:
            info = _sample_info(dataset, source, own_boxes).replace(time=region.time)
            _add_box(boxes.shapes_of(image), image, info, region, settings.axes)


def _sample_info(dataset: Dataset, source: int | None, filled: Sequence[Filled]) -> SampleInfo:
    if filled:
        return filled[0].proposal.target.sample.info
    return next(info for info in dataset.samples if info.source == source)


def _add_box(shapes: Any, image: Any, info: SampleInfo, region: Region, axes: str | None) -> None:
    plane = region.start[:-2]
    (top, left), (bottom, right) = (np.subtract(c[-2:], 0.5) for c in (region.start, region.stop))
    corners = [
        world_position(image, info, (*plane, y, x), axes=axes)[-shapes.ndim :]
        for y, x in ((top, left), (top, right), (bottom, right), (bottom, left))
    ]
    shapes.add_rectangles(np.array([shapes.world_to_data(corner) for corner in corners]))
    if plane and FIRST in shapes.features:
        features, defaults = shapes.features.copy(), shapes.feature_defaults.copy()
        features.loc[shapes.nshapes - 1, [FIRST, LAST]] = region.start[0], region.stop[0] - 1
        shapes.features, shapes.feature_defaults = features, defaults
        shapes.refresh_text()
