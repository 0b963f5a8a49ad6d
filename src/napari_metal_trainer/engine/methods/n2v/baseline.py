"""The simple denoiser that a trained one has to beat."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import gaussian_filter

from napari_metal_trainer.core.base import Array

SIGMAS = (0.5, 0.7, 1.0, 1.4, 2.0, 3.0)


def best_blur_loss(batches: Sequence[tuple[Array, ...]], channel: int) -> float:
    """The loss at the batches' blind spots of the best Gaussian blur, had it not seen their noise.

    A blur keeps a share of each pixel's own noise, which makes it look closer to the noisy image
    than it is to the truth. Stein's unbiased estimate adds that back.
    """
    images, weights = (np.concatenate([batch[n] for batch in batches]) for n in (1, 2))
    images, weights, losses = images[..., channel], weights[..., 0], []
    variance = np.square(np.diff(np.diff(images, 2, axis=-1), 2, axis=-2)).mean() / 36
    point = np.zeros((1, *[25] * (images.ndim - 1)))
    point.flat[point.size // 2] = 1
    for sigma in SIGMAS:
        for depth in (0, sigma / 2, sigma) if images.ndim == 4 else (0,):
            sigmas = (0, depth, sigma, sigma) if images.ndim == 4 else (0, sigma, sigma)
            error = np.square(gaussian_filter(images, sigmas, mode="mirror", truncate=3) - images)
            own_share = gaussian_filter(point, sigmas, truncate=3).max()
            losses.append((weights * (error + 2 * own_share * variance)).sum())
    return float(min(losses))
