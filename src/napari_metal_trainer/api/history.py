"""The runs that this user has started, wherever their folders are."""

import hashlib
import os
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from napari_metal_trainer.core.run.folder import RunFolder
from napari_metal_trainer.supervisor.home import home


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
