"""Check the installation and every device; the output is ready for a bug report."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the report as JSON")


def run(args: argparse.Namespace) -> int:
    from napari_metal_trainer.api.doctor.examination import doctor
    from napari_metal_trainer.cli.percent import percent_bar

    with percent_bar() as on_event:
        report = doctor(on_event=on_event)
    print(report.model_dump_json() if args.json else report.text)
    return 1 if report.problems else 0
