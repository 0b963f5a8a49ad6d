"""Times the product's training step on the CPU, for each layout and back end.

TensorFlow runs with oneDNN on and off (off, as in Mac builds). PyTorch needs
NAPARI_METAL_TRAINER_PYTORCH_PYTHON, or `setup --backend pytorch`. The last line holds the trial's
step time against the training's, on the simulated GPU with a delay for each launch.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import napari_metal_trainer as nmt
from napari_metal_trainer.api.machine import engine_ready
from napari_metal_trainer.core.events import ignore
from napari_metal_trainer.data.simulation.samples import simulated_nuclei
from napari_metal_trainer.supervisor.home import HOME_VARIABLE
from napari_metal_trainer.supervisor.install.environment import PYTHON_VARIABLE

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


def trial_and_training() -> str:
    build = Path(__file__).parents[1] / "tests" / "metal_sim" / "build.py"
    python = subprocess.check_output([sys.executable, build], text=True).strip()
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(
            {PYTHON_VARIABLE: python, HOME_VARIABLE: home, "METAL_SIM_DELAY_US": "10000"}
        )
        settings = nmt.StarDistSettings(
            steps=5, filters=4, batch=2, device="gpu", backend="tensorflow"
        )
        run = nmt.train(settings, *simulated_nuclei(), on_event=ignore)
        step = median(event.seconds for event in run.events() if event.event == "step")
        trial = run.record.plan.step_seconds
        return f"With 10 ms a launch: trial {trial:.2f} s, training {step:.2f} s"


if __name__ == "__main__":
    print("| step |", " | ".join(WAYS), "|")
    for name, row in ROWS.items():
        print(f"| {name} |", " | ".join(step_time(row, way) for way in WAYS), "|", flush=True)
    print(trial_and_training())
