"""The runs that this user has started, wherever their folders are."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from napari_metal_trainer.core.errors import InputError
from napari_metal_trainer.core.run.folder import RunFolder
from napari_metal_trainer.core.run.record import RunRecord
from napari_metal_trainer.methods import METHODS
from napari_metal_trainer.supervisor.home import home
from napari_metal_trainer.supervisor.journal import run_status


def remember_run(path: str | os.PathLike[str]) -> None:
    """One file per run, so that writers need no lock. Failing to remember harms no run."""
    name = os.fsencode(Path(path).expanduser().resolve())
    with suppress(OSError):
        (entries := home() / "history").mkdir(exist_ok=True)
        (entries / hashlib.sha256(name).hexdigest()).write_bytes(name)


def known_folders() -> list[RunFolder]:
    """Every remembered run that can be read just now, the newest first.

    The others are not forgotten: their disk may only be unplugged.
    """
    paths = {path.resolve() for path in (home() / "runs").glob("*")}
    for entry in (home() / "history").glob("[0-9a-f]*"):
        with suppress(OSError, ValueError):
            paths.add(Path(os.fsdecode(entry.read_bytes())))
    dated = []
    for path in filter(Path.is_absolute, paths):
        with suppress(OSError, ValueError):
            created = datetime.fromisoformat(RunFolder(path).read_record().created)
            dated.append((created.timestamp(), path))
    return [RunFolder(path) for _, path in sorted(dated, reverse=True)]


@dataclass(frozen=True)
class RunEntry:
    """A line of a list of runs."""

    path: Path
    method: str
    title: str
    status: str
    fraction: float
    has_model: bool


def list_runs() -> list[RunEntry]:
    entries = []
    for folder in known_folders():
        with suppress(OSError, InputError):  # deleted just now
            record, status = folder.read_record(), run_status(folder)
            facts = status, record.fraction, folder.model.is_dir()
            entries.append(
                RunEntry(folder.path, record.plan.method, _title(folder, record, status), *facts)
            )
    return entries


def _title(folder: RunFolder, record: RunRecord, status: str) -> str:
    created, f1 = datetime.fromisoformat(record.created), record.scores and record.scores.f1
    named_by_time = folder.path.name.startswith(f"{created:%Y-%m}-")
    name = METHODS[record.plan.method].title if named_by_time else folder.path.name
    score = "" if f1 is None else f", F1 {f1:.2f}"
    return f"{created.day} {created:%b %H:%M}, {status}{score}: {name}"
