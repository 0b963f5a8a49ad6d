"""Judges a run, and writes its report."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from napari_metal_trainer.api.history import known_runs
from napari_metal_trainer.api.run import Run
from napari_metal_trainer.core.errors import InputError
from napari_metal_trainer.core.run.folder import ENGINE_LOG, RunFolder
from napari_metal_trainer.results.comparison import previous_run
from napari_metal_trainer.results.denoising_review import DenoisingReview
from napari_metal_trainer.results.held_out import HeldOut
from napari_metal_trainer.results.report.page import Review, write_report
from napari_metal_trainer.results.segmentation_review import SegmentationReview
from napari_metal_trainer.results.threshold import save_threshold
from napari_metal_trainer.supervisor.journal import holding


def review(run: Run, threshold: float | None = None, truth: Any = None) -> Review:
    folder, method = RunFolder(run.model_path.parent), run.record.plan.method
    if threshold is not None and method != "stardist":
        raise InputError("Only StarDist models have a threshold. This run is a Noise2Void run.")
    if truth is not None and method != "n2v":
        raise InputError("A truth image is for Noise2Void runs. StarDist is judged on its labels.")
    if threshold is None:
        return _judge(folder, truth)
    with _saving(folder), holding(folder):
        save_threshold(folder, threshold)
        judged = _judge(folder)
        status = run.record.status.replace("running", "interrupted")  # the lock was free
        write_report(folder, judged.held_out.dataset, status, judged)
    return judged


def report(run: Run, truth: Any = None) -> Path:
    folder = RunFolder(run.path)
    judged = review(run, truth=truth) if run.has_model else None
    with _saving(folder):
        write_report(folder, HeldOut(folder).dataset, run.status, judged)
    return folder.report


def report_at_end(folder: RunFolder) -> None:
    """Whatever goes wrong here, the run itself is safe and must be returned."""
    try:
        report(Run(folder.path))
    except Exception:
        with suppress(OSError):
            folder.report.unlink(missing_ok=True)  # it would describe an earlier model
            with (folder.path / ENGINE_LOG).open("a", encoding="utf-8") as log:
                log.write(f"report.html was not written.\n{traceback.format_exc()}")


def _judge(folder: RunFolder, truth: Any = None) -> Review:
    held_out = HeldOut(folder)
    previous = previous_run(held_out, _other_runs())
    if folder.read_record().plan.method == "stardist":
        return SegmentationReview(held_out, previous)
    if truth is None:
        return DenoisingReview(held_out, previous)
    from napari_metal_trainer.results.truth import fidelity  # scikit-image is slow to import

    return DenoisingReview(held_out, previous, fidelity(held_out, truth))


def _other_runs() -> Iterator[RunFolder]:
    """Lazy, because a run that started from another needs none."""
    for run in known_runs():
        yield RunFolder(run.path)


@contextmanager
def _saving(folder: RunFolder) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Nothing can be saved in {folder.path}: {error.strerror}. Make room there, or copy "
            "the run to a folder of your own."
        ) from error
