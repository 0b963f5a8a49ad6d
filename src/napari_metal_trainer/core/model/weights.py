"""Weights files in Keras 2's format, which stardist and n2v read."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from napari_metal_trainer.core.base import Array
from napari_metal_trainer.core.errors import InputError
from napari_metal_trainer.core.model.card import WEIGHTS_FILE
from napari_metal_trainer.core.model.networks import Network

COPY_AGAIN = "Copy the whole model folder again."


def write_weights(path: Path, network: Network, weights: Sequence[Array]) -> None:
    import h5py

    layers, values = [layer for layer in network.layers() if layer.weights], iter(weights)
    with h5py.File(path, "w") as file:
        names = [layer.name for layer in layers]
        file.attrs.update(layer_names=names, backend="tensorflow", keras_version="2.15.0")
        for layer in layers:
            group = file.create_group(layer.name)
            group.attrs["weight_names"] = names = [f"{layer.name}/{n}:0" for n in layer.weights]
            for name in names:
                group[name] = next(values)


def read_weights(path: Path, network: Network) -> list[Array]:
    """Raises InputError unless they are whole, finite and the network's."""
    import h5py

    try:
        with h5py.File(path, "r") as file:
            root = file.get("model_weights", file)
            if "layer_names" not in root.attrs and "layers" in root:
                raise InputError(
                    f"{path} is in Keras 3's own format, which an unfinished training leaves "
                    f"behind. Use the {WEIGHTS_FILE} of a finished one."
                )
            groups = (root[name] for name in root.attrs["layer_names"])
            stored = [group[name] for group in groups for name in group.attrs["weight_names"]]
            expected = [shape for layer in network.layers() for shape in layer.weights.values()]
            if [array.shape for array in stored] != expected:
                raise InputError(
                    f"{path} does not fit the network that config.json describes: it is from "
                    "another model. Use the two files of one model, or train a new one."
                )
            weights = [np.asarray(array, np.float32) for array in stored]
    except InputError:
        raise
    except (OSError, KeyError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        raise InputError(f"{path} is damaged or incomplete. {COPY_AGAIN}") from error
    if not all(np.isfinite(array).all() for array in weights):
        raise InputError(
            f"{path} holds weights that are not numbers, so its training had failed. "
            "Use another model."
        )
    return weights
