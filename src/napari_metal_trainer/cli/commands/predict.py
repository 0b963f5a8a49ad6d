"""Apply a model to files and folders."""

import argparse
import sys
from pathlib import Path

from napari_metal_trainer.cli import FAILED
from napari_metal_trainer.cli.commands.setup import offer_setup
from napari_metal_trainer.cli.options import add_json_argument, listener_for, per_axis


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", type=Path, metavar="RUN_OR_MODEL", help="a run, or a StarDist or N2V folder"
    )
    add = parser.add_argument_group("data").add_argument
    add("--images", required=True, type=Path, nargs="+", action="extend", metavar="PATH",
        help="image files or folders")  # fmt: skip
    add("--axes", help="the images' axes, such as ZYX, where they do not say")
    add("--channel", dest="channels", type=int, action="append", metavar="N",
        help="use this channel, counted from 0 (default: as in training)")  # fmt: skip
    add("--voxel-size", dest="voxel_size_um", type=per_axis, metavar="Z,Y,X", help="in µm")
    add("--files-are-planes", action="store_true", default=None, help="a folder is one stack")

    add = parser.add_argument_group("results").add_argument
    add("--out", type=Path, required=True, metavar="DIR", help="gets <stem>.tif for each image")
    add("--overwrite", action="store_true", help="replace the results of another model")
    add("--rescale", action="store_true", help="StarDist: work at the model's voxel size")
    add("--threshold", type=float, metavar="P", help="StarDist: lower finds more objects")

    add = parser.add_argument_group("machine").add_argument
    add("--device", metavar="auto|cpu|gpu", help="gpu:N picks one of several")
    add("--layout", choices=["auto", "native", "folded"])
    add("--memory-limit", dest="memory_limit_gb", type=float, metavar="GB")
    add("--freeze-timeout", dest="freeze_timeout_s", type=float, metavar="S", help="default: 30")
    add("--no-cpu-fallback", dest="allow_cpu_fallback", action="store_false", default=None,
        help="fail rather than move from the GPU to the CPU")  # fmt: skip
    add("--threads", type=int, metavar="N")
    add("--scheduler", metavar="ADDRESS", help="spread the files over this dask cluster")
    add_json_argument(parser)


def run(args: argparse.Namespace) -> int:
    from napari_metal_trainer.api.predict import predict
    from napari_metal_trainer.core.events import Ended
    from napari_metal_trainer.core.jobs.predict import ApplyOptions

    if args.scheduler is None:  # on a cluster only the workers need an engine
        offer_setup()
    given = {name: getattr(args, name) for name in ApplyOptions.model_fields}
    listener = listener_for(args)
    applied = predict(
        args.model,
        args.images,
        out=args.out,
        overwrite=args.overwrite,
        scheduler=args.scheduler,
        on_event=listener,
        **{name: value for name, value in given.items() if value is not None},
    )
    if listener:
        listener(Ended(status="failed" if applied.failed else "finished", message=str(applied)))
    else:
        print(f"{applied} Results: {args.out}")
    for path in applied.failed:
        print(f"Failed: {path}", file=sys.stderr)
    return FAILED if applied.failed else 0
