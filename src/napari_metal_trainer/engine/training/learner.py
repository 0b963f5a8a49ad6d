"""A method's network and optimiser, set up for one attempt."""

from napari_metal_trainer.core.plan import Attempt, Plan
from napari_metal_trainer.core.run.folder import RunFolder
from napari_metal_trainer.engine.backends.tensorflow.layouts.graph import Forward
from napari_metal_trainer.engine.backends.tensorflow.optimiser import Optimiser
from napari_metal_trainer.engine.backends.tensorflow.weights import initialise
from napari_metal_trainer.engine.methods import build_model, open_method
from napari_metal_trainer.engine.training.batches import WEIGHTS, random_stream
from napari_metal_trainer.engine.training.patches import StagedData


class Learner:
    def __init__(self, folder: RunFolder, plan: Plan, attempt: Attempt, lanes: int = 1) -> None:
        self.folder = folder
        self.plan = plan
        self.attempt = attempt
        self.data = StagedData(folder.data, folder.read_dataset())
        self.method = open_method(plan, self.data)
        self.model = build_model(plan.network)
        self.forward = Forward(self.model, attempt.layout)
        self.optimiser = Optimiser(
            self.forward, self.method.loss, attempt.micro_batch, lanes, plan.optimiser
        )

    def set_starting_weights(self) -> None:
        if self.folder.start_weights.exists():
            self.model.load_weights(str(self.folder.start_weights))
        else:
            initialise(self.model, self.method.head_biases(), random_stream(self.plan, WEIGHTS))
