"""The PyTorch engine on an otherwise idle NVIDIA GPU, through the command line and the supervisor.

    python benchmarks/gpu.py [lean quick long denoise apply memory killed full] [--seed N]

Every case starts with nothing remembered, so its time includes the probe and the GPU's trial.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import real_data
import tifffile
from apply_speed import CASES as IMAGES
from apply_speed import write_image
from watched_command import Command, Event

import napari_metal_trainer as nmt
from napari_metal_trainer.planning.memory import DEVICE_PARTS
from napari_metal_trainer.supervisor.home import HOME_VARIABLE

ON_GPU = "--backend", "pytorch", "--device", "gpu"
MEMORY_SEED = 1
HOLD_ALL_BUT = """
import sys, torch
held = torch.empty(torch.cuda.mem_get_info()[0] - int(sys.argv[1]), dtype=torch.uint8, device=0)
print(flush=True)
sys.stdin.read()
"""


def data(name: str) -> tuple[object, ...]:
    if name == "mice":
        return "n2v", "--images", real_data.confocal(name)[0]
    images, masks = real_data.folders(name.removesuffix("-n2v"), "train")
    if name.endswith("-n2v"):
        return "n2v", "--images", images
    return "stardist", "--images", images, "--labels", masks


def train(folder: Path, name: str, *flags: object, **how: object) -> tuple[Command, nmt.Run]:
    command = Command("train", *data(name), *ON_GPU, "--out", folder / "run", *flags, **how)
    return command, nmt.Run(folder / "run")


def speed(command: Command, run: nmt.Run) -> str:
    plan, rate = run.record.plan, command.steps_a_second
    assert [attempt.device for attempt in run.record.attempts] == ["gpu"], run.record.attempts
    return (
        f"{run.record.step} steps of {plan.batch}x{plan.patch}, {plan.network.filters} filters, "
        f"done after {command.seconds:.1f} s; {rate:.0f} steps a second, "
        f"{rate * plan.step_flops / 1e12:.1f} TFLOP/s, {command.busy:.0%} busy; "
        f"weights of step {run.record.scores.best_step} ({command.timeline})"
    )


def embryos(folder: Path, *flags: object) -> str:
    command, run = train(folder, "embryos", *flags)
    images, _ = real_data.folders("embryos", "test")
    Command("predict", run.path, "--images", images, "--out", folder / "found", *ON_GPU)
    found = [tifffile.imread(file) for file in sorted((folder / "found").glob("*.tif"))]
    f1 = real_data.f1_scores([truth for _, truth in real_data.pairs("embryos", "test")], found)
    return f"{real_data.f1_text(f1)}; {speed(command, run)}"


def denoise(folder: Path) -> str:
    command, run = train(folder, "mice", "--steps", 1200)
    noisy, truth = real_data.confocal("mice")
    Command("predict", run.path, "--images", noisy, "--out", folder / "clean", *ON_GPU)
    psnr = real_data.psnr(truth, tifffile.imread(folder / "clean" / noisy.name), 255)
    return f"{psnr:.2f} dB; {speed(command, run)}"


def apply(folder: Path) -> str:
    size = ",".join(map(str, write_image(folder / "a.tif", *IMAGES["stack"])))
    flags = "--images", folder / "a.tif", "--out", folder / "found", "--nucleus-size", size
    command = Command("predict", "starter", *flags, *ON_GPU)
    began = next(event["at"] for event in command.of("phase") if event["phase"] == "prediction")
    (ended,) = command.of("ended")
    return f"{ended['at'] - began:.2f} s after start-up. {ended['message']} ({command.timeline})"


def random_plan(rng: random.Random) -> tuple[str, list[object]]:
    name = rng.choice(["embryos", "embryos", "nuclei2d", "embryos-n2v", "mice"])
    stacks = name.startswith("embryos")
    side = rng.choice([48, 64, 80] if stacks else [128, 192, 256])
    patch = [rng.choice([16, 32, 48]), side, side] if stacks else [side, side]
    batch, filters = rng.choice([4, 8, 16]), rng.choice([16, 32] if stacks else [16, 32, 64])
    return name, ["--patch", ",".join(map(str, patch)), "--batch", batch, "--filters", filters]


def memory(folder: Path) -> str:
    errors = []
    for number in range(8):
        name, flags = random_plan(random.Random(100 * MEMORY_SEED + number))
        command, run = train(folder / str(number), name, "--steps", 25, *flags)
        assert len(run.record.attempts) == 1
        parts, peak = run.record.plan.memory.parts, command.gpu_bytes
        estimate = sum(parts[part] for part in DEVICE_PARTS)
        errors.append(estimate / peak - 1)
        host = max(usage["memory_bytes"] for usage in command.of("usage"))
        print(
            f"  {name} {flags}: {estimate / 1e9:.2f} GB, peak {peak / 1e9:.2f}; on the host "
            f"{(sum(parts.values()) - estimate) / 1e9:.2f}, seen {host / 1e9:.2f}",
            flush=True,
        )
    return f"from {min(errors):+.0%} to {max(errors):+.0%}"


def ending(command: Command, run: nmt.Run) -> str:
    assert run.status == "finished" and run.has_model and command.of("fallback")
    said = " ".join(event["message"] for event in command.of("fallback") + command.of("ended"))
    return f"{said} {[(a.device, a.failure and a.failure.evidence) for a in run.record.attempts]}"


def killed(folder: Path) -> str:
    victims: list[psutil.Process] = []

    def kill_once(event: Event, pid: int) -> None:
        if event["event"] == "checkpoint" and not victims:
            victims.extend(p for p in psutil.Process(pid).children() if "-u" in p.cmdline())
            victims[0].kill()

    return ending(*train(folder, "embryos", "--steps", 1500, hear=kill_once))


def full(folder: Path) -> str:
    """Another program takes the card's memory between planning and training."""
    size = "--patch", "256,256", "--batch", 24
    _, run = train(folder, "mice", "--steps", 20, *size, "--prepare-only")
    line = [sys.executable, "-c", HOLD_ALL_BUT, str(2 * 10**9)]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        return ending(Command("resume", run.path), run)


BUDGETS = {"lean": ("--steps", 3000), "quick": ("--minutes", 0.4), "long": ("--minutes", 3)}
CHECKS = {case.__name__: case for case in (denoise, apply, memory, killed, full)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=[*BUDGETS, *CHECKS])
    parser.add_argument("--seed", type=int, default=0, help="for the models of embryos")
    parser.add_argument("--keep", type=Path, help="a folder for the runs")
    args = parser.parse_args()
    for name in args.cases:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ[HOME_VARIABLE] = scratch
            (folder := (args.keep or Path(scratch)) / name).mkdir(parents=True)
            if name in BUDGETS:
                print(f"{name}: {embryos(folder, *BUDGETS[name], '--seed', args.seed)}", flush=True)
            else:
                print(f"{name}: {CHECKS[name](folder)}", flush=True)


if __name__ == "__main__":
    main()
