"""The engine's half of each method: network, batches, loss and scoring."""

from typing import Any

from napari_metal_trainer.core.model.networks import Network
from napari_metal_trainer.core.plan import Plan
from napari_metal_trainer.engine.methods.base import Method
from napari_metal_trainer.engine.training.patches import StagedData

# Each library takes a second or so to import, so only the one in use is.


def build_model(network: Network) -> Any:
    """The library's Keras model, with arbitrary weights."""
    if network.method == "stardist":
        from napari_metal_trainer.engine.methods.stardist.model import build_stardist

        return build_stardist(network).keras_model
    from napari_metal_trainer.engine.methods.n2v.model import build_n2v

    return build_n2v(network)


def open_method(plan: Plan, data: StagedData) -> Method:
    if plan.network.method == "stardist":
        from napari_metal_trainer.engine.methods.stardist.method import StarDist

        return StarDist(plan, plan.network, data)
    from napari_metal_trainer.engine.methods.n2v.method import N2V

    return N2V(plan, plan.network, data)
