"""Opens napari with the dock."""

import argparse
import os
import sys

from napari_metal_trainer.core.errors import InputError


def has_display() -> bool:
    if not sys.platform.startswith("linux"):
        return True
    return bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def run(args: argparse.Namespace) -> int:
    if not has_display():
        raise InputError("There is no display for napari. See --help for what works without one.")
    from napari_metal_trainer.widget.launch import run_napari

    run_napari()
    return 0
