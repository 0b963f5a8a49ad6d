"""A run as a notebook displays it."""

from collections.abc import Iterator
from html import escape

from napari_metal_trainer.core.run.folder import RunFolder
from napari_metal_trainer.core.run.record import RunRecord
from napari_metal_trainer.core.words import count_text, duration_text, shape_text
from napari_metal_trainer.results.curves import loss_svg, read_curves
from napari_metal_trainer.results.report.methods_text import model_title

LEFT = 'style="text-align:left"'


def run_html(folder: RunFolder, status: str) -> str:
    record = folder.read_record()
    plot = loss_svg(read_curves(folder, record.step))
    title = f"{model_title(record)}: {status}"
    rows = "".join(
        f"<tr><th {LEFT}>{name}</th><td {LEFT}>{escape(text)}</td></tr>"
        for name, text in _rows(folder, record)
    )
    # The classes keep MathJax from reading a folder name with dollar signs as a formula.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><strong>{escape(title)}</strong>'
        f"<table>{rows}</table>{plot}</div>"
    )


def _rows(folder: RunFolder, record: RunRecord) -> Iterator[tuple[str, str]]:
    if record.status == "failed":
        yield "Cause", record.message
    if (scores := record.scores) is not None and scores.f1 is not None:
        yield "Score", f"F1 {scores.f1:.2f} at IoU 0.5. {scores.sentence}"
    if scores is not None and scores.held_out_loss is not None:
        yield "Held-out loss", f"{scores.held_out_loss:.4g}, at step {scores.best_step:,}"
    yield "Training", f"{count_text(record.step, 'step')} in {duration_text(record.seconds)}"
    for last in record.attempts[-1:]:
        yield "Device", f"{last.device_name}, {last.layout} layout"
        yield "Patch", f"{shape_text(last.patch)}, batch {record.plan.batch}"
    for attempt in record.attempts:
        if attempt.failure is not None and attempt.failure.message != record.message:
            yield "On the way", attempt.failure.message
    yield "Folder", str(folder.path)
