"""Stands in for the engine's Python, with a "GPU" that fails while it applies a model.

It dies on the second image until the tiles are smaller, and then computes wrong numbers.
"""

import json
import os
import runpy
import sys
from pathlib import Path

*_, boot, folder = sys.argv
runpy.run_path(boot)["load_package"]()
fake_metal = runpy.run_path(str(Path(__file__).parents[1] / "fake_metal.py"))

from napari_metal_trainer.engine import main  # noqa: E402


def run(folder, channel, original=main._run):
    from napari_metal_trainer.engine.applying.denoising import Denoiser
    from napari_metal_trainer.engine.backends.tensorflow.layouts.folded import Folded

    job = json.loads((folder / "job.json").read_text())
    fake_metal["install"]("", job["attempt"])

    def apply(self, image, task, files, report, original=Denoiser.apply):
        if files.number:
            print(fake_metal["TEXTURE"])
            os.abort()
        original(self, image, task, files, report)

    if job["attempt"]["device"]["kind"] != "cpu":
        Denoiser.apply = apply
        if job["tile_share"] < 1:
            Folded.pool = lambda *args, original=Folded.pool: 0 * original(*args)
    return original(folder, channel)


main._run = run
main.main(Path(folder))
