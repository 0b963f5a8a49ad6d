"""Show how a file or folder is read: its sizes, voxel size and scenes."""

import argparse
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from napari_metal_trainer.data.io.samples import Sample


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="an image file, or a folder of them")
    parser.add_argument("--axes", help="the order of the axes, such as ZCYX, if they are misread")
    parser.add_argument(
        "--files-are-planes", action="store_true", help="read a folder as the planes of one stack"
    )
    parser.add_argument("--dataset", metavar="NAME", help="of an HDF5 file that holds several")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> int:
    from napari_metal_trainer.core.settings import ReadOptions
    from napari_metal_trainer.data.io.folders import passed_over
    from napari_metal_trainer.data.io.samples import open_samples

    options = ReadOptions(
        axes=args.axes, dataset=args.dataset, files_are_planes=args.files_are_planes
    )
    scenes: dict[object, Sample] = {}
    for sample in open_samples(args.path, options):
        scenes.setdefault(sample.stack, sample)
    if args.json:
        described = [_described(sample) for sample in scenes.values()]
        print(json.dumps({**described[0], "scenes": described}))
    else:
        print("\n".join(map(_text, scenes.values())))
    for path, reason in passed_over(Path(args.path)).items():
        print(f"Passed over {path.name}: {reason}.", file=sys.stderr)
    return 0


def _described(sample: "Sample") -> dict[str, Any]:
    stack = sample.stack
    return {
        "name": stack.name,
        "sizes": {a: stack.channels if a == "C" else stack.size(a) for a in "TCZYX"},
        "voxel_size_um": {
            a.lower(): stack.step_um(a) if a in stack.spatial_axes else None for a in "ZYX"
        },
        "axes": stack.short_axes,
        "guessed_axes": stack.guessed,
        "dtype": sample.dtype.name,
        "channel_names": stack.channel_names,
    }


def _text(sample: "Sample") -> str:
    from napari_metal_trainer.data.io.summaries import guess_text, image_summary

    stack = sample.stack
    lines = [
        stack.name,
        image_summary([sample]) + ("" if stack.step_um("X") else ", voxel size unknown"),
        f"{stack.size('Y')} × {stack.size('X')} pixels, {sample.dtype}, axes {stack.short_axes}",
        ", ".join(f"channel {c}: {name}" for c, name in enumerate(stack.channel_names)),
        guess_text(stack),
    ]
    return "\n  ".join(filter(None, lines))
