"""Keep the evidence for lesions that no test can tell from noise.

Least error means shrinking whatever noise could have made, and that fades faint lesions. A lesion
is hot, so half of the noise cannot be one, and only the peaks of the rest need to come back.
"""

import torch
from torch import Tensor

from lowcount.methods.pet.blur import noise_gain
from lowcount.methods.pet.components import mix
from lowcount.methods.pet.residual import Residual

# A peak of what was removed starts to come back at this many SDs.
_FROM_SDS = 1.8
# The gain on its excess. A single frame needs the first for a fixed observer to rank faint lesions
# in validation scans as well as after the best filter. A series is well past that with the second.
_STATIC_GAIN, _SERIES_GAIN = 14.0, 5.0
# Blur widths: of a small lesion, and of the surroundings that pay for what a peak gains.
_LESION_WIDTH, _SURROUND_WIDTH = 1.0, 3.0
# The blur that finds a small lesion lowers it too, and sharpening once leaves it this much short.
_SHORTFALL = 1.3
# A peak may be noise alone, so this share of what came back joins its SD.
_DOUBT = 0.6


def keep_faint(residual: Residual, typical_curve: Tensor) -> None:
    """Take back peaks of a small lesion's size, along a curve that rises as a lesion's does."""
    if len(residual.body) < 2:
        return
    curve = typical_curve.abs() * (torch.arange(len(typical_curve)).to(typical_curve) + 0.5)
    curve = (curve / curve.norm())[:, None]
    evidence = residual.blur(residual.along(curve), _LESION_WIDTH)
    sd = mix(curve.square().T, residual.frame_level.square()).sqrt_().add_(0.1 * residual.typical)
    sd *= noise_gain(sd, _LESION_WIDTH, residual.voxel_mm)
    sd *= residual.sampled(evidence / sd).std().clamp(min=1e-6)
    score = evidence.div_(sd)

    peaks = residual.blur((score - _FROM_SDS).clamp_(min=0), 0.8 * _LESION_WIDTH)
    peaks *= _STATIC_GAIN if len(curve) == 1 else _SERIES_GAIN
    # A peak is held to about what the raw frames show.
    shown = (2 * score - residual.blur(score, _LESION_WIDTH)).clamp_(min=0).mul_(_SHORTFALL)
    peaks = peaks.minimum(shown).mul_(sd)
    # So that regional means stay as they are. Noisier tissue pays more, and cold tissue little.
    cost = residual.blur(peaks / residual.blur(sd, _SURROUND_WIDTH), _SURROUND_WIDTH).mul_(sd)
    residual.take_back(curve, peaks - cost, _DOUBT * peaks[0])
