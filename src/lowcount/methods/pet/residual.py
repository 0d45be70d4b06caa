"""What the network removed from a series, from which later steps take back whatever is signal."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from lowcount.methods.pet.blur import blur, voxels_under
from lowcount.methods.pet.components import finest_band, mix, typical_level

# Noise is measured at this blur width, about that of a small lesion.
_LESION_WIDTH = 1.6


class Returned(NamedTuple):
    """Noise that came back with some signal: of one (z, y, x) SD along each of (t, n) `curves`."""

    curves: Tensor
    sd: Tensor


class Residual:
    """Volumes are (t, z, y, x) or (z, y, x), with each frame in units of its noise scale.

    Attributes
    ----------
    removed
        The noisy frames less the estimate so far.
    frame_level, level, typical
        The amplitude of the finest noise: in each frame, over all frames, and in the body.
    body
        A sample of flat indices where there is noise.
    white
        `level` times this is the SD of white noise that is as strong on the scale of a lesion.
    """

    def __init__(
        self, noisy: Tensor, denoised: Tensor, frame_level: Tensor, voxel_mm: Sequence[float]
    ) -> None:
        self.noisy, self.frame_level, self.voxel_mm = noisy, frame_level, voxel_mm
        self.removed = denoised.neg_().add_(noisy)
        self.non_negative = bool(noisy.amin() >= 0)
        self.returned: list[Returned] = []
        self.level = frame_level.square().mean(0).sqrt_()
        self.typical = typical_level(self.level)
        body = (self.level > 0.3 * self.typical).flatten().nonzero()[:, 0]
        self.body = body[:: max(1, len(body) // 20_000)]
        late = self.sampled(self.blur(self.removed[-4:], _LESION_WIDTH))
        levels = self.sampled(frame_level[-4:]) + 0.1 * self.typical
        variance = float((late / levels).square().mean().nan_to_num())
        self.white = max(1e-3, variance * self.voxels_under(_LESION_WIDTH * 2**0.5)) ** 0.5

    def estimate(self, frames: slice = slice(None)) -> Tensor:
        return self.noisy[frames] - self.removed[frames]

    def take_back(self, curves: Tensor, signal: Tensor, sd: Tensor) -> None:
        """Move (n, z, y, x) `signal` along (t, n) orthonormal `curves` into the estimate."""
        self.removed.flatten(1).addmm_(curves, signal.flatten(1), alpha=-1)
        self.returned.append(Returned(curves, sd))

    def take_back_frame(self, index: int, signal: Tensor, sd: Tensor) -> None:
        """The same for (z, y, x) `signal` in one frame, without touching the others."""
        self.removed[index] -= signal
        curve = sd.new_zeros(len(self.removed), 1)
        curve[index] = 1
        self.returned.append(Returned(curve, sd))

    def sampled(self, volumes: Tensor) -> Tensor:
        """A stack of volumes at the `body` sample, as (n, voxels)."""
        return volumes.flatten(1)[:, self.body]

    def along(self, curves: Tensor) -> Tensor:
        return mix(curves.T, self.removed)

    def blur(self, volumes: Tensor, width: float) -> Tensor:
        return blur(volumes, width, self.voxel_mm)

    def fine(self, volumes: Tensor) -> Tensor:
        return finest_band(volumes, self.voxel_mm)

    def voxels_under(self, width: float) -> float:
        return voxels_under(width, self.level.shape, self.voxel_mm)


def slow_to_fast(typical_curve: Tensor) -> tuple[Tensor, Tensor]:
    """Orthonormal curves that vary slowly about the typical one, and the rest of a full basis."""
    count = len(typical_curve)
    index = torch.arange(count, device=typical_curve.device)
    slow = min(count, 2 + count // 4, 8)
    cosines = torch.outer((index + 0.5) * torch.pi / count, index[:slow]).cos()
    basis = torch.linalg.qr(typical_curve[:, None] * cosines, mode="complete").Q
    return basis[:, :slow], basis[:, slow:]
