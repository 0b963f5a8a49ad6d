"""Lets a model label a box of an image, for the user to correct."""

import threading
import warnings
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from napari_metal_trainer.api.interrupts import stopping_on_interrupt
from napari_metal_trainer.api.progress import showing_progress
from napari_metal_trainer.apply.arrays import predict_array
from napari_metal_trainer.apply.folder_job import reporter
from napari_metal_trainer.apply.inputs import open_scenes
from napari_metal_trainer.apply.predictor import Predictor
from napari_metal_trainer.apply.scratch import scratch_folder
from napari_metal_trainer.core.arrays.volumes import pieces
from napari_metal_trainer.core.base import Array
from napari_metal_trainer.core.errors import InputError
from napari_metal_trainer.core.events import Listener
from napari_metal_trainer.core.jobs.predict import ApplyOptions
from napari_metal_trainer.core.model.normalisation import Standardised
from napari_metal_trainer.core.run.folder import RunFolder
from napari_metal_trainer.core.settings import Region
from napari_metal_trainer.data.geometry import Box
from napari_metal_trainer.data.intensities import scaling_for
from napari_metal_trainer.data.io.samples import Sample
from napari_metal_trainer.data.io.sources import Source
from napari_metal_trainer.labelling.corrections import additions
from napari_metal_trainer.labelling.labelled_image import LabelledImage, open_labelled
from napari_metal_trainer.results.models.folder import open_model
from napari_metal_trainer.review.held_out import HeldOut
from napari_metal_trainer.supervisor.home import home

MARGIN_IN_NUCLEI = 2
PIECE_VOXELS = 2**24
FLATTERY = (
    "This box reaches into the held-out data. Predictions that are copied there will make the "
    "next scores flatter the model, so check each of them, or undo this."
)


@dataclass(frozen=True)
class Edit:
    """`labels[indices] = ids`"""

    indices: tuple[Array, ...]
    ids: Array
    in_held_out: bool

    @property
    def count(self) -> int:
        return len(np.unique(self.ids))


@dataclass(frozen=True)
class Proposal:
    """The slow half of a correction. The user may have gone on painting since it was made."""

    target: LabelledImage
    box: Box
    window: Box
    """The box and its surroundings, which `predictions` covers."""
    predictions: Array
    highest_id: int
    held_out: list[Box]
    source: int | None
    """Which of the run's own images this is, if any."""

    def edit(self, erased: tuple[Array, ...] | None = None, above: int = 0) -> Edit:
        """`erased` indexes voxels of the labels that must stay empty. New ids exceed `above`."""
        target, window = self.target, self.window
        labels = target.read_labels(window)
        first = 1 + max(self.highest_id, int(labels.max()), above)
        mask = None if erased is None else target.mask(erased, window)
        added = additions(labels, self.predictions, self.box.within(window).slices, first, mask)
        dtype = np.dtype(target.data.dtype)
        if added.max() > (np.iinfo(dtype).max if dtype.kind in "ui" else (dtype.kind == "f") << 24):
            raise InputError(
                f"The labels are stored as {dtype}, which has no room for more nuclei. Convert "
                "them to int32 (in napari: right-click the layer, Convert data type)."
            )
        held = any(added[(box & window).within(window).slices].any() for box in self._held_out())
        voxels = np.nonzero(added)
        return Edit(target.indices(voxels, window), added[voxels].astype(dtype), held)

    def _held_out(self) -> list[Box]:
        return [box for box in self.held_out if (box & self.window).size]


def propose(
    run: RunFolder,
    image: Any,
    labels: Any,
    region: Region,
    *,
    on_event: Listener,
    stop: threading.Event,
) -> Proposal:
    if not (method := open_model(run.path).method).gives_labels:
        raise InputError(
            f"Only StarDist runs have labels to correct. This is a {method.title} run."
        )
    held_out = HeldOut(run)
    target = open_labelled(image, labels, region, run.read_record().settings, held_out.dataset)
    box = Box(region.start, region.stop) & target.extent
    if not box.size:
        raise InputError(f"The box lies outside {target.sample.info.name} or its labels. Move it.")
    margin = np.ceil(MARGIN_IN_NUCLEI * np.array(held_out.dataset.facts.large_extent))
    window = Box.of(box.start - margin, box.stop + margin) & target.extent
    predictions = _predict(run, target.sample, window, on_event, stop)
    parts = pieces(target.data.shape, PIECE_VOXELS)
    highest = max(int(np.asarray(target.data[part]).max()) for part in parts)
    blocks = held_out.blocks_of(target.sample)
    held = [Box.whole(b.shape).moved(b.origin) for b in blocks if b.role == "held_out"]
    source = held_out.source_of(target.sample)
    return Proposal(target, box, window, predictions, highest, held, source)


def correct(
    run: RunFolder,
    image: Any,
    labels: Any,
    region: Region,
    on_event: Listener | None,
    stop: threading.Event | None,
) -> Array:
    with stopping_on_interrupt(stop) as stop, showing_progress(on_event) as listener:
        proposal = propose(run, image, labels, region, on_event=listener, stop=stop)
    edit, given = proposal.edit(), proposal.target.data
    corrected = np.array(given[tuple(slice(0, n) for n in given.shape)])
    corrected[edit.indices] = edit.ids
    if edit.in_held_out:
        warnings.warn(FLATTERY, stacklevel=3)
    return corrected


def _predict(
    run: RunFolder, sample: Sample, window: Box, on_event: Listener, stop: threading.Event
) -> Array:
    """With the whole image's percentiles: a dim box on its own would be stretched."""
    model, settings = open_model(run.path), run.read_record().settings
    fixed = Standardised(**dict(scaling_for(sample, model.normalisation)))
    model = replace(model, normalisation=fixed)
    options = ApplyOptions(
        channels=tuple(range(len(sample.channels))),
        device="cpu" if run.read_record().attempts[-1].device == "cpu" else "auto",
        memory_limit_gb=settings.memory_limit_gb,
    )
    axes = "ZYXC"[-sample.ndim - 1 :]
    source = Source(sample.read(window.slices), axes, sample.info.name, sample.voxel_size_um)
    (scene,) = open_scenes(source, model, options)
    with (
        scratch_folder(home()) as scratch,
        closing(Predictor(model, options, scratch, on_event, stop)) as predictor,
    ):
        return predict_array(predictor, scene, reporter(on_event, sample.info.name))
