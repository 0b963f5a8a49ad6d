"""Takes folder and file names out of error messages, which the doctor quotes."""

import os
import re
import sys
from pathlib import Path

from napari_metal_trainer.supervisor.home import home
from napari_metal_trainer.supervisor.install.environment import PYTHON_VARIABLES

HIDDEN = "<path>"
# A folder's name may hold spaces, so a path runs on to its last separator.
_PATH = re.compile(r"""(?<![\w.])(?:[A-Za-z]:|~)?[/\\](?:[^/\\'"():,\n]*[/\\])*[^\s/\\'"():,]*""")


def without_paths(text: str) -> str:
    named = [Path(os.environ.get(name, "")).expanduser() for name in PYTHON_VARIABLES.values()]
    folders = (folder for python in named for folder in python.parents)
    known = {str(path) for path in (Path.home(), home(), sys.prefix, *named, *folders)}
    # These first and whole: they may hold the quotes and brackets at which the pattern stops.
    for path in sorted(filter(Path.is_absolute, map(Path, known)), key=str, reverse=True):
        text = text.replace(str(path), os.sep)
    return _PATH.sub(HIDDEN, text)
