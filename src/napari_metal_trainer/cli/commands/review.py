"""Show how good a run's model is on its held-out data."""

import argparse
import json
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", type=Path, metavar="RUN")
    add("--threshold", type=float, metavar="P",
        help="stardist: save this probability threshold; a lower one finds more")  # fmt: skip
    add("--truth", type=Path, metavar="FILE",
        help="n2v: the same images without noise, for PSNR and SSIM")  # fmt: skip
    add("--json", action="store_true", help="print one JSON object, which lists every mistake")


def run(args: argparse.Namespace) -> int:
    from napari_metal_trainer.api.run import Run

    reviewed = Run(args.run)
    review = reviewed.review(threshold=args.threshold, truth=args.truth)
    print(json.dumps(review.to_dict()) if args.json else "\n".join(review.lines()))
    if not args.json and (report := reviewed.path / "report.html").is_file():
        print(f"Report: {report}")
    return 0
