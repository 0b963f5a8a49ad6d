"""Earlier runs: models to start from, and a run to resume."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from napari_metal_trainer.api.run import Run, known_runs
from napari_metal_trainer.widget.ui.preferences import preferences

MOST_LISTED = 12
METHOD_NAMES: dict[str, str] = {"stardist": "Segment nuclei", "n2v": "Denoise"}


@dataclass(frozen=True)
class Earlier:
    models: tuple[tuple[str, str, Path], ...] = ()
    unfinished: Run | None = None
    offer: str = ""


def read_earlier() -> Earlier:
    """Reads every known run's record, so call it in a worker."""
    runs, liked = known_runs(), preferences()
    models = tuple((r.record.plan.method, _title(r), r.path) for r in runs if r.has_model)
    for run in runs:
        closed = (
            run.status == "stopped" and liked.unfinished and liked.unfinished.resolve() == run.path
        )
        if (closed or run.status == "interrupted") and run.path not in liked.dismissed:
            done = f"{run.record.fraction:.0%}"
            return Earlier(models, run, f"The training of {_when(run)} was cut short at {done}.")
    return Earlier(models)


def _when(run: Run) -> str:
    created = datetime.fromisoformat(run.record.created)
    return f"{created.day} {created:%b, %H:%M}"


def _title(run: Run) -> str:
    f1 = run.scores.f1 if run.scores else None
    return f"The model of {_when(run)}" + (f", F1 {f1:.2f}" if f1 is not None else "")
