import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxcorr.losses import matching_loss


def test_it_matches_a_loop_and_ignores_unknown_truth():
    rng = np.random.default_rng(0)
    first, second = rng.standard_normal((2, 5, 7, 3), np.float32)
    flow, valid, terms = rng.uniform(-2, 2, (5, 7, 2)).astype(np.float32), rng.random((5, 7)) < 0.8, []
    flow[2, 2] = np.nan
    rows, columns = np.indices((5, 7))
    for y, x in np.ndindex(5, 7):
        u, v = np.array([x, y]) + flow[y, x]
        if y % 2 == x % 2 == 0 and valid[y, x] and 0 <= u <= 6 and 0 <= v <= 4:
            odds = np.exp(second @ first[y, x] / 0.5)
            target = np.maximum(1 - np.abs(columns - u), 0) * np.maximum(1 - np.abs(rows - v), 0)
            terms.append(-(target * np.log(odds / odds.sum())).sum())
    inputs = map(jnp.asarray, (first, second, flow, valid))
    loss, gradients = jax.value_and_grad(matching_loss, (0, 1))(*inputs, temperature=0.5, spacing=2)
    assert loss == pytest.approx(np.mean(terms), rel=1e-4)
    assert np.isfinite(gradients).all()
