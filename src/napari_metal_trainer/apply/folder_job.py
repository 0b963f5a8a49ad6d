"""Applies a model to files. A result gets its name only once it is whole."""

import errno
import os
import threading
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from napari_metal_trainer.apply.inputs import open_scenes
from napari_metal_trainer.apply.launcher import UnusableOptionsError
from napari_metal_trainer.apply.measuring.objects import write_table
from napari_metal_trainer.apply.outputs.ome_tiff import write_ome_tiff
from napari_metal_trainer.apply.outputs.targets import Target, recipe_of
from napari_metal_trainer.apply.predictor import Prediction, Predictor, Report
from napari_metal_trainer.core.errors import EngineError, EngineMissingError, InputError
from napari_metal_trainer.core.events import Listener, Notice, Progress
from napari_metal_trainer.core.jobs.predict import TICKS, ApplyOptions
from napari_metal_trainer.core.words import count_text
from napari_metal_trainer.results.models.folder import Model

MOST_ENGINE_FAILURES = 2
"""In a row. After that the engine is at fault, not the files."""


@dataclass
class Applied:
    """What became of each file."""

    written: list[Path] = field(default_factory=list)
    """The new results."""
    skipped: list[Path] = field(default_factory=list)
    """The results that were finished already."""
    failed: dict[Path, str] = field(default_factory=dict)
    """The images without a result, each with the reason."""

    def __str__(self) -> str:
        parts = [f"{count_text(len(self.written), 'result')} written"]
        if self.skipped:
            parts.append(f"{len(self.skipped):,} finished earlier")
        if self.failed:
            parts.append(f"{count_text(len(self.failed), 'file')} failed")
        return ", ".join(parts) + "."


def apply_to_files(
    model: Model,
    targets: Sequence[Target],
    options: ApplyOptions,
    scratch: Path,
    overwrite: bool,
    on_event: Listener,
    stop: threading.Event,
) -> Applied:
    """`scratch` must be on the same disk as the results."""
    applied, recipe, engine_failures = Applied(), recipe_of(model, options), 0
    with closing(Predictor(model, options, scratch, on_event, stop)) as predictor:
        for number, target in enumerate(targets):
            predictor.check_stop()
            name = target.path.name + (f" ({number + 1} of {len(targets)})" if targets[1:] else "")
            report = reporter(on_event, name, number, len(targets))
            try:
                note = target.note(recipe)
                if target.is_finished(note, model.method.gives_labels, overwrite):
                    applied.skipped.append(target.image)
                else:
                    _apply(predictor, target, note, report)
                    applied.written.append(target.image)
                    engine_failures = 0
            except (InputError, EngineError, OSError) as error:
                engine_failures += isinstance(error, EngineError)
                if _ends_the_job(error) or engine_failures > MOST_ENGINE_FAILURES:
                    raise
                applied.failed[target.path] = str(error)
                on_event(Notice(message=f"No result for {target.path.name}: {error}"))
            report(1)
    return applied


def reporter(on_event: Listener, name: str, number: int = 0, total: int = 1) -> Report:
    last = None

    def report(fraction: float) -> None:
        nonlocal last
        if (done := int((number + fraction) * TICKS)) != last:
            last = done
            on_event(Progress(done=done, total=total * TICKS, message=name))

    return report


def _ends_the_job(error: Exception) -> bool:
    full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
    return full or isinstance(error, EngineMissingError | UnusableOptionsError)


def _apply(predictor: Predictor, target: Target, note: str, report: Report) -> None:
    scenes = open_scenes(target.source, predictor.model, predictor.options)
    results: list[list[Prediction]] = []
    try:
        for number, scene in enumerate(scenes):

            def report_scene(fraction: float, number: int = number) -> None:
                report((number + fraction) / len(scenes))

            results.append(list(predictor.predict(scene, report_scene)))
        image, table = predictor.folder / "result.tif", predictor.folder / "result.csv"
        write_ome_tiff(image, results, note, predictor.check_stop)
        rows = [(p.sample, p.objects, p.offset) for scene in results for p in scene if p.objects]
        if rows:
            write_table(table, rows)
            target.image.unlink(missing_ok=True)  # it must never stand beside another's table
            _publish(table, target.table)
        _publish(image, target.image)
    finally:
        for path in predictor.folder.glob("*_result.npy"):
            path.unlink()


def _publish(file: Path, name: Path) -> None:
    with file.open("r+b") as written:
        os.fsync(written.fileno())
    file.replace(name)
