"""The libraries' `config.json`, as a `Network`.

Neither library ever reads somebody else's configuration: stardist passes a field of it to
`eval()`, and both take another as a path.
"""

from collections.abc import Mapping
from typing import Any

from napari_metal_trainer.core.model.networks import N2VNetwork, StarDistNetwork
from napari_metal_trainer.core.model.normalisation import Standardised

Config = Mapping[str, Any]


class UnsupportedError(Exception):
    """Its text completes "The model cannot be used: ..."."""


def stardist_network(config: Config) -> StarDistNetwork:
    ndim, backbone = config["n_dim"], config["backbone"]
    if config.get("n_classes") is not None:
        raise UnsupportedError("it also sorts objects into classes, which is not supported")
    _require(config, backbone=("unet", "resnet") if ndim == 3 else ("unet",), n_dim=(2, 3))
    _require(config, unet_activation=("relu",), unet_last_activation=("relu",))
    _require(config, resnet_activation=("relu",), unet_expansion=(2,))
    unet = backbone == "unet"
    network = StarDistNetwork(
        ndim=ndim,
        channels=config["n_channel_in"],
        backbone=backbone,
        grid=config["grid"],
        rays=config["n_rays"],
        anisotropy=_ray_anisotropy(config) if ndim == 3 else None,
        filters=config[f"{backbone}_n_filter_base"],
        depth=config["unet_n_depth" if unet else "resnet_n_blocks"],
        convs_per_level=config["unet_n_conv_per_depth" if unet else "resnet_n_conv_per_block"],
        batch_norm=config.get(f"{backbone}_batch_norm", False),
        kernel=config[f"{backbone}_kernel_size"],
        pool=config["unet_pool"] if unet else (2, 2, 2),
        features=config[f"net_conv_after_{backbone}"],
    )
    per_axis = (network.grid, network.kernel, network.pool, network.anisotropy or network.grid)
    if any(len(values) != ndim for values in per_axis):
        raise ValueError(f"grid, kernel, pool and anisotropy need {ndim} values each")
    if not unet and (network.convs_per_level < 2 or max(network.grid) > 2**network.depth):
        raise ValueError("its ResNet has too few layers")
    return network


def _ray_anisotropy(config: Config) -> Any:
    """The rays' own, which is what stardist predicts with."""
    rays = config["rays_json"]
    if rays["name"] != "Rays_GoldenSpiral":
        raise UnsupportedError("its rays are not StarDist's usual ones (Rays_GoldenSpiral)")
    if rays["kwargs"]["n"] != config["n_rays"]:
        raise ValueError("n_rays and rays_json disagree")
    return rays["kwargs"].get("anisotropy")


def n2v_network(config: Config) -> N2VNetwork:
    if "means" not in config:
        raise KeyError("means")
    _require(config, unet_last_activation=("linear",), probabilistic=(False,))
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
    if not len(config["means"]) == len(config["stds"]) == channels:
        raise ValueError("means and stds need one value per channel")
    return Standardised(offset=config["means"], scale=config["stds"])


def _require(config: Config, **allowed: tuple[object, ...]) -> None:
    for key, values in allowed.items():
        if config.get(key, values[0]) not in values:
            raise UnsupportedError(f"its {key} is {config[key]!r:.40}, which is not supported")
