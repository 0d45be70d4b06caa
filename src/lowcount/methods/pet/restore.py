"""Test what was removed, place by place, and put back what is not noise."""

import torch
from torch import Tensor

from lowcount.methods.pet.components import mix
from lowcount.methods.pet.residual import Residual

# Blur widths at which what was removed is tested, widest first.
_WIDTHS = (3.2, 1.6, 0.8)
# The bar lies this far above the noise's own 99th percentile: at 6 SD for Gaussian noise in one
# frame. Lower lets noise spikes back in.
_MARGIN = 1.35
# The share of a frame's mean noise per count that is held to apply everywhere in it.
_LEAST_DISPERSION = 0.5


def restore_signal(residual: Residual, groups: list[Tensor], scale: Tensor) -> None:
    """Take back whatever noise cannot explain.

    Each frame is tested alone. Then each (t, n) group of orthonormal curves is tested as one, for
    what is too faint for any one frame. `scale` is the (t, 1, 1, 1) unit of each frame.
    """
    if not len(residual.body):
        return
    level = _steady(residual.frame_level).clamp_(min=0.2 * residual.typical)
    _test_frames(residual, level, scale)
    if groups:
        # A spike in one frame has been judged, and must not sway a test of many.
        spikes = _tails(residual.sampled(residual.removed) / residual.sampled(level)).median()
        limit, variance = level * spikes, level.square()
        floor, clipped = -limit, torch.empty_like(limit)
        for curves in groups:
            evidence = mix(curves.T, torch.clamp(residual.removed, floor, limit, out=clipped))
            _test_together(residual, curves, evidence, mix(curves.square().T, variance).sqrt_())


def _test_frames(residual: Residual, level: Tensor, scale: Tensor) -> None:
    # Where an image cannot be negative, its cold parts have tall spikes of noise.
    skewed = residual.non_negative
    mean = residual.estimate().clamp_(min=0).add_(level, alpha=0.5) if skewed else None
    if mean is not None and len(mean) > 1:
        # A lone event in an empty frame has no noise around it, and is noise all the same.
        least = (_LEAST_DISPERSION * _dispersion(residual, scale) * mean).sqrt_()
        level = least.clamp_(min=level)
    found: dict[int, list[tuple[Tensor, float]]] = {}
    for width in _WIDTHS:
        score = residual.blur(residual.removed, width)
        if mean is not None:
            # The difference of square roots, whose noise is nearly symmetric.
            for frame, its_mean in zip(score, mean, strict=True):
                frame /= (frame / its_mean).clamp_(min=0).add_(1).sqrt_().add_(1).mul_(0.5)
        tails = _tails(residual.sampled(score.abs_().div_(level)))
        # A frame full of real change must not raise its own bar far.
        usual = tails.median()
        bars = (1 + _MARGIN) * tails.clamp(usual, 1.5 * usual)
        for index in (score.flatten(1).amax(1) > bars).nonzero()[:, 0].tolist():
            gate = _gate(residual, score[index] / bars[index], width, fades_at=0.25)
            found.setdefault(index, []).append((gate, width))
    for index, gates in found.items():
        signal, sd = _gated(residual, residual.removed[index], level[index], gates)
        residual.take_back_frame(index, signal, sd)


def _dispersion(residual: Residual, scale: Tensor) -> Tensor:
    """Each frame's finest noise variance over its mean, which is about the height of one event."""
    variance = torch.stack([residual.fine(frame).square_().sum() for frame in residual.removed])
    total = residual.noisy.sum((1, 2, 3), keepdim=True).clamp_(min=1e-20)
    return _steady(scale * variance.view_as(scale) / total) / scale


def _test_together(residual: Residual, curves: Tensor, evidence: Tensor, level: Tensor) -> None:
    # The more curves are pooled, the closer to its mean the noise's score stays.
    margin = _MARGIN / len(evidence) ** 0.35
    gates = []
    for width in _WIDTHS:
        score = residual.blur(evidence, width).div_(level).square_().sum(0).sqrt_()
        score /= (1 + margin) * _tails(residual.sampled(score[None]))
        if score.amax() > 1:
            gates.append((_gate(residual, score, width, 0.5 - 0.25 * margin / _MARGIN), width))
    if gates:
        residual.take_back(curves, *_gated(residual, residual.along(curves), level.mean(0), gates))


def _tails(scores: Tensor) -> Tensor:
    """The 99th percentile of each row's magnitude."""
    return scores.abs().topk(1 + scores.shape[1] // 100).values[:, -1].clamp(min=1e-6)


def _gate(residual: Residual, score: Tensor, width: float, fades_at: float) -> Tensor:
    """One around each place whose score passes one, out to where the score fades."""
    seeds = ((score - 1) / 0.08).clamp_(0, 1)
    reach = residual.blur(seeds, 1.5 * width).mul_(100).clamp_(max=1)
    return reach.mul_(((score - fades_at) / 0.2).clamp_(0, 1))


def _gated(
    residual: Residual, removed: Tensor, level: Tensor, gates: list[tuple[Tensor, float]]
) -> tuple[Tensor, Tensor]:
    """`removed` inside the gates, as finely as each was found, and the SD of its noise."""
    signal, spread = torch.zeros_like(removed), torch.zeros_like(level)
    for gate, width in gates:
        # Twice through a narrower blur: that keeps the height of what this width detects.
        once = residual.blur(removed, 0.45 * width)
        signal.lerp_(2 * once - residual.blur(once, 0.45 * width), gate)
        spread.lerp_(spread.new_tensor(residual.voxels_under(0.55 * width + 0.25) ** -0.5), gate)
    return signal, spread.mul_(level).mul_(residual.white)


def _steady(level: Tensor) -> Tensor:
    """Cap each frame's noise by its neighbours', so that a spot does not pass for its own noise."""
    if len(level) == 1:
        return level.clone()
    neighbours = torch.cat([level[1:2], torch.maximum(level[:-2], level[2:]), level[-2:-1]])
    return neighbours.mul_(1.1).clamp_(max=level)
