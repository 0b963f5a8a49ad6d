"""For the simulator's Python: prints, for each network, the ops of a step that the CPU ran."""

import json
import sys
from functools import partial
from pathlib import Path

from tensorflow.python.eager import context

from napari_metal_trainer.engine.backends.tensorflow.backend import TensorFlow
from napari_metal_trainer.engine.backends.tensorflow.devices import find_gpus

BOOKKEEPING = {
    "_Arg",
    "_Retval",
    "_Send",
    "_Recv",
    "_HostSend",
    "_HostRecv",
    "Const",
    "NoOp",
    "Identity",
}


def ops_on_cpu(work):
    context.enable_run_metadata()
    context.export_run_metadata()
    result = work()
    functions = context.export_run_metadata().function_graphs
    context.disable_run_metadata()
    steps = [f for f in functions if sum(len(graph.node) for graph in f.partition_graphs) > 50]
    assert steps
    nodes = (node for f in steps for graph in f.partition_graphs for node in graph.node)
    return result, sorted({node.op for node in nodes if "CPU" in node.device} - BOOKKEEPING)


if __name__ == "__main__":
    sys.path.append(str(Path(__file__).parents[1]))
    from networks import NETWORKS, assert_same_step, one_step

    (gpu,), left = find_gpus(), {}
    assert gpu.kind == "metal"
    for name in NETWORKS:
        step, left[name] = ops_on_cpu(
            partial(one_step, TensorFlow(), name, "muon", device=gpu, layout="folded")
        )
        print(name, file=sys.stderr)
        assert_same_step(step, one_step(TensorFlow(), name, "muon"))
    print(json.dumps(left))
