"""The losses across views, on scenes whose depth and visibility are known."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxcorr import geometry, losses
from jaxcorr.geometry import Camera

SIZE = (5, 14)
MOVES = np.array([0.0, 1, -1, 2])  # With a focal length of 4, a point at depth d moves by 4 * move / d pixels.
RIG = Camera(np.tile(np.diag([4.0, 4, 1]), (4, 1, 1)), np.tile(np.eye(3), (4, 1, 1)), np.outer(MOVES, [1, 0, 0]))
seeds = st.integers(0, 2**32 - 1)


def squared(image1, image2):
    return ((image1 - image2) ** 2).sum(axis=-1)


def whole_shifts(rng):
    depth = rng.choice([1.0, 2.0, 4.0], SIZE)
    return depth, (np.arange(SIZE[1]) + 4 * MOVES[1:, None, None] / depth).astype(int)


@given(seeds)
def test_rendering_and_occlusion_match_a_loop(seed):
    depth, landing = whole_shifts(np.random.default_rng(seed))
    front, shown = np.zeros((3, *SIZE)), np.zeros((3, *SIZE), bool)
    for source, y, x in np.ndindex(shown.shape):
        front[source, y, x] = min(depth[y, landing[source, y] == x], default=0)
        rivals = depth[y, landing[source, y] == landing[source, y, x]]
        shown[source, y, x] = 0 <= landing[source, y, x] < SIZE[1] and depth[y, x] == rivals.min()
    rendered, hit = geometry.render_depth(depth, depth > 0, RIG.select(0), RIG.select(slice(1, None)))
    np.testing.assert_allclose(rendered, front)
    np.testing.assert_array_equal(hit, front > 0)
    np.testing.assert_array_equal(losses.unoccluded(depth, RIG), shown)


@given(seeds, st.sampled_from([1, 2]))
def test_synthesis_matches_a_loop(seed, best):
    rng = np.random.default_rng(seed)
    (depth, landing), images, visible = whole_shifts(rng), rng.random((4, *SIZE, 2)), rng.random((3, *SIZE)) < 0.7
    means = []
    for y, x in np.ndindex(SIZE):
        usable = [s for s in range(3) if visible[s, y, x] and 0 <= landing[s, y, x] < SIZE[1]]
        errors = sorted(squared(images[0, y, x], images[1 + s, y, landing[s, y, x]]) for s in usable)
        means += [np.mean(errors[:best])] if errors else []
    found = losses.synthesis_loss(*jax.device_put((images, RIG, depth, visible)), distance=squared, best=best)
    np.testing.assert_allclose(found, np.mean(means), rtol=1e-4)


@given(seeds)
def test_the_flow_loss_takes_the_best_visible_source(seed):
    rng = np.random.default_rng(seed)
    depth, misses, visible = rng.uniform(1, 4, SIZE), rng.normal(size=(3, *SIZE, 2)), rng.random((3, *SIZE)) < 0.5
    flows = (4 * MOVES[1:, None, None] / depth)[..., None] * [1, 0] + misses
    lowest = np.where(visible, np.linalg.norm(misses, axis=-1), np.inf).min(axis=0)
    found = losses.depth_flow_loss(*jax.device_put((RIG, depth, flows, visible)))
    np.testing.assert_allclose(found, lowest[visible.any(axis=0)].mean(), rtol=1e-4)


def test_the_gradient_of_synthesis_leads_to_the_true_depth():
    images = jnp.array(np.sin((np.arange(SIZE[1]) - 2 * MOVES[:, None, None]) / 3) * np.ones(SIZE))[..., None]
    slope = jax.jit(jax.grad(lambda d: losses.synthesis_loss(images, RIG, jnp.full(SIZE, d), distance=squared)))
    assert slope(1.7) < 0 < slope(2.4)


def test_a_single_flat_pixel_that_no_source_sees_costs_nothing():
    def total(depth):
        return losses.synthesis_loss(jnp.zeros((4, 1, 1, 3)), RIG, depth, losses.unoccluded(depth, RIG), best=1)

    assert jax.jit(jax.value_and_grad(total))(jnp.ones((1, 1))) == (0, 0)


def test_wrong_shapes_are_refused():
    with pytest.raises(ValueError, match="a flow for each of the 3 sources"):
        losses.depth_flow_loss(RIG, jnp.ones(SIZE), jnp.zeros((2, *SIZE, 2)))
    with pytest.raises(ValueError, match="one for each source"):
        losses.synthesis_loss(
            jnp.zeros((4, *SIZE, 2)), RIG, jnp.ones(SIZE), jnp.ones((1, *SIZE), bool), distance=squared
        )
