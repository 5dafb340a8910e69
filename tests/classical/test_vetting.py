import numpy as np
import pytest

import jaxcorr
from jaxcorr import classical
from jaxcorr.classical.vetting import credible
from jaxcorr.data import synthetic


def noisy(image, seed):
    return np.clip(image + np.random.default_rng(seed).normal(0, 2, image.shape), 0, 255).astype(np.uint8)


def test_a_far_match_counts_only_where_it_fits_better():
    first = np.array(synthetic.flow_pair(48, 96)[0])
    first[:24] = 128
    pair, valid = (noisy(first, 0), noisy(np.roll(first, 10, axis=1), 1)), np.ones((12, 24), bool)
    far, near = (credible(*pair, np.zeros((48, 96, 2)), np.full((12, 24, 2), [dx, 0]), valid) for dx in (10, 3))
    assert far[7:, 1:19].all()
    assert not far[:3].any()
    assert near.all()


@pytest.mark.full
@pytest.mark.parametrize(
    "method", ["dc-flow", *(pytest.param(m, marks=pytest.mark.rare) for m in ("epicflow", "deepflow", "epipolar"))]
)
def test_noise_and_a_chessboard_mislead_it_no_more_than_the_pyramid(method):
    estimate = classical.epipolar_flow if method == "epipolar" else lambda *pair: jaxcorr.load(method)(*pair).flow
    half = np.array(synthetic.flow_pair(120, 160)[0])
    half[:60] = 180
    board = np.dstack([50 + 150 * ((np.indices((120, 162)) // 8).sum(axis=0) % 2)] * 3)
    for seed in range(0, 6, 2):
        for first, second, dx in (
            (half, half, 0),
            (0 * half + 128, 0 * half + 128, 0),
            (board[:, 2:], board[:, :-2], 2),
        ):
            pair = noisy(first, seed), noisy(second, seed + 1)
            flows = np.stack([estimate(*pair), jaxcorr.load("variational")(*pair).flow])
            own, plain = np.linalg.norm(flows - [dx, 0], axis=-1).mean(axis=(1, 2))
            assert own < plain + 2, (seed, dx, first.mean())
