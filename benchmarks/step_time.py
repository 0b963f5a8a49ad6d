"""Times the product's training step on the CPU, for each layout and back end.

TensorFlow runs with oneDNN on and off (off, as in Mac builds). PyTorch needs
NAPARI_METAL_TRAINER_PYTORCH_PYTHON, or `setup --backend pytorch`.
"""

import os
import tempfile
from statistics import median

import napari_metal_trainer as nmt
from napari_metal_trainer.api.machine import engine_ready
from napari_metal_trainer.core.events import ignore
from napari_metal_trainer.data.simulation.samples import simulated_nuclei

ROWS = {
    "StarDist 3D, 4×24×32×32": nmt.StarDistSettings(
        steps=16, filters=16, grid=(2, 2, 2), patch=(24, 32, 32), batch=4, depth=2
    ),
    "N2V 3D, 2×16×32×32": nmt.N2VSettings(steps=16, filters=16, patch=(16, 32, 32), batch=2),
}
WAYS = {
    "native": {"backend": "tensorflow", "layout": "native"},
    "folded": {"backend": "tensorflow", "layout": "folded"},
    "folded, no oneDNN": {"backend": "tensorflow", "layout": "folded"},
    "PyTorch": {"backend": "pytorch"},
}


def step_time(settings: nmt.StarDistSettings | nmt.N2VSettings, way: str) -> str:
    if not engine_ready(WAYS[way]["backend"]):
        return "not installed"
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = str(int("no oneDNN" not in way))
    with tempfile.TemporaryDirectory() as out:
        settings = settings.replace(device="cpu", **WAYS[way])
        run = nmt.train(settings, *simulated_nuclei(), out=out, on_event=ignore)
        return f"{median(e.seconds for e in run.events() if e.event == 'step'):.3f} s"


if __name__ == "__main__":
    print("| step |", " | ".join(WAYS), "|")
    for name, row in ROWS.items():
        print(f"| {name} |", " | ".join(step_time(row, way) for way in WAYS), "|", flush=True)
