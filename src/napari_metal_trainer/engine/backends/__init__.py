"""The frameworks that run a network. The rest of the engine sees `base` and `trainer` alone."""

from napari_metal_trainer.core.model.networks import Network
from napari_metal_trainer.core.plan import Attempt
from napari_metal_trainer.engine.backends.base import Backend


def open_backend(attempt: Attempt, trains: Network | None = None) -> Backend:
    """Sets this process up for the attempt, and for training a network if one is given."""
    from napari_metal_trainer.engine.backends.tensorflow.backend import opened

    return opened(attempt, trains)
