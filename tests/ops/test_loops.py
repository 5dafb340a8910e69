"""The forms that loops take on an accelerator, run on whatever device is here."""

import jax
import numpy as np
import pytest

from jaxcorr import classical, geometry, ops
from jaxcorr.data import synthetic

RNG = np.random.default_rng(0)
FEATURES = RNG.normal(size=(2, 67, 13, 3)).astype(np.float32)
COST = RNG.integers(0, 60, (11, 19, 21)).astype(np.uint8)


def _views():
    views = synthetic.calibrated_views(10, 14)[0]
    return geometry.compare_views(views.images / 255, views.cameras, np.full((10, 14, 3), [2.0, 3, 4]))


CASES = {
    "sgm": lambda: classical.semi_global_matching(COST, 3, 20, paths=4, limit=85),
    "soft sgm": lambda: classical.semi_global_matching(COST / 9, temperature=1.0, paths=4),
    "readout": lambda: (
        best := ops.winner_take_all(COST),
        ops.right_disparity(COST),
        ops.margin_confidence(COST, best),
    ),
    "holes": lambda: ops.fill_holes(FEATURES[0, ..., 0], FEATURES[1, ..., 0] > 1),
    "sweep": lambda: ops.sad_volume(*FEATURES, min_disparity=-2, max_disparity=9, fill=2.0),
    "products": lambda: (ops.feature_volume(*FEATURES, max_disparity=5), ops.local_correlation(*FEATURES, radius=2)),
    "views": _views,
}


@pytest.mark.parametrize("case", CASES)
def test_many_steps_at_once_give_the_result_of_single_ones(case, monkeypatch):
    results = []
    for backend in ("cpu", "gpu"):
        monkeypatch.setattr(jax, "default_backend", lambda backend=backend: backend)
        jax.clear_caches()
        results.append(jax.tree.leaves(CASES[case]()))
    jax.clear_caches()
    for one, other in zip(*results, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-5, atol=1e-5)
