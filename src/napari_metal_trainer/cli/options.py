"""The options that `plan` and `train` share, and what the training commands print."""

import argparse
import re
from pathlib import Path
from typing import TYPE_CHECKING

from napari_metal_trainer.cli import STOPPED

if TYPE_CHECKING:
    from napari_metal_trainer.api.run import Run
    from napari_metal_trainer.core.events import Event, Listener
    from napari_metal_trainer.core.settings import Settings


def per_axis(text: str) -> list[str]:
    """24,32,32 or 24x32x32. The settings check the numbers."""
    return re.split(r"\s*[,x×]\s*", text.strip("()[] "))


def add_settings_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("method", choices=["stardist", "n2v"])
    files = {"type": Path, "nargs": "+", "action": "extend", "metavar": "PATH"}
    add = parser.add_argument_group("data").add_argument
    add("--images", required=True, help="image files or folders", **files)  # type: ignore[arg-type]
    add("--labels", help="label files or folders, for stardist", **files)  # type: ignore[arg-type]
    add("--axes", help="the images' axes, such as ZYX, where they do not say")
    add("--channel", dest="channels", type=int, action="append", metavar="N",
        help="use this channel, counted from 0; repeat it for several")  # fmt: skip
    add("--files-are-planes", action="store_true", default=None, help="a folder is one stack")

    group = parser.add_argument_group("training")
    length = group.add_mutually_exclusive_group().add_argument
    length("--minutes", type=float, metavar="M", help="the time budget (default: 10)")
    length("--steps", type=int, metavar="N", help="a fixed number of steps, which is repeatable")
    add = group.add_argument
    add("--no-early-stop", dest="stop_early", action="store_false", default=None,
        help="use all the minutes, even if the held-out loss has stopped falling")  # fmt: skip
    add("--from", dest="start_from", type=Path, metavar="RUN_OR_MODEL", help="fine-tune this")
    add("--seed", type=int, metavar="N")
    add("--settings", type=Path, metavar="FILE.toml", help="any setting; flags win over it")

    add = parser.add_argument_group("machine").add_argument
    add("--device", metavar="auto|cpu|gpu", help="gpu:N picks one of several")
    add("--layout", choices=["auto", "native", "folded"])
    add("--memory-limit", dest="memory_limit_gb", type=float, metavar="GB")
    add("--freeze-timeout", dest="freeze_timeout_s", type=float, metavar="S", help="default: 30")
    add("--no-cpu-fallback", dest="allow_cpu_fallback", action="store_false", default=None,
        help="fail rather than move from the GPU to the CPU")  # fmt: skip

    add = parser.add_argument_group("overrides of the plan").add_argument
    add("--patch", type=per_axis, metavar="Z,Y,X")
    add("--batch", type=int, metavar="N")
    add("--grid", type=per_axis, metavar="Z,Y,X")
    add("--filters", type=int, metavar="N")
    add("--backbone", choices=["unet", "resnet"])


def settings_from(args: argparse.Namespace) -> "Settings":
    from napari_metal_trainer.core.settings import N2VSettings, StarDistSettings
    from napari_metal_trainer.data.settings_file import make_settings, read_settings

    names = {*StarDistSettings.model_fields, *N2VSettings.model_fields} - {"method"}
    values = {name: getattr(args, name) for name in names if getattr(args, name, None) is not None}
    if args.settings is not None:
        replaced = {"minutes", "steps"} if values.keys() & {"minutes", "steps"} else set()
        saved = read_settings(args.settings, args.method)
        values = saved.model_dump(exclude_unset=True, exclude={"method", *replaced}) | values
    return make_settings(args.method, values)


def add_json_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one event per line")


def listener_for(args: argparse.Namespace) -> "Listener | None":
    """None asks for the progress bar."""

    def print_json(event: "Event") -> None:
        print(event.model_dump_json(), flush=True)

    return print_json if args.json else None


def conclude(run: "Run", args: argparse.Namespace) -> int:
    if run.has_model and not args.json:
        print(f"Model: {run.model_path}")
    return STOPPED if run.status == "stopped" else 0
