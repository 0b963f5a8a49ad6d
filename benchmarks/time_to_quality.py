"""The product's defaults against the curves that stock.py kept, with a plot of quality over time.

The target: in 3 minutes, what the stock libraries reach in 60, within 0.04 F1 or 0.2 dB.
"""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from matplotlib.figure import Figure
from quality import measure
from stock_curve import StockCurve, processor

F1, PSNR = ("F1 at IoU 0.5", 0.04), ("PSNR (dB)", 0.2)
CASES = {"embryos": F1, "organoids": F1, "mice": PSNR, "noise-3d": PSNR}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--minutes", type=float, default=3)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--plot", type=Path, default=Path("time_to_quality.png"))
    args = parser.parse_args()
    if missing := [case for case in args.cases if not StockCurve.file(case).exists()]:
        sys.exit(f"There is no stock curve for {', '.join(missing)}. Run stock.py first.")
    figure, met = Figure((3.5 * len(args.cases), 3), layout="constrained"), True
    for case, axes in zip(
        args.cases, figure.subplots(1, len(args.cases), squeeze=False)[0], strict=True
    ):
        curve, (unit, tolerance) = StockCurve.load(StockCurve.file(case)), CASES[case]
        if curve.processor != processor():
            print(f"{case}: the stock curve is from another machine ({curve.processor}).")
        with TemporaryDirectory() as folder:
            runs = [measure(case, seed, args.minutes, Path(folder)) for seed in args.seeds]
        minutes, scores = np.transpose(runs)
        stock_minutes, stock_score = max(curve.score_after_minutes.items())
        good = scores.mean() >= stock_score - tolerance
        met &= good
        print(
            f"{case}: {scores.mean():.3f} ({scores.min():.3f} to {scores.max():.3f}) in "
            f"{minutes.mean():.1f} min; stock {stock_score:.3f} in {stock_minutes:.0f} min: "
            f"{'met' if good else 'MISSED'}"
        )
        axes.plot(*zip(*curve.score_after_minutes.items(), strict=True), "o-", label="stock")
        axes.plot(minutes, scores, "o", label="napari-metal-trainer")
        axes.set(title=case, xlabel="minutes", ylabel=unit, xscale="log")
    figure.axes[0].legend()
    figure.savefig(args.plot, dpi=120)
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
