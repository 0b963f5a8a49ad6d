"""Trains with the defaults for a set time, and scores the model on data that it never saw.

N2V never sees a truth, so it is scored on the images that it trained on.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import real_data
import tifffile

import napari_metal_trainer as nmt
from napari_metal_trainer.core.events import ignore

Scored = tuple[nmt.Run, str]


def nuclei(name: str, out: Path, half_boxed: bool = False, **changes: Any) -> Scored:
    images, labels = real_data.folders(name, "train")
    if half_boxed:
        images, labels = map(list, zip(*real_data.pairs(name, "train"), strict=True))
        changes |= {"regions": [erase_half(i, masks) for i, masks in enumerate(labels)]}
    run = nmt.train(nmt.StarDistSettings(**changes), images, labels, out=out, on_event=ignore)
    test_images, test_masks = real_data.folders(name, "test")
    results = sorted(nmt.predict(run, test_images, out=out / "test", on_event=ignore).written)
    truths = [tifffile.imread(test_masks / result.name).astype(np.int32) for result in results]
    assert len(results) == len(real_data.pairs(name, "test"))
    f1 = real_data.f1_scores(truths, [tifffile.imread(result) for result in results])
    return run, f"F1 {f1[0.5]:.3f} at IoU 0.5, {f1[0.7]:.3f} at 0.7"


def erase_half(index: int, labels: np.ndarray) -> nmt.Region:
    """Erases the right half's labels, and boxes the left half."""
    *others, width = labels.shape
    labels[..., width // 2 :] = 0
    return nmt.Region(image=index, start=(0, 0, 0), stop=(*others, width // 2))


def confocal(name: str, out: Path, **changes: Any) -> Scored:
    noisy, truth = real_data.confocal(name)
    run = nmt.train(nmt.N2VSettings(**changes), noisy, out=out, on_event=ignore)
    return run, f"{real_data.psnr(truth, run.predict(noisy, on_event=ignore), 255):.2f} dB"


def noise_3d(out: Path, **changes: Any) -> Scored:
    noisy, truths = real_data.simulated_noise()
    run = nmt.train(nmt.N2VSettings(axes="ZYX", **changes), noisy, out=out, on_event=ignore)
    denoised = run.predict(np.stack(noisy), axes="TZYX", on_event=ignore)
    return run, f"{real_data.psnr(truths, denoised, 1):.2f} dB"


CASES: dict[str, tuple[Callable[..., Scored], dict[str, Any]]] = {
    "embryos": (partial(nuclei, "embryos"), {"minutes": 5}),
    "embryos-half-boxed": (partial(nuclei, "embryos", half_boxed=True), {"minutes": 5}),
    "organoids": (partial(nuclei, "organoids"), {"minutes": 5}),
    "nuclei2d": (partial(nuclei, "nuclei2d"), {"minutes": 5}),
    "mice": (partial(confocal, "mice"), {"minutes": 2}),
    "noise-3d": (noise_3d, {"minutes": 3}),
    "embryos-native": (partial(nuclei, "embryos"), {"steps": 600, "layout": "native"}),
    "embryos-folded": (partial(nuclei, "embryos"), {"steps": 600, "layout": "folded"}),
}


def efficiency(run: nmt.Run) -> str:
    """The use of the cores while training, and the steps' share of the whole wall time."""
    record, events = run.record, run.events()
    steps = [event for event in events if event.event == "step"]
    counts = np.diff([0, *(step.step for step in steps)])
    in_steps = float(np.dot(counts[1:], [step.seconds for step in steps[1:]]))
    training = events[events.index(steps[0]) : events.index(steps[-1])]
    busy = fmean(e.busy_cores / e.cores for e in training if e.event == "usage")
    return f"{busy:.0%} of the cores busy, {in_steps / record.seconds:.0%} of the time in steps"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--minutes", type=float, help="in place of each case's own length")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--keep", type=Path, help="a folder for the runs")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name, seed in ((name, seed) for name in args.cases for seed in args.seeds):
            case, changes = CASES[name]
            if args.minutes:
                changes = changes | {"minutes": args.minutes, "steps": None}
            out = Path(args.keep or scratch) / f"{name}-{seed}-{time.time():.0f}"
            run, score = case(out=out, seed=seed, **changes)
            record = run.record
            print(
                f"{name}, seed {seed}: {score}; {record.step} steps in {record.seconds:.0f} s, "
                f"held-out loss {record.scores.held_out_loss:.4f}; {efficiency(run)}",
                flush=True,
            )


if __name__ == "__main__":
    main()
