"""A method's network and optimiser, set up for one attempt."""

from napari_metal_trainer.core.plan import Attempt, Plan
from napari_metal_trainer.core.run.folder import RunFolder
from napari_metal_trainer.engine.backends.base import Backend
from napari_metal_trainer.engine.methods import open_method
from napari_metal_trainer.engine.training.batches import WEIGHTS, random_stream
from napari_metal_trainer.engine.training.patches import StagedData


class Learner:
    def __init__(self, backend: Backend, folder: RunFolder, plan: Plan, attempt: Attempt) -> None:
        self.backend = backend
        self.folder = folder
        self.plan = plan
        self.attempt = attempt
        self.data = StagedData(folder.data, folder.read_dataset())
        self.method = open_method(plan, self.data)
        self.model = backend.build(plan.network, attempt.layout)
        self.optimiser = self.model.optimiser(self.method.loss, plan.optimiser, attempt.micro_batch)

    def set_starting_weights(self) -> None:
        if self.folder.start_weights.exists():
            self.model.load_weights(self.folder.start_weights)
        else:
            self.model.initialise(self.method.head_biases(), random_stream(self.plan, WEIGHTS))
