"""Finds a model folder's weights, and holds them against its network."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from napari_metal_trainer.core.base import Shape
from napari_metal_trainer.core.errors import InputError
from napari_metal_trainer.core.model.card import WEIGHTS_FILE
from napari_metal_trainer.core.model.layers import layers_of
from napari_metal_trainer.core.model.networks import Network

USUAL_FILES = (WEIGHTS_FILE, "weights_last.h5", "weights_now.h5")
COPY_AGAIN = "Copy the whole model folder again."


def find_weights(folder: Path) -> Path:
    """By name. The libraries take the newest file, which may be a backup."""
    for name in USUAL_FILES:
        if (folder / name).is_file():
            return folder / name
    others = [path for path in folder.glob("[!.]*") if path.suffix in (".h5", ".hdf5")]
    if len(others) == 1:
        return others[0]
    if others:
        raise InputError(
            f"{folder} holds several weights files. Name the right one {WEIGHTS_FILE}."
        )
    raise InputError(f"{folder} has no weights ({WEIGHTS_FILE}). {COPY_AGAIN}")


def check_weights(path: Path, network: Network) -> None:
    import h5py

    try:
        with h5py.File(path, "r") as file:
            layers = _layers(file.get("model_weights", file), path)
            _check_shapes(layers, network, path)
            finite = all(np.isfinite(array[()]).all() for layer in layers for array in layer)
    except InputError:
        raise
    except (OSError, KeyError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        raise InputError(f"{path} is damaged or incomplete. {COPY_AGAIN}") from error
    if not finite:
        raise InputError(
            f"{path} holds weights that are not numbers, so its training had failed. "
            "Use another model."
        )


def _layers(group: Any, path: Path) -> list[list[Any]]:
    """The arrays of each layer that has any."""
    if "layer_names" not in group.attrs and "layers" in group:
        raise InputError(
            f"{path} is in Keras 3's own format, which an unfinished training leaves behind. "
            f"Use the {WEIGHTS_FILE} of a finished one."
        )
    layers = (group[name] for name in group.attrs["layer_names"])
    arrays = ([layer[name] for name in layer.attrs["weight_names"]] for layer in layers)
    return list(filter(None, arrays))


def _check_shapes(layers: list[list[Any]], network: Network, path: Path) -> None:
    built = layers_of(network, network.size_multiple)
    expected = Counter[Shape](
        (*layer.kernel, layer.in_channels, layer.channels) if layer.kernel else (layer.channels,)
        for layer in built
        if layer.kind in ("convolution", "norm")
    )
    if network.method == "n2v" and network.blur_pool:
        expected.update((3, 3, layer.channels, 1) for layer in built if layer.kind == "pool")
    whole = all(
        len(rest) in ((3,) if first.ndim == 1 else (0, 1))
        and all(array.shape == first.shape[-1:] for array in rest)
        for first, *rest in layers
    )
    if not whole or Counter(layer[0].shape for layer in layers) != expected:
        old = " or from an n2v older than 0.3.2" * (network.method == "n2v")
        raise InputError(
            f"{path} does not fit the network that config.json describes: it is from another "
            f"model{old}. Use the two files of one model, or train a new one."
        )
