import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcorr
from jaxcorr import models, ops
from jaxcorr.data import synthetic


class Slopes(models.PyramidNetwork):
    """Exact on the ramp of brightness below, for any motion along it."""

    def estimate(self, first, second, keep_all):
        flow = (first - second)[..., :2] * jnp.array([100.0, 0.0])
        return models.Prediction((ops.resize_flow(flow, (2, 20)), flow), {})


@pytest.mark.parametrize("start", [0.0, 2.0, 5.5])
def test_an_initial_flow_leaves_the_rest_to_the_network(start):
    ramp = jnp.broadcast_to(jnp.arange(40.0)[:, None] / 100, (4, 40, 3))
    initial = jnp.broadcast_to(jnp.array([start, 0.0]), (4, 40, 2))
    coarse, fine = Slopes().apply({}, ramp + 0.03, ramp, initial_flow=initial, keep_all=True).estimates
    np.testing.assert_allclose(fine[:, :30, 0], 3, atol=1e-4)
    np.testing.assert_allclose(coarse[:, :14, 0], 1.5, atol=1e-4)


def test_a_method_without_an_occlusion_map_says_so():
    with pytest.raises(ValueError, match=r"estimates no occlusion.*unmatched"):
        jaxcorr.load("variational").occlusion(np.zeros((8, 8)), np.zeros((8, 8)))


@pytest.mark.rare
@pytest.mark.full
@pytest.mark.parametrize("name", ["irr-pwc", "vcn", "dicl"])
def test_the_extras_change_no_flow_and_samples_do_not_mix(name):
    estimator = jaxcorr.load(name, weights="random")
    pairs = ops.to_float(np.stack([synthetic.flow_pair(128, 128, seed=seed)[:2] for seed in range(2)], axis=1))
    run = jax.jit(estimator.model.apply, static_argnames="keep_all")
    batched = run(estimator.variables, *pairs, keep_all=True).estimates[-1]
    np.testing.assert_allclose(batched[1], estimator(*pairs[:, 1]).flow, atol=1e-3 * np.ptp(batched))
