"""The libraries' own Keras models, which the engine's networks must equal."""

from napari_metal_trainer.engine.methods.stardist.config import stardist_config


def keras_model(network):
    if network.method == "stardist":
        from stardist.models import Config2D, Config3D, StarDist2D, StarDist3D

        model, config = (StarDist2D, Config2D) if network.ndim == 2 else (StarDist3D, Config3D)
        return model(config(**stardist_config(network)), basedir=None).keras_model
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
