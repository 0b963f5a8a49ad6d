"""CAREamics' N2V with its defaults on the mice, for a set time. It needs its own environment.

    python benchmarks/careamics_n2v.py [SECONDS]

CAREamics has no default patch or batch; these are usual ones. The clock starts with its training,
so its start-up is not counted against it. The one image is given many times, or an epoch would be
four steps, and most of the time would go into what happens between epochs.
"""

import sys
import tempfile
from pathlib import Path

import careamics
import numpy as np
import tifffile
from careamics.config.factories import create_advanced_n2v_config

DATA = Path(__file__).parents[2] / "shared" / "data" / "confocal"
COPIES = 50


def main(seconds: int) -> None:
    noisy, truth = (tifffile.imread(DATA / part / "mice.tif") for part in ("noisy", "truth"))
    limits = {"max_time": {"seconds": seconds}}
    configuration = create_advanced_n2v_config(
        "mice", "array", "SYX", (64, 64), 16, num_epochs=10**6, trainer_params=limits, seed=1
    )
    with tempfile.TemporaryDirectory() as folder:
        model = careamics.CAREamist(configuration, work_dir=folder)
        model.train(train_data=np.stack([noisy] * COPIES).astype(np.float32))
        steps = model.trainer.global_step
        (denoised, *_), _ = model.predict(noisy[None].astype(np.float32))
    psnr = 10 * np.log10(255**2 / np.mean((np.squeeze(denoised).astype(float) - truth) ** 2))
    print(f"CAREamics {careamics.__version__}: {psnr:.2f} dB after {steps} steps in {seconds} s")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 180)
