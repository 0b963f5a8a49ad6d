"""Check the data, and show what `train` would do and the memory that it needs."""

import argparse
from collections.abc import Iterator
from typing import TYPE_CHECKING

from napari_metal_trainer.cli import options
from napari_metal_trainer.core.words import duration_text, shape_text, size_text

if TYPE_CHECKING:
    from napari_metal_trainer.core.plan import Plan


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_settings_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print the plan as JSON")


def run(args: argparse.Namespace) -> int:
    from napari_metal_trainer.api.preflight import plan

    planned = plan(options.settings_from(args), args.images, args.labels)
    print(planned.model_dump_json() if args.json else "\n".join(_describe(planned)))
    return 0


def _describe(plan: "Plan") -> Iterator[str]:
    seconds = 60 * plan.minutes if plan.minutes else (plan.steps or 0) * plan.step_seconds
    steps = plan.steps or round(plan.expected_steps, -1)
    yield f"{plan.device.name}: roughly {steps:,.0f} steps in {duration_text(seconds)}.\n"
    for choice in plan.choices:
        value = shape_text(choice.value) if isinstance(choice.value, list) else str(choice.value)
        yield f"  {choice.name:<20}{value:<14}{choice.reason}"
    memory = plan.memory
    available = f"{size_text(memory.available)} ({memory.limited_by})"
    yield f"\nMemory: {size_text(memory.peak)} of {available}"
    for name, size in memory.parts.items():
        yield f"  {name:<34}{size_text(size):>8}"
    for finding in plan.findings:
        yield f"\n{finding.level.capitalize()}: {finding.message}"
