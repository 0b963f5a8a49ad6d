"""Runs in a process of its own: writes folders and predicts with plain stardist and n2v.

    python library.py FOLDER STARDIST_RUN N2V_RUN

FOLDER holds `nuclei.npy` and `noisy.npy`. Each model's answer is saved there as `<name>.npy`.
"""

import sys
from pathlib import Path

import numpy as np
from csbdeep.internals.nets import custom_unet
from csbdeep.utils import normalize, save_json
from n2v.models import N2V, N2VConfig
from stardist import Rays_GoldenSpiral
from stardist.models import Config2D, Config3D, StarDist2D, StarDist3D
from tensorflow import keras

folder, stardist_run, n2v_run = map(Path, sys.argv[1:])
nuclei, noisy = np.load(folder / "nuclei.npy"), np.load(folder / "noisy.npy")
keras.utils.set_random_seed(0)


def saved(model):
    model.keras_model.save_weights(str(model.logdir / "weights_best.h5"))
    return model


def n2v(name, shape, **fields):
    stack = np.random.default_rng(0).normal(170, 100, (1, *shape))
    config = N2VConfig(stack, unet_n_first=4, n2v_patch_shape=shape[:-1], **fields)
    return saved(N2V(config, name, str(folder)))


model = StarDist3D(None, "model", str(stardist_run))
np.save(folder / "stardist_run.npy", model.predict_instances(normalize(nuclei, 1, 99.8))[0])
np.save(folder / "n2v_run.npy", N2V(None, "model", str(n2v_run)).predict(noisy, "ZYX"))

model = n2v("n2v2d", (16, 16, 1))
np.save(folder / "n2v2d.npy", [model.predict(plane, "YX") for plane in noisy[:3]])
n2v("n2v2", (16, 16, 1), blurpool=True, skip_skipone=True)
n2v("n2v3d", (8, 8, 8, 2), single_net_per_channel=False, unet_n_depth=1)
n2v("n2v_per_channel", (16, 16, 2), unet_n_depth=1)

# Before 0.3.2, n2v built csbdeep's own U-Net.
model = n2v("old_n2v", (16, 16, 1))
common = {"n_filter_base": 4, "kernel_size": (5, 5), "pool_size": (2, 2), "batch_norm": True}
model.keras_model = custom_unet((None, None, 1), "linear", **common)
np.save(folder / "old_n2v.npy", saved(model).predict(noisy[0], "YX"))

# Untrained, but with rays of a nucleus' length and a threshold that lets a few pixels through.
plane = normalize(nuclei[10], 1, 99.8)
for name, classes in (("stardist2d", None), ("classes", 3)):
    sizes = {"n_rays": 16, "grid": (2, 2), "unet_n_filter_base": 4, "unet_n_depth": 2}
    model = StarDist2D(Config2D(n_classes=classes, **sizes), name, str(folder))
    model.keras_model.get_layer("dist").bias.assign(np.full(16, 5.0, np.float32))
    thresholds = {"prob": float(np.percentile(model.predict(plane)[0], 90)), "nms": 0.35}
    save_json(thresholds, str(saved(model).logdir / "thresholds.json"))
    labels = StarDist2D(None, name, str(folder)).predict_instances(plane)[0]
    np.save(folder / f"{name}.npy", labels)

rays = Rays_GoldenSpiral(16, anisotropy=(2, 1, 1))
common = {"rays": rays, "anisotropy": (2, 1, 1), "grid": (1, 2, 2)}
saved(StarDist3D(Config3D(unet_n_filter_base=4, **common), "unet", str(folder)))
config = Config3D(backbone="resnet", resnet_n_filter_base=4, resnet_batch_norm=True, **common)
saved(StarDist3D(config, "resnet", str(folder)))
