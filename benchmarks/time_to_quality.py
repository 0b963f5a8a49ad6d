"""The product's defaults against the curves that stock.py keeps, with a plot of quality over time.

The target: in 3 minutes, what the stock libraries reach in 60, within 0.04 F1 or 0.2 dB. The stock
step is timed beside the product's runs, so keep the machine idle.
"""

import argparse
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from comparison import Comparison, processor
from matplotlib.figure import Figure
from quality import measure

F1, PSNR = ("F1 at IoU 0.5", 0.04), ("PSNR (dB)", 0.2)
CASES = {"embryos": F1, "organoids": F1, "mice": PSNR, "noise-3d": PSNR}
STOCK_MINUTES = 60
PACE_TOLERANCE = 0.05


def measure_side_by_side(case: str, seeds: list[int], minutes: float) -> None:
    command = [sys.executable, Path(__file__).with_name("stock.py"), case, "--time-a-step"]
    pace = float(subprocess.run(command, capture_output=True, check=True).stdout.split()[-1])
    print(f"{case}: a stock step takes {pace:.3f} s", flush=True)
    with TemporaryDirectory() as folder:
        runs = [measure(case, seed, minutes, Path(folder)) for seed in seeds]
    Comparison.kept(case).replace(
        processor=processor(), stock_step_seconds=pace, product_minutes_and_scores=runs
    ).keep()


def verdict(kept: Comparison) -> tuple[bool, str]:
    minutes, scores = np.transpose(kept.product_minutes_and_scores)
    text = (
        f"{kept.case}: {scores.mean():.3f} ({scores.min():.3f} to {scores.max():.3f}) in "
        f"{minutes.mean():.1f} min; stock"
    )
    if not (curve := kept.stock_score_after_minutes):
        return False, f"{text} NOT MEASURED: run stock.py {kept.case}"
    stock_minutes, stock_score = max(curve.items())
    text += f" {stock_score:.3f} in {stock_minutes:.0f} min"
    if stock_minutes < (1 - PACE_TOLERANCE) * STOCK_MINUTES:
        return False, f"{text}, TOO SHORT at this pace: run stock.py {kept.case}"
    met = bool(scores.mean() >= stock_score - CASES[kept.case][1])
    return met, f"{text}: {'met' if met else 'MISSED'}"


def plot(comparisons: list[Comparison], path: Path) -> None:
    figure = Figure((0.7 + 3 * len(comparisons), 3), layout="constrained")
    panels = figure.subplots(1, len(comparisons), squeeze=False)[0]
    for kept, axes in zip(comparisons, panels, strict=True):
        curve = kept.stock_score_after_minutes
        axes.plot(list(curve), list(curve.values()), "s-", color="grey", label="stock")
        axes.plot(*np.transpose(kept.product_minutes_and_scores), "o", label="napari-metal-trainer")
        axes.set(title=kept.case, xlabel="minutes", ylabel=CASES[kept.case][0], xlim=(0, None))
    panels[0].legend(loc="lower right")
    figure.savefig(path, dpi=110)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--minutes", type=float, default=3)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--kept", action="store_true", help="only report what was last measured")
    parser.add_argument("--plot", type=Path, help="a PNG file to draw")
    args = parser.parse_args()
    for case in args.cases:
        if not (args.kept and Comparison.kept(case).product_minutes_and_scores):
            measure_side_by_side(case, args.seeds, args.minutes)
    comparisons = [Comparison.kept(case) for case in args.cases]
    met, texts = zip(*map(verdict, comparisons), strict=True)
    print(*texts, sep="\n")
    if args.plot:
        plot(comparisons, args.plot)
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
