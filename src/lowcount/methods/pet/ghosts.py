"""Keep what other frames show out of places where one frame is empty.

Frames share their components, so a vessel can show before its tracer arrives. A place without
counts has hardly any noise either, and there the raw frame is the more exact of the two.
"""

from lowcount.methods.pet.residual import Residual

# The raw frame takes over as its fine detail falls from this share of all frames' noise to this.
_FROM, _TO = 0.2, 0.05
# Narrow, as an empty place may lie beside the bolus.
_DETAIL_WIDTH = 1.0


def clear_ghosts(residual: Residual) -> None:
    """Go back to each raw frame where it is far quieter than the others."""
    level = residual.level.clamp(min=1e-20)
    for noisy, removed in zip(residual.noisy, residual.removed, strict=True):
        share = residual.blur(residual.fine(noisy).abs_(), _DETAIL_WIDTH).div_(level)
        removed *= share.sub_(_TO).div_(_FROM - _TO).clamp_(0, 1)
