"""For the PyTorch engine's Python: saves a step of every network, and the ops that it took."""

import pickle
import runpy
import sys
from contextlib import nullcontext
from pathlib import Path

import torch
import torchgen
from torch.utils._python_dispatch import TorchDispatchMode

ROOT = Path(__file__).parents[2]
runpy.run_path(ROOT / "src/napari_metal_trainer/engine/boot.py")["load_package"]()
sys.path.append(str(ROOT / "tests"))


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.ops = set()

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        self.ops.add(op.name().removeprefix("aten::"))
        return op(*args, **(kwargs or {}))


if __name__ == "__main__":
    from networks import NETWORKS, one_step

    from napari_metal_trainer.engine.backends.pytorch.backend import PyTorch, find_gpus

    where = {"device": find_gpus()[0]} if "--gpu" in sys.argv else {}
    torch.backends.cudnn.allow_tf32 = False
    with nullcontext(Recorder()) if where else Recorder() as recorder:
        steps = {
            (n, o): one_step(PyTorch(), n, o, **where) for n in NETWORKS for o in ("adam", "muon")
        }
    kernels = Path(torchgen.__file__).with_name("packaged") / "ATen/native/native_functions.yaml"
    Path(sys.argv[1]).write_bytes(pickle.dumps((steps, recorder.ops, kernels.read_text())))
