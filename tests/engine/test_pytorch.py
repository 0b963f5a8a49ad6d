"""PyTorch against TensorFlow on the CPU, and its ops against its own list of kernels for MPS."""

import pickle
import subprocess
from pathlib import Path

import pytest
import yaml
from networks import NETWORKS, assert_same_step, one_step

from napari_metal_trainer.engine.backends.tensorflow.backend import TensorFlow

ANY_DEVICE = ("CompositeExplicitAutograd", "CompositeImplicitAutograd")


@pytest.fixture(scope="module")
def recorded(pytorch_python, tmp_path_factory):
    file = tmp_path_factory.mktemp("pytorch") / "steps"
    script = Path(__file__).parents[1] / "pytorch" / "one_step.py"
    subprocess.run([pytorch_python, "-I", script, file], check=True)
    return pickle.loads(file.read_bytes())


@pytest.mark.parametrize("optimiser", ["adam", "muon"])
@pytest.mark.parametrize("name", NETWORKS)
def test_outputs_gradients_and_an_update_equal_tensorflows(name, optimiser, recorded):
    assert_same_step(recorded[0][name, optimiser], one_step(TensorFlow(), name, optimiser))


def test_every_op_has_a_kernel_for_mps(recorded):
    _, ops, listing = recorded
    known = {
        entry["func"].partition("(")[0]: entry for entry in yaml.load(listing, yaml.CSafeLoader)
    }

    def runs_on_mps(name):
        entry = known[name]
        if "structured_delegate" in entry:
            return runs_on_mps(entry["structured_delegate"])
        keys = [key for keys in entry.get("dispatch", ANY_DEVICE) for key in keys.split(", ")]
        return any(key == "MPS" or key.startswith(ANY_DEVICE) for key in keys)

    assert {"convolution_backward", "max_pool3d_with_indices_backward", "bmm"} <= ops
    assert not runs_on_mps("mkldnn_max_pool3d")
    assert [name for name in ops if not runs_on_mps(name)] == []


def test_batches_with_any_number_of_rows_unpack_like_the_first(pytorch_python):
    script = Path(__file__).parents[1] / "pytorch" / "parcels.py"
    assert "as they went in" in subprocess.check_output([pytorch_python, script], text=True)
