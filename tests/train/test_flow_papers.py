import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcorr
from jaxcorr import losses, ops, train
from jaxcorr.registry import find_method
from jaxcorr.results import Prediction
from jaxcorr.train.flow import Pair

MOTION, SIDE = np.float32([3, -4]), 64
PYRAMID = (6, 5, 4, 3, 2, 0)
# The levels of the estimates, and of each of the drafts.
LEVELS = {
    "flownets": [PYRAMID],
    "flownet2": [(2, 1, 0), *[PYRAMID] * 4],
    "spynet": [(5, 4, 3, 2, 1, 0)],
    "liteflownet": [(5, 4, 3, 2, 1, 0), *[(5, 4, 3, 2, 1)] * 2],
    "irr-pwc": [(6, 5, 4, 3, 2, 1, 0), PYRAMID[:-1]],
    "maskflownet": [PYRAMID] * 2,
    "vcn": [PYRAMID],
    "dicl": [PYRAMID, PYRAMID[:-1]],
}


@pytest.mark.parametrize("name", LEVELS)
def test_every_level_is_pulled_towards_the_truth_and_unknown_truth_is_harmless(name):
    def maps(levels, value):
        return tuple(jnp.full((1, SIDE >> level, SIDE >> level, len(value)), value / 2**level) for level in levels)

    flow = np.tile(MOTION, (1, SIDE, SIDE, 1))
    flow[:, :3] = np.nan
    batch = Pair(jnp.zeros((1, 2, SIDE, SIDE, 3)), jnp.asarray(flow), jnp.isfinite(flow[..., 0]))
    logits = maps(range(6, -1, -1), np.zeros(1, np.float32))
    others = {"occlusion_logits": logits, "occlusion_drafts": logits[:5], "out_of_range": logits[:5]}

    def loss(pyramids):
        def model(*_, **__):
            return Prediction(pyramids[0], {"drafts": pyramids[1:]} | others)

        model.framing = ops.Framing()
        return train.paper_loss(find_method(name).function)(model, batch, None, None)[0]

    gradients = jax.jit(jax.grad(loss))(tuple(maps(levels, MOTION / 2) for levels in LEVELS[name]))
    for pyramid, levels in zip(gradients, LEVELS[name], strict=True):
        learned = len(levels) if name in ("spynet", "irr-pwc") else 5  # The rest are enlarged copies.
        for gradient in pyramid[:learned]:
            total = gradient.sum(axis=(0, 1, 2))
            np.testing.assert_array_equal(np.sign(total), -np.sign(MOTION))


def test_upsampled_loss_is_the_weighted_error_at_full_size():
    truth, valid = np.tile(MOTION, (2, 8, 12, 1)), np.ones((2, 8, 12), bool)
    truth[:, 0], valid[:, 0] = 99, False
    estimates = [jnp.zeros((2, 2, 3, 2)), jnp.tile(MOTION / 4, (2, 4, 6, 1))]
    found = losses.upsampled_loss(estimates, jnp.asarray(truth), jnp.asarray(valid), weights=(0.5, 2))
    assert found == pytest.approx(0.5 * 5 + 2 * 2.5)


def test_balanced_loss_follows_both_papers():
    rng = np.random.default_rng(0)
    logits, truth = rng.normal(size=(5, 6)).astype(np.float32), rng.random((5, 6)) < 0.2
    chance, share = 1 / (1 + np.exp(-logits)), truth.mean()
    missed, invented = -np.log(chance[truth]).sum(), -np.log(1 - chance[~truth]).sum()
    arrays = jnp.asarray(logits), jnp.asarray(truth)
    assert losses.balanced_loss(*arrays) == pytest.approx(((1 - share) * missed + share * invented) / 30, rel=1e-5)
    irr = missed / (truth + chance).sum() + invented / (2 - truth - chance).sum()
    assert losses.balanced_loss(*arrays, with_predictions=True) == pytest.approx(irr / 2, rel=1e-5)


def test_unmatched_pixels_are_those_that_leave_or_are_covered():
    first, second = np.zeros((2, 1, 6, 3), np.float32)
    second[0, 3] = 1
    assert losses.unmatched(first, second, np.tile(np.float32([1, 0]), (1, 6, 1)))[0].tolist() == [0, 0, 1, 0, 0, 1]


@pytest.mark.full
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.rare] * (name != "spynet")) for name in ["flownetc", *LEVELS]]
)
def test_the_recipe_trains_each(name, tmp_path):
    crop = (max(find_method(name).function.framing.stride, 32),) * 2
    trained = train.fit("flow_network", tmp_path, method=name, steps=2, batch_size=2, crop=crop, remat=True)
    start = jaxcorr.load(name, weights="random").variables["params"]
    changed = jax.tree.map(lambda a, b: bool((a != b).any()), jax.device_get(trained.variables["params"]), start)
    assert np.mean(jax.tree.leaves(changed)) > 0.9
