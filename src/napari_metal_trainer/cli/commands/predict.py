"""Apply a model to files and folders."""

import argparse
import sys
from pathlib import Path

from napari_metal_trainer.cli import FAILED, options
from napari_metal_trainer.cli.commands.setup import offer_setup
from napari_metal_trainer.core.jobs.predict import ApplyOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", metavar="RUN_OR_MODEL", help="starter, a run, or a StarDist or N2V folder"
    )
    options.add_data_arguments(parser)
    group = parser.add_argument_group("results")
    add = group.add_argument
    add("--out", type=Path, required=True, metavar="DIR", help="Gets <stem>.tif for each image.")
    add("--overwrite", action="store_true", help="Replace the results of another model.")
    add("--subfolders", action="store_true", help="Include subfolders, and keep their structure.")
    add("--scheduler", metavar="ADDRESS", help="Spread the files over this dask cluster.")
    options.add_flags(group, options.own_settings(ApplyOptions))
    options.add_machine_arguments(parser)
    options.add_json_argument(parser)


def run(args: argparse.Namespace) -> int:
    from napari_metal_trainer.api.predict import predict
    from napari_metal_trainer.core.events import Ended

    if args.scheduler is None:  # on a cluster only the workers need an engine
        offer_setup(args.backend)
    listener = options.listener_for(args)
    applied = predict(
        args.model,
        args.images,
        out=args.out,
        overwrite=args.overwrite,
        subfolders=args.subfolders,
        scheduler=args.scheduler,
        on_event=listener,
        **options.given(args, ApplyOptions),
    )
    if listener:
        listener(Ended(status="failed" if applied.failed else "finished", message=str(applied)))
    else:
        print(f"{applied} Results: {args.out}")
    for path, reason in applied.passed_over.items():
        print(f"Passed over {path}: {reason}.", file=sys.stderr)
    for path in applied.failed:
        print(f"Failed: {path}", file=sys.stderr)
    return FAILED if applied.failed else 0
