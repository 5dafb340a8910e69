"""Every public op under jit, vmap, pmap and grad."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads

from jaxcorr import ops

IMAGE, PLANE, FLOW, COST = (5, 6, 3), (5, 6), (5, 6, 2), (5, 6, 4)
SPAN = {"min_disparity": -1, "max_disparity": 3}


def case(name, *shapes, differentiable=True, call=None, **options):
    return pytest.param(call or functools.partial(getattr(ops, name), **options), shapes, differentiable, id=name)


CASES = [
    *(case(name, IMAGE) for name in ("box_filter", "gaussian_filter", "median_filter", "derivatives")),
    *(case(name, IMAGE) for name in ("to_float", "to_grey", "standard_grey")),
    *(case(name, IMAGE, FLOW) for name in ("warp", "splat", "sample")),
    *(case(f"{name}_volume", IMAGE, IMAGE, **SPAN) for name in ("sad", "ssd", "zncc", "feature")),
    *(case(name, COST) for name in ("winner_take_all", "soft_argmin", "entropy_confidence")),
    *(case(name, PLANE) for name in ("quadratic", "charbonnier", "huber", "lorentzian", "geman_mcclure")),
    case("contrast", (2, *IMAGE)),
    case("sample_at", IMAGE, PLANE, PLANE, interpolation="cubic"),
    case("resize", IMAGE, size=(3, 9)),
    case("resize_flow", FLOW, size=(3, 9)),
    case("resize_disparity", PLANE, size=(3, 9)),
    case("pyramid", IMAGE, levels=2),
    case("forward_backward_confidence", FLOW, FLOW),
    case("margin_confidence", COST, call=lambda cost: ops.margin_confidence(cost, ops.winner_take_all(cost))),
    case("penalty_weight", PLANE, call=functools.partial(ops.penalty_weight, ops.lorentzian)),
    case("fill_holes", PLANE, call=lambda values: ops.fill_holes(values, values > 0.5)),
    case("halve", IMAGE),
    case("brighten", (2, *IMAGE)),
    case("advance_flow", FLOW),
    case("convolve", IMAGE, call=lambda image: ops.convolve(image, jnp.arange(54.0).reshape(3, 3, 3, 2) / 54)),
    case("convex_upsample", FLOW, (5, 6, 36)),
    case("local_correlation", IMAGE, IMAGE, radius=1),
    case("correlation_pyramid", IMAGE, IMAGE, levels=2),
    case("lookup_window", (5, 6, 3, 4), FLOW, radius=1),
    case("lookup_pyramid", (5, 6, 3, 4), FLOW, call=lambda volume, points: ops.lookup_pyramid([volume] * 2, points)),
    case("lookup_features", IMAGE, IMAGE, FLOW, levels=2, radius=1),
    case("correlation_lookup", IMAGE, IMAGE, FLOW, call=lambda a, b, p: ops.correlation_lookup(a, b, levels=1)(p)),
    case("standard_channels", IMAGE),
    case("soft_hamming", IMAGE, IMAGE, size=3),
    case("superpixels", IMAGE, cell=2, differentiable=False),
    case("soft_census", IMAGE, size=3, softness=0.1),
    case("dense_sift", IMAGE, cell=1),
    case("daisy", IMAGE, radius=1.0, rings=1, petals=2, bins=2),
    case("zsad_volume", IMAGE, IMAGE, window=3, **SPAN),
    case("group_correlation", COST, COST, groups=2),
    case("probability_confidence", COST),
    case("soft_argmin_near_peak", COST, radius=1),
    case("enlarge", PLANE, stride=2),
    case("enlarge_channels", IMAGE, stride=2),
    *(case(name, IMAGE) for name in ("length", "unit_vectors")),
    case("warp_within", IMAGE, FLOW),
    case("local_convolution", FLOW, (5, 6, 9)),
    case("soft_argmin_2d", (5, 6, 9)),
    case("truncate_window", (5, 6, 9), call=lambda cost: jnp.exp(-ops.truncate_window(cost, 1))),
    case("over_window", IMAGE, call=lambda image: jnp.moveaxis(ops.over_window(jnp.square, image, 1), 0, -1)),
    case("convolve_deformable", IMAGE, (1, 3, 3, 2), (5, 6, 3, 2), (5, 6, 3)),
    case("convolve_up", IMAGE, call=lambda image: ops.convolve_up(image, jnp.arange(54.0).reshape(3, 3, 2, 3) / 54)),
    case("convolve_volume", (2, *IMAGE), call=lambda volume: ops.convolve_volume(volume, jnp.ones((3, 1, 3, 3, 1)))),
    case("cross_aggregate", COST, IMAGE, IMAGE, threshold=0.6, length=1),
    case("bilateral_filter", PLANE, PLANE, sigma=0.5, threshold=0.3),
    case("guided_median", PLANE, IMAGE, size=3),
    case("fill_mismatches", PLANE, PLANE, call=lambda values, right: ops.fill_mismatches(values, values > 0.5, right)),
    case(
        "forest_predict",
        IMAGE,
        differentiable=False,
        call=lambda x: ops.forest_predict(
            jnp.moveaxis(x, -1, 0), jnp.ones((1, 1)), jnp.full((1, 1), 0.5), jnp.eye(1, 2)
        ),
    ),
    case("exposure_ratio", IMAGE, IMAGE, differentiable=False),
    case("census", IMAGE, differentiable=False),
    case("census_volume", IMAGE, IMAGE, differentiable=False, **SPAN),
    case("right_disparity", COST, differentiable=False),
    case("left_right_check", PLANE, PLANE, differentiable=False, tolerance=0.3),
    case("forward_backward_check", FLOW, FLOW, differentiable=False),
    case("inside", FLOW, differentiable=False, height=1, width=1),
    case("remove_speckles", PLANE, differentiable=False, call=lambda v: ops.remove_speckles(v, v > 0.5, max_size=2)),
]


def draw(shapes, batch=()):
    rng = np.random.default_rng(0)
    return [jnp.asarray(rng.uniform(0.05, 0.95, batch + shape)) for shape in shapes]


def test_no_op_is_missing_here():
    others = {"CorrelationMode", "Framing", "Image", "Scalar", "batched", "pixel_grid"}
    assert set(ops.__all__) - {each.id for each in CASES} == others


@pytest.mark.parametrize(("op", "shapes", "differentiable"), CASES)
def test_batches_vmap_and_pmap_equal_single_samples(op, shapes, differentiable):
    batch = draw(shapes, (min(2, jax.local_device_count()),))
    expected = jax.tree.map(lambda *each: np.stack(each), *(op(*one) for one in zip(*batch, strict=True)))
    for mapped in (op, jax.jit(jax.vmap(op)), jax.pmap(op)):
        jax.tree.map(functools.partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-5), mapped(*batch), expected)


@pytest.mark.parametrize(("op", "shapes", "differentiable"), CASES)
def test_gradients(op, shapes, differentiable):
    if differentiable:
        with jax.enable_x64():
            check_grads(jax.jit(op), draw(shapes), order=1, modes=("rev",), eps=1e-6)

    def total(*inputs):
        return sum(leaf.astype(float).sum() for leaf in jax.tree.leaves(op(*inputs)))

    flat = [jnp.zeros(shape) for shape in shapes]
    assert all(np.isfinite(g).all() for g in jax.jit(jax.grad(total, range(len(flat))))(*flat))


def test_batch_axes_broadcast():
    images, flows = draw([(2, 1, *IMAGE), (3, *FLOW)])
    np.testing.assert_allclose(ops.warp(images, flows)[1, 2], ops.warp(images[1, 0], flows[2]), atol=1e-6)


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([IMAGE, (5, 6, 3)], r"warp needs flow of shape \(..., H, W, 2\), got \(5, 6, 3\)"),
        ([IMAGE, (6, 5, 2)], r"got \(6, 5, 2\) beside image \(5, 6, 3\)"),
        ([PLANE, FLOW], "needs image"),
        ([(2, *IMAGE), (3, *FLOW)], "cannot broadcast"),
    ],
)
def test_wrong_shapes_are_named(shapes, message):
    with pytest.raises(ValueError, match=message):
        ops.warp(*draw(shapes))
