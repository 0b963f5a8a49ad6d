"""Throws signals at real runs at seeded random moments, and checks that none is lost (POSIX).

`--hogs` instead trains undisturbed beside two CPU hogs, where any fallback is a false alarm.
"""

import argparse
import json
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

import napari_metal_trainer as nmt
from napari_metal_trainer.core.events import ignore
from napari_metal_trainer.data.simulation.samples import simulated_nuclei

FAULTS = {"SIGKILL": 4, "SIGABRT": 3, "SIGSEGV": 2, "SIGSTOP": 2, "host killed": 2}
LONGEST_CALM = 16.0
ENDLESS_MINUTES = 60


@dataclass
class Figures:
    faults: Counter[str] = field(default_factory=Counter)
    torn_checkpoints: int = 0
    redone: list[float] = field(default_factory=list)
    freezes: list[float] = field(default_factory=list)
    processes: set[psutil.Process] = field(default_factory=set)


class Host:
    """`resume --json` in a process of its own, and the times of its events."""

    def __init__(self, run: nmt.Run) -> None:
        command = [sys.executable, "-m", "napari_metal_trainer", "resume", run.path, "--json"]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE)
        self.events: list[tuple[float, dict]] = []
        self.reader = threading.Thread(target=self._read)
        self.reader.start()

    def _read(self) -> None:
        for line in self.process.stdout:
            with suppress(ValueError):  # torn by the kill
                self.events.append((time.monotonic(), json.loads(line)))

    def count(self, name: str) -> int:
        return sum(event["event"] == name for _, event in self.events)

    def family(self) -> list[psutil.Process]:
        return psutil.Process(self.process.pid).children(recursive=True)

    def engine(self) -> psutil.Process:
        while self.process.poll() is None:
            for child in self.family() if self.count("started") > self.count("fallback") else ():
                with suppress(psutil.Error):
                    if any(part.endswith("boot.py") for part in child.cmdline()):
                        return child
            time.sleep(0.02)
        raise SystemExit("A run ended by itself: it is lost.")


def lost_seconds(events: list[tuple[float, dict]], kept_step: int) -> float:
    """How long the steps after the kept one took, among one attempt's events."""
    lost = [(t, e) for t, e in events if e["event"] == "step" and e["step"] > kept_step]
    return lost[-1][0] - lost[0][0] + lost[0][1]["seconds"] if lost else 0.0


def strike(host: Host, run: nmt.Run, rng: random.Random, figures: Figures) -> Host:
    (fault,) = rng.choices(list(FAULTS), list(FAULTS.values()))
    engine, fallbacks = host.engine(), host.count("fallback")
    first = max(i for i, (_, event) in enumerate(host.events) if event["event"] == "started")
    if rng.random() < 0.25:  # lie in wait for a checkpoint that is being written
        while not any((run.path / "checkpoint").glob(".*.partial")) and engine.is_running():
            time.sleep(0.0002)
    else:
        time.sleep(rng.uniform(0, LONGEST_CALM))
    engine.suspend()  # so that the fault finds the engine where this moment did
    figures.torn_checkpoints += any((run.path / "checkpoint").glob(".*.partial"))
    figures.processes.update(host.family())
    figures.faults[fault] += 1
    hit = time.monotonic()
    if fault == "host killed":
        host.process.kill()
        host.process.wait()
        host.reader.join()
        figures.redone.append(lost_seconds(host.events[first:], run.record.step))
        return Host(run)
    if fault != "SIGSTOP":
        engine.send_signal(getattr(signal, fault))
        with suppress(psutil.Error):
            engine.resume()
    while host.count("fallback") == fallbacks and host.process.poll() is None:
        time.sleep(0.02)
    if fault == "SIGSTOP":
        figures.freezes.append(time.monotonic() - hit)
    figures.redone.append(lost_seconds(host.events[first:], run.record.step))
    return host


def soak(folder: Path, runs: int, faults: int, seed: int, threads: int | None) -> bool:
    rng, figures, lost = random.Random(seed), Figures(), 0
    image, labels = simulated_nuclei()
    for number in range(runs):
        common = {"minutes": ENDLESS_MINUTES, "filters": 8, "seed": number, "threads": threads}
        settings = nmt.N2VSettings(**common) if number % 2 else nmt.StarDistSettings(**common)
        out = folder / str(number)
        run = nmt.train(settings, image, labels, out=out, on_event=ignore, prepare_only=True)
        host = Host(run)
        for _ in range(faults // runs + (number < faults % runs)):
            host = strike(host, run, rng, figures)
        steps = host.count("step")
        while host.count("step") < steps + 20 and host.process.poll() is None:
            time.sleep(0.1)
        figures.processes.update(host.family())
        host.process.send_signal(signal.SIGINT)
        host.process.wait()
        lost += not (run.status == "stopped" and run.has_model)
        print(
            f"run {number}, {len(run.record.attempts)} attempts: {run.record.message}", flush=True
        )
    _, alive = psutil.wait_procs(figures.processes, timeout=3)
    orphans = sum(process.status() != psutil.STATUS_ZOMBIE for process in alive)
    slowest = max(figures.freezes, default=0)
    print(f"{dict(figures.faults)}, {figures.torn_checkpoints} of them inside a checkpoint write")
    print(f"runs lost: {lost}; orphans: {orphans}")
    print(f"most training redone: {max(figures.redone):.1f} s")
    print(f"slowest to notice a freeze: {slowest:.0f} s")
    return not lost and not orphans and max(figures.redone) <= 30 and slowest <= 60


def beside_hogs(folder: Path, minutes: float) -> bool:
    hogs = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(2)]
    try:
        settings = nmt.StarDistSettings(minutes=minutes)
        run = nmt.train(settings, *simulated_nuclei(), out=folder / "run", on_event=ignore)
    finally:
        for hog in hogs:
            hog.kill()
            hog.wait()
    fallbacks = len(run.record.attempts) - 1
    print(f"{run.record.message} Fallbacks: {fallbacks}.")
    return run.status == "finished" and not fallbacks


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--faults", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--hogs", type=float, metavar="MINUTES")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if args.hogs:
            return int(not beside_hogs(Path(scratch), args.hogs))
        return int(not soak(Path(scratch), args.runs, args.faults, args.seed, args.threads))


if __name__ == "__main__":
    sys.exit(main())
