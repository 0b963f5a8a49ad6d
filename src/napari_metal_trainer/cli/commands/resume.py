"""Continue a run from its last good checkpoint."""

import argparse
from pathlib import Path

from napari_metal_trainer.cli import options
from napari_metal_trainer.cli.commands.setup import offer_setup


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN")
    parser.add_argument("--device", metavar="auto|cpu|gpu")
    parser.add_argument("--backend", metavar="auto|tensorflow|pytorch")
    parser.add_argument("--more-minutes", type=float, metavar="M", help="lengthen the run")
    options.add_json_argument(parser)


def run(args: argparse.Namespace) -> int:
    from napari_metal_trainer.api.run import Run
    from napari_metal_trainer.api.train import resume

    earlier = Run(args.run)
    offer_setup(args.backend)
    listener = options.listener_for(args)
    resumed = resume(
        earlier,
        device=args.device,
        backend=args.backend,
        more_minutes=args.more_minutes,
        on_event=listener,
    )
    return options.conclude(resumed, args)
