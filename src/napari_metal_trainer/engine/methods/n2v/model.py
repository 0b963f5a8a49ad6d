"""n2v's network and configuration for an `N2VNetwork`."""

from typing import Any

import numpy as np
from n2v.nets.unet import build_unet

from napari_metal_trainer.core.model.networks import N2VNetwork
from napari_metal_trainer.core.model.normalisation import Scaling
from napari_metal_trainer.core.plan import Plan


def build_n2v(network: N2VNetwork) -> Any:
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


def n2v_config(network: N2VNetwork, plan: Plan, scaling: Scaling) -> Any:
    from n2v.models import N2VConfig  # slow to import, and only needed at the end

    spots = plan.blind_spots
    assert spots is not None
    struct_mask = None
    if spots.struct_axis is not None:
        line = [1] * network.ndim
        line[spots.struct_axis] = 2 * spots.struct_radius + 1
        struct_mask = np.ones(line, int).tolist()
    return N2VConfig(
        np.zeros((1, *[1] * network.ndim, network.channels)),
        means=[str(value) for value in scaling.offset],
        stds=[str(value) for value in scaling.scale],
        unet_n_depth=network.depth,
        unet_n_first=network.filters,
        unet_kern_size=network.kernel,
        unet_residual=network.residual,
        batch_norm=network.batch_norm,
        blurpool=network.blur_pool,
        skip_skipone=network.skip_top,
        single_net_per_channel=False,  # True feeds the last channel to every subnet
        train_loss="mse",
        train_batch_size=plan.batch,
        train_learning_rate=plan.learning_rate,
        n2v_patch_shape=plan.patch,
        n2v_perc_pix=spots.percent,
        n2v_neighborhood_radius=spots.radius,
        n2v_manipulator="median" if spots.replacement == "median" else "uniform_withoutCP",
        structN2Vmask=struct_mask,
    )
