"""Train a model."""

import argparse
from pathlib import Path

from napari_metal_trainer.cli import options
from napari_metal_trainer.cli.commands.setup import offer_setup


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_settings_arguments(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="RUN", help="a new folder")
    parser.add_argument(
        "--prepare-only",
        action="store_true",
        help="only make the run folder; `resume` trains it, here or on another machine",
    )
    options.add_json_argument(parser)


def run(args: argparse.Namespace) -> int:
    from napari_metal_trainer.api.train import train

    settings = options.settings_from(args)
    if not args.prepare_only:
        offer_setup(settings.backend)
    trained = train(
        settings,
        args.images,
        args.labels,
        out=args.out,
        on_event=options.listener_for(args),
        prepare_only=args.prepare_only,
    )
    return options.conclude(trained, args)
