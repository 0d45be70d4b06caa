"""Gaussian blurs of stacks of volumes, as matrix products: fast on any device, at any width."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from torch import Tensor

# Widths are counted in voxels, or in this length where voxels are smaller: no scanner resolves
# less, so finer grids only oversample the same noise.
FINEST_MM = 2.5
# Volumes this large go one at a time, so that the steps between stay in the processor's cache.
_LARGE_VOXELS = 200_000


def stretch(voxel_mm: Sequence[float]) -> list[float]:
    """The voxels in a width of one, along each axis."""
    return [max(1.0, FINEST_MM / size) for size in voxel_mm]


def blur(volumes: Tensor, width: float, voxel_mm: Sequence[float]) -> Tensor:
    """Blur the last three axes by a Gaussian whose SD is `width`. Totals are kept."""
    z, y, x = _matrices(volumes, width, voxel_mm)

    def blurred(part: Tensor) -> Tensor:
        return (z @ (y @ (part @ x.T)).flatten(-2)).view(part.shape)

    if volumes.ndim != 4 or volumes[0].numel() < _LARGE_VOXELS:
        return blurred(volumes)
    result = torch.empty_like(volumes)
    for index, volume in enumerate(volumes):
        result[index] = blurred(volume)
    return result


def noise_gain(like: Tensor, width: float, voxel_mm: Sequence[float]) -> Tensor:
    """The SD of unit white noise after `blur`. It is higher at the faces of the volume."""
    z, y, x = (matrix.norm(dim=1) for matrix in _matrices(like, width, voxel_mm))
    gain: Tensor = z[:, None, None] * y[:, None] * x
    return gain


def voxels_under(width: float, shape: Sequence[int], voxel_mm: Sequence[float]) -> float:
    """The sum of a Gaussian whose peak is one."""
    spans = (width * factor * math.sqrt(math.tau) for factor in stretch(voxel_mm))
    return math.prod(min(length, span) for length, span in zip(shape[-3:], spans, strict=True))


def _matrices(like: Tensor, width: float, voxel_mm: Sequence[float]) -> list[Tensor]:
    axes = zip(like.shape[-3:], stretch(voxel_mm), strict=True)
    return [_matrix(length, width * factor).to(like.device) for length, factor in axes]


@lru_cache(maxsize=256)
def _matrix(length: int, sigma: float) -> Tensor:
    return torch.from_numpy(gaussian_filter1d(np.eye(length, dtype=np.float32), sigma, axis=0))
