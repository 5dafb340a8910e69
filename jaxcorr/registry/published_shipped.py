"""The weights that come in the package, and their training data."""

from pathlib import Path

_FOLDER = Path(__file__).with_name("shipped")
_SERIES = {"Baby": 3, "Bowling": 2, "Cloth": 4, "Lampshade": 2, "Midd": 2, "Rocks": 2, "Wood": 2}
_SCENES = ("Dolls", "Laundry", "Moebius", *(f"{name}{n + 1}" for name, count in _SERIES.items() for n in range(count)))
_MIDDLEBURY = tuple(f"middlebury-stereo/{scene}" for scene in _SCENES)

DC_FLOW, LEARNED_SWEEP, CBMV, LEARNED_SGM = (
    _FOLDER / f"{name}.safetensors" for name in ("dc-flow", "learned-sweep", "cbmv", "learned-sgm")
)
TRAINED_ON: dict[Path, tuple[str, ...]] = {DC_FLOW: (), LEARNED_SWEEP: (), CBMV: _MIDDLEBURY, LEARNED_SGM: _MIDDLEBURY}
"""As `Published.trained_on`. Synthetic data is no data set."""
