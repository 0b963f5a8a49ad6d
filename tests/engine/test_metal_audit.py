"""The traced training step may only use kernels that Apple's plugin has."""

import pytest
import tensorflow as tf

import napari_metal_trainer as nmt
from napari_metal_trainer.engine.backends.tensorflow.optimiser import Optimiser
from napari_metal_trainer.engine.backends.tensorflow.update_rules import Scalars
from napari_metal_trainer.engine.training.batches import training_batch

# From the class names in libmetal_plugin.dylib of tensorflow-metal 1.1.0 and 1.2.0.
FOUR_DIMENSIONAL = set(
    """Conv2D Conv2DBackpropInput Conv2DBackpropFilter DepthwiseConv2dNative
    DepthwiseConv2dNativeBackpropInput DepthwiseConv2dNativeBackpropFilter
    MaxPool MaxPoolGrad AvgPool AvgPoolGrad FusedBatchNormV3 FusedBatchNormGradV3""".split()  # noqa: SIM905
)
METAL_KERNELS = FOUR_DIMENSIONAL | set(
    """MatMul BatchMatMul BiasAdd BiasAddGrad Relu ReluGrad LeakyRelu Sigmoid SigmoidGrad Tanh
    Softmax ConcatV2 Split SplitV Slice StridedSlice StridedSliceGrad Pad MirrorPad Tile Transpose
    BroadcastTo Gather GatherNd DepthToSpace SpaceToDepth Cast Fill ZerosLike AddV2 AddN Sub Mul
    RealDiv DivNoNan Pow Maximum Minimum SquaredDifference Abs Neg Sign Exp Log Log1p Square Sqrt
    Rsqrt Reciprocal Greater GreaterEqual Less LessEqual Equal NotEqual Select SelectV2 Sum Mean
    Max Min Prod L2Loss ResourceApplyAdam ResourceApplyKerasMomentum""".split()  # noqa: SIM905
)
BOOKKEEPING = {
    "Reshape", "Identity", "IdentityN", "Shape", "ShapeN", "Const", "Placeholder",
    "ReadVariableOp", "AssignVariableOp",
}  # fmt: skip


def audit(function):
    """What in a traced function would not run on Metal."""
    assert not function.graph.as_graph_def().library.function  # or ops could hide in there
    problems = set()
    for op in function.graph.get_operations():
        tensors = [
            t for t in (*op.inputs, *op.outputs) if t.dtype.is_floating and t.shape.rank != 0
        ]
        if not tensors or op.type in BOOKKEEPING:
            continue
        if op.type not in METAL_KERNELS or any(t.dtype != tf.float32 for t in tensors):
            problems.add(op.type)
        elif op.type in FOUR_DIMENSIONAL and any((t.shape.rank or 0) > 4 for t in tensors):
            problems.add(f"{op.type} on 5 dimensions")
    return problems


def traced_step(optimiser, learner):
    """The last micro-batch of a step: forward, loss, backward, accumulation and the update."""
    batch = training_batch(learner.method, learner.plan, learner.plan.patch, 1)
    sums = [tf.zeros(()), *map(tf.zeros_like, learner.model.keras.trainable_weights)]
    return optimiser.update.get_concrete_function(batch, sums, Scalars.at(1, 1e-3))


SMALL = {"steps": 1, "filters": 4, "batch": 2, "batch_norm": True}
CASES = {
    "stardist3d": (nmt.StarDistSettings(**SMALL, grid=(2, 2, 2)), 3),
    "stardist3d_plain": (nmt.StarDistSettings(steps=1), 3),
    "resnet": (nmt.StarDistSettings(**SMALL, backbone="resnet", grid=(2, 4, 4)), 3),
    "stardist2d": (nmt.StarDistSettings(**SMALL), 2),
    "n2v3d": (nmt.N2VSettings(**SMALL), 3),
    "n2v2_3d": (nmt.N2VSettings(**SMALL, variant="n2v2"), 3),
    "n2v2_2d": (nmt.N2VSettings(**SMALL, variant="n2v2", struct_axis="x"), 2),
}


@pytest.fixture
def folded(make_learner, nuclei):
    def make(name):
        settings, ndim = CASES[name]
        image, labels = (array if ndim == 3 else array[16] for array in nuclei)
        labels = labels if settings.method == "stardist" else None
        return make_learner(settings, image, labels, layout="folded")

    return make


@pytest.mark.parametrize("name", CASES)
def test_the_folded_step_needs_only_metal_kernels(name, folded):
    learner = folded(name)
    step = traced_step(learner.optimiser, learner)
    assert audit(step) == set()
    used = {op.type for op in step.graph.get_operations()}
    assert {"Conv2D", "Conv2DBackpropFilter", "ResourceApplyAdam"} <= used
    assert ("BatchMatMul" in used) == (learner.plan.optimiser == "muon")


class Stock:
    def __init__(self, model):
        self.model = model

    def __call__(self, images, training):
        return tf.nest.flatten(self.model(images, training=training))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("stardist3d_plain", {"Conv3D", "MaxPool3D", "Conv3DBackpropFilterV2"}),
        ("resnet", {"Conv3D", "FusedBatchNormV3 on 5 dimensions"}),
        ("n2v3d", {"Conv3D", "MaxPool3DGrad", "FusedBatchNormV3 on 5 dimensions"}),
        ("stardist2d", {"ResizeNearestNeighbor"}),
    ],
)
def test_the_audit_rejects_the_stock_networks(name, expected, folded):
    learner = folded(name)
    stock = Optimiser(Stock(learner.model.keras), learner.method.loss, 2)
    assert expected <= audit(traced_step(stock, learner))
