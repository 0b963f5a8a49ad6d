"""Download the training engine."""

import argparse
import os
import sys


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cuda", action="store_true", help="include the libraries for an NVIDIA GPU (Linux)"
    )


def run(args: argparse.Namespace) -> int:
    from napari_metal_trainer.supervisor.install.environment import engine_python, engine_ready

    if args.cuda or not engine_ready():
        _set_up(cuda=args.cuda)
    print(f"The engine is ready: {engine_python()}")
    return 0


def offer_setup() -> None:
    """Returns once there is an engine. On a terminal it offers to set one up."""
    from napari_metal_trainer.supervisor.install.environment import (
        PYTHON_VARIABLE,
        engine_python,
        engine_ready,
    )

    can_ask = sys.stdin.isatty() and sys.stderr.isatty() and not os.environ.get(PYTHON_VARIABLE)
    if can_ask and not engine_ready() and _user_agrees():
        _set_up(cuda=False)
    engine_python()


def _user_agrees() -> bool:
    from napari_metal_trainer.supervisor.install.setup import download_size_text

    question = f"The training engine is a one-time download of {download_size_text()}."
    print(f"{question} Set it up now? [Y/n] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline()  # empty at the end of input, which is no consent
    return bool(answer) and answer.strip().lower() in ("", "y", "yes")


def _set_up(*, cuda: bool) -> None:
    from napari_metal_trainer.cli.percent import percent_bar
    from napari_metal_trainer.supervisor.install.setup import set_up_engine

    with percent_bar() as on_event:
        set_up_engine(cuda=cuda, on_event=on_event)
