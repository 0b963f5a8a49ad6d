"""Reads n2v's `config.json`."""

from napari_metal_trainer.core.model.networks import N2VNetwork
from napari_metal_trainer.core.model.normalisation import Standardised
from napari_metal_trainer.methods.base import Config, UnsupportedError, require


def n2v_network(config: Config) -> N2VNetwork:
    require(config, unet_last_activation=("linear",), probabilistic=(False,))
    network = N2VNetwork(
        ndim=config["n_dim"],
        channels=config["n_channel_in"],
        filters=config["unet_n_first"],
        depth=config["unet_n_depth"],
        kernel=config["unet_kern_size"],
        residual=config["unet_residual"],
        batch_norm=config["batch_norm"],
        blur_pool=config.get("blurpool", False),
        skip_top=config.get("skip_skipone", False),
    )
    if network.channels > 1 and config.get("single_net_per_channel"):
        raise UnsupportedError(
            "it has one network per channel, and n2v feeds all of those the last channel"
        )
    if network.blur_pool and network.ndim == 3:
        raise UnsupportedError("n2v has no blur pooling in 3D")
    if not network.kernel % 2 or (network.residual and network.channels > 1):
        raise ValueError("n2v cannot build this network")
    return network


def n2v_normalisation(config: Config, channels: int) -> Standardised:
    if "mean" in config and "means" not in config:  # one for all channels, before n2v 0.2
        return Standardised(offset=[config["mean"]] * channels, scale=[config["std"]] * channels)
    if not len(config["means"]) == len(config["stds"]) == channels:
        raise ValueError("means and stds need one value per channel")
    return Standardised(offset=config["means"], scale=config["stds"])
