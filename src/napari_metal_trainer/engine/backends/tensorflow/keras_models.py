"""The libraries' own Keras models. Each takes a second to import, so only the one in use is."""

from typing import Any

from napari_metal_trainer.core.model.networks import N2VNetwork, Network, StarDistNetwork
from napari_metal_trainer.engine.methods.stardist.config import stardist_config


def build_model(network: Network) -> Any:
    """With arbitrary weights."""
    return _stardist(network) if network.method == "stardist" else _n2v(network)


def _stardist(network: StarDistNetwork) -> Any:
    from stardist.models import Config2D, Config3D, StarDist2D, StarDist3D

    model, config = (StarDist2D, Config2D) if network.ndim == 2 else (StarDist3D, Config3D)
    return model(config(**stardist_config(network)), basedir=None).keras_model


def _n2v(network: N2VNetwork) -> Any:
    from n2v.nets.unet import build_unet

    return build_unet(
        (*[None] * network.ndim, network.channels),
        last_activation="linear",
        n_depth=network.depth,
        n_filter_base=network.filters,
        kernel_size=(network.kernel,) * network.ndim,
        pool_size=(2,) * network.ndim,
        residual=network.residual,
        batch_norm=network.batch_norm,
        blurpool=network.blur_pool,
        skip_skipone=network.skip_top,
    )
