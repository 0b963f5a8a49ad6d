"""One of every network on offer, each with an awkward input shape that it accepts."""

from napari_metal_trainer.core.model.networks import N2VNetwork, StarDistNetwork


def stardist(ndim=3, **changes):
    fields = {
        "channels": 1,
        "filters": 4,
        "depth": 2,
        "grid": (1,) * ndim,
        "rays": 8,
        "features": 6,
    }
    return StarDistNetwork(
        ndim=ndim, **{"kernel": (3,) * ndim, "pool": (2,) * ndim} | fields | changes
    )


def resnet(**changes):
    return stardist(backbone="resnet", convs_per_level=3, **changes)


def n2v(ndim, **changes):
    return N2VNetwork(ndim=ndim, **{"channels": 1, "filters": 4, "depth": 2} | changes)


NETWORKS = {
    "stardist3d": (stardist(grid=(1, 2, 2), channels=2), (4, 8, 24)),
    "stardist3d_norm": (stardist(grid=(2, 4, 4), depth=1, batch_norm=True), (12, 8, 16)),
    "stardist3d_flat": (stardist(pool=(1, 2, 2), kernel=(1, 3, 3), features=0), (3, 8, 12)),
    "resnet_odd": (resnet(grid=(2, 2, 2)), (7, 9, 11)),
    "resnet_norm": (resnet(grid=(1, 4, 4), depth=3, batch_norm=True, channels=3), (5, 12, 8)),
    "resnet_even": (resnet(grid=(4, 2, 2)), (8, 6, 10)),
    "stardist2d": (stardist(2, grid=(2, 2), batch_norm=True), (16, 24)),
    "n2v3d_norm": (n2v(3, batch_norm=True, channels=2), (4, 12, 8)),
    "n2v3d_v2": (n2v(3, skip_top=True, kernel=5), (8, 4, 12)),
    "n2v2d_residual": (n2v(2, residual=True), (12, 20)),
    "n2v2d_v2": (n2v(2, skip_top=True, blur_pool=True, batch_norm=True), (20, 12)),
}
