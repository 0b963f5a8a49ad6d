"""The engine's half of each method: batches, loss and scoring."""

from napari_metal_trainer.core.plan import Plan
from napari_metal_trainer.engine.methods.base import Method
from napari_metal_trainer.engine.training.patches import StagedData


def open_method(plan: Plan, data: StagedData) -> Method:
    if plan.network.method == "stardist":
        from napari_metal_trainer.engine.methods.stardist.method import StarDist

        return StarDist(plan, plan.network, data)
    from napari_metal_trainer.engine.methods.n2v.method import N2V

    return N2V(plan, plan.network, data)
