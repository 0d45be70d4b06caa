"""The study's sizes."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Preset:
    """How much is simulated, tuned and repeated.

    Attributes
    ----------
    bed, box
        Voxels of each simulated bed, and of the box at its centre that the methods get.
    passes
        Which of the protocol's 16 passes are kept.
    grids, fixed
        For each method, the grids that are searched, and the settings that are not.
    tuning_frames
        For each method, how many frames its grids are tried on, and how many their finalists.
    dip_realisations, realisations
        Noise realisations of the lung bed: for the two regimes, and for the default method.
    """

    bed: tuple[int, int, int]
    box: tuple[int, int, int]
    voxel_mm: float
    passes: slice
    grids: dict[str, list[dict[str, list]]]
    fixed: dict[str, dict]
    tuning_frames: dict[str, tuple[int, int]]
    dip_realisations: int
    realisations: int = 10


_REGIMES = ("dip-sequential", "dip-combined")
_TV = {"tv": [{"weight": [0.6, 0.9, 1.3, 2.0, 3.0, 4.5]}]}


def _regime_grids(**shared: list) -> dict[str, list[dict[str, list]]]:
    """A grid for each smoothness term, as their weights are on different scales."""
    weights = {"laplacian": [5.0, 9.0, 16.0], "tv": [0.45, 0.7, 1.1]}
    grids = [{"penalty": [name], "smoothness": values} | shared for name, values in weights.items()]
    return dict.fromkeys(_REGIMES, grids)


FULL = Preset(
    bed=(128, 128, 48),
    box=(128, 128, 48),
    voxel_mm=4.0,
    passes=slice(None),
    grids=_TV
    | {"dip": [{"max_steps": [20, 35, 60, 100, 200, 657]}]}
    | _regime_grids(input_noise=[0.3, 1.0], learning_rate=[1e-3, 1e-2], max_steps=[150, 5000]),
    fixed={},
    tuning_frames={"tv": (16, 16), "dip": (2, 16)} | dict.fromkeys(_REGIMES, (4, 16)),
    dip_realisations=10,
)
HOUR = replace(
    FULL,
    box=(128, 64, 32),
    grids=_TV
    | {"dip": [{"max_steps": [20, 30, 45, 65, 100]}]}
    | _regime_grids(max_steps=[75, 150, 300]),
    fixed={name: {"input_noise": 0.3, "learning_rate": 1e-2} for name in _REGIMES},
    tuning_frames={"tv": (16, 16), "dip": (1, 4), "dip-sequential": (1, 4), "dip-combined": (2, 4)},
    dip_realisations=3,
)
# Only shows that everything runs.
SMOKE = Preset(
    bed=(32, 32, 8),
    box=(16, 8, 8),
    voxel_mm=16.0,
    passes=slice(5, None, 5),
    grids={"tv": [{"weight": [30.0]}, {"weight": [0.3]}]}
    | {name: [{"max_steps": [1]}] for name in ("dip", *_REGIMES)},
    fixed={name: {"samples": 2} for name in _REGIMES},
    tuning_frames=dict.fromkeys(FULL.tuning_frames, (1, 2)),
    dip_realisations=2,
    realisations=2,
)
PRESETS = {"full": FULL, "hour": HOUR, "smoke": SMOKE}
