"""Measures any labels over any image, and keeps a results folder's tables up with corrections."""

import os
import threading
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from napari_metal_trainer.api.interrupts import stopping_on_interrupt
from napari_metal_trainer.api.predict import checked_options
from napari_metal_trainer.apply.measuring.table import (
    Table,
    is_our_table,
    joined,
    measure_sample,
    write_table,
)
from napari_metal_trainer.apply.outputs.ome_tiff import write_ome_tiff
from napari_metal_trainer.apply.outputs.records import ResultRecord, read_records, write_record
from napari_metal_trainer.apply.outputs.summary import oddities, write_summary
from napari_metal_trainer.apply.outputs.targets import CORRECTED
from napari_metal_trainer.apply.predictor import Prediction
from napari_metal_trainer.apply.scratch import only_job_in, scratch_folder
from napari_metal_trainer.core.arrays.volumes import Slices, Volume, pieces
from napari_metal_trainer.core.base import Array
from napari_metal_trainer.core.errors import InputError
from napari_metal_trainer.core.events import Listener, Notice, ignore
from napari_metal_trainer.core.findings import refuse_errors
from napari_metal_trainer.core.settings import ReadOptions
from napari_metal_trainer.data.geometry import Box
from napari_metal_trainer.data.io.formats.readers import open_file
from napari_metal_trainer.data.io.samples import Sample, samples_of
from napari_metal_trainer.data.io.sources import Source
from napari_metal_trainer.data.notes import Notes
from napari_metal_trainer.data.survey.alignment import Overlay
from napari_metal_trainer.data.survey.pieces import Pace
from napari_metal_trainer.data.survey.survey import overlays_of

__all__ = ["ResultRecord", "measure", "oddities", "read_records", "save_correction", "write_table"]


def measure(
    images: Any,
    labels: Any,
    *,
    out: str | os.PathLike[str] | None = None,
    on_event: Listener | None = None,
    stop: threading.Event | None = None,
    **options: Any,
) -> Table:
    """A pandas table with a row for each id in `labels`: position, size, shape and intensities.

    Both are arrays, layers, files, folders or lists of them, as for `train`. `out` gets the table
    as CSV. The options say how to read the images: axes, channels, voxel_size_um and scenes.
    """
    if unknown := options.keys() - ReadOptions.model_fields:
        raise InputError(f"measure has no option {min(unknown)}.")
    path = None if out is None else Path(out).expanduser()
    if path is not None and path.exists() and (path.is_dir() or not is_our_table(path)):
        raise InputError(f"{path} exists and is not a table of this program. Choose another name.")
    with stopping_on_interrupt(stop) as stop:
        pace, tables = Pace(stop, on_event or ignore), []
        pairs = list(_pairs(images, labels, checked_options(options), pace))
        for done, (sample, overlay) in enumerate(pairs):
            pace.report(done, len(pairs), f"Measuring {sample.info.name}")
            table = measure_sample(sample, partial(_read, sample, overlay), pace.check)
            several = pairs[0][0].info.source != pairs[-1][0].info.source
            name = sample.stack.path.name if sample.stack.path else sample.stack.name
            tables.append(table.assign(file=name) if several else table)
    table = joined(tables)
    if path is not None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_table(path, table)
        except OSError as error:
            raise InputError(f"{path} cannot be written: {error.strerror}.") from error
    return table


def save_correction(out: Path, record: ResultRecord, scene: int, labels: Any) -> ResultRecord:
    """Replace one scene of a result, and bring the tables up to date. No job will replace it."""
    result, pace = out / record.result, Pace(None, ignore)
    with only_job_in(out), scratch_folder(out) as scratch:
        scenes, every = [], record.reading.scenes or (None,)
        for number, own in enumerate(every):
            reading = record.reading.replace(scenes=None if own is None else [own])
            given = labels if number == scene else _scene_of(result, number)
            pairs = _pairs(record.image, given, reading, pace)
            scenes.append(
                [_stored(*pair, scratch / f"{number}_{n}.npy") for n, pair in enumerate(pairs)]
            )
        predictions = [prediction for each in scenes for prediction in each]
        write_ome_tiff(scratch / "result.tif", scenes, CORRECTED, pace.check)
        (scratch / "result.tif").replace(result)
        write_table(result.with_suffix(".csv"), joined(p.table for p in predictions))
        record = write_record(
            out, record.image, result, record.reading, predictions, record.warnings, True
        )
        write_summary(out, {})
    return record


def _scene_of(result: Path, number: int) -> Source:
    stack = open_file(result)[number]
    return Source(stack.data, stack.axes)


def _pairs(
    images: Any, labels: Any, options: ReadOptions, pace: Pace
) -> Iterator[tuple[Sample, Overlay]]:
    overlays = overlays_of(options, images, labels, pace, notes := Notes())
    refuse_errors(findings := notes.findings())
    for finding in (finding for finding in findings if finding.level == "warning"):
        pace.on_event(Notice(message=finding.message))
    for stack, overlay in overlays.items():
        assert overlay is not None
        yield from ((sample, overlay) for sample in samples_of([stack], options, as_planes=False))


def _read(sample: Sample, overlay: Overlay, box: Slices) -> Array:
    """Zeros where the labels do not reach."""
    wanted = Box.of_slices(box)
    if not (covered := wanted & overlay.extent(sample)).size:
        return np.zeros(wanted.shape, np.uint8)
    raw = overlay.read(sample, covered)
    if (raw != raw[..., :1]).any():
        raise InputError(
            f"{overlay.labels.name} has colours. Save it with one number for each nucleus."
        )
    labels = np.zeros(wanted.shape, raw.dtype)
    labels[covered.within(wanted).slices] = raw[..., 0]
    return labels


def _stored(sample: Sample, overlay: Overlay, path: Path) -> Prediction:
    volume = Volume.create(path, sample.shape, 1, np.int32)
    for box in pieces(sample.shape, 2**22):
        volume.write(box, _read(sample, overlay, box)[..., None])
    return Prediction(sample, volume, measure_sample(sample, lambda box: volume.read(box)[..., 0]))
