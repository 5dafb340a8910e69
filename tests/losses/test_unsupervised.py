"""Each loss without truth, against NumPy loops that share no code with it."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.test_util import check_grads
from skimage.metrics import structural_similarity

from jaxcorr import losses, ops
from jaxcorr.data import layered

H, W = 6, 9
seeds = st.integers(0, 2**16)


def draw(seed, *shapes):
    rng = np.random.default_rng(seed)
    return [rng.random(shape, np.float32) for shape in shapes]


def read(image, x, y):
    """Bilinearly, with the edge repeated."""
    tents = (
        np.maximum(1 - abs(np.clip(at, 0, n - 1) - np.arange(n)), 0) for at, n in zip((y, x), image.shape, strict=False)
    )
    return np.einsum("y,x,yxc->c", *tents, image)


def pulled(image, flow, origin=(0, 0)):
    warped, inside = np.zeros((*flow.shape[:2], image.shape[-1])), np.zeros(flow.shape[:2], bool)
    for y, x in np.ndindex(inside.shape):
        u, v = flow[y, x] + (x, y) + origin
        warped[y, x] = read(image, u, v)
        inside[y, x] = -0.5 <= u <= image.shape[1] - 0.5 and -0.5 <= v <= image.shape[0] - 0.5
    return warped, inside


def charbonnier(a, b, epsilon=1e-3, exponent=0.5):
    return (((a - b) ** 2 + epsilon**2) ** exponent - epsilon ** (2 * exponent)).mean(axis=-1)


def census(a, b):
    greys, total = [255 * image.astype(float) @ [0.299, 0.587, 0.114] for image in (a, b)], np.zeros(a.shape[:2])
    for y, x in np.ndindex(total.shape):
        steps = [grey[max(y - 3, 0) : y + 4, max(x - 3, 0) : x + 4] - grey[y, x] for grey in greys]
        squares = np.subtract(*(step / np.sqrt(0.81 + step**2) for step in steps)) ** 2
        total[y, x] = (squares / (0.1 + squares)).sum()
    return (total + 0.01) ** 0.4


def ssim(a, b):
    options = {"win_size": 3, "data_range": 1, "channel_axis": -1, "use_sample_covariance": False, "full": True}
    return (1 - structural_similarity(a.astype(float), b.astype(float), **options)[1].mean(axis=-1)) / 2


def slopes(a, b):
    d = np.pad(a - b, [(1, 1), (1, 1), (0, 0)], "edge") / 2
    return charbonnier(d[1:-1, 2:], d[1:-1, :-2]) + charbonnier(d[2:, 1:-1], d[:-2, 1:-1])


general = {"epsilon": 0.01, "exponent": 0.45}
DISTANCES = {
    "charbonnier": (
        functools.partial(losses.charbonnier_distance, **general),
        functools.partial(charbonnier, **general),
    ),
    "census": (losses.census_distance, census),
    "ssim": (losses.ssim_distance, ssim),
    "gradient": (losses.gradient_distance, slopes),
    "robust": (losses.robust_distance, lambda a, b: ((abs(a - b) + 0.01) ** 0.4).sum(axis=-1)),
}


@pytest.mark.parametrize("name", DISTANCES)
@given(seed=seeds, contrast=st.sampled_from([0.02, 1.0]))
def test_the_photometric_loss_of_a_crop_in_its_full_image(name, seed, contrast):
    ours, plain = DISTANCES[name]
    first, second, flow, visible = draw(seed, (2, H, W, 3), (2, H + 3, W + 4, 3), (2, H, W, 2), (2, H, W))
    first, second, flow, origin = contrast * first, contrast * second, 10 * flow - 5, np.array([3.0, 1.0])
    expected = []
    for one in range(2):
        warped, inside = pulled(second[one], flow[one], origin)
        expected.append(np.average(plain(first[one], warped), weights=visible[one] * inside))
    found = losses.photometric_loss(
        *map(jnp.asarray, (first, second, flow, visible)), distance=ours, origin=jnp.array(origin)
    )
    np.testing.assert_allclose(found, np.mean(expected), rtol=1e-3)


def test_the_written_out_gradient_of_the_census():
    with jax.enable_x64():
        images = [jnp.asarray(0.02 * image, float) for image in draw(0, (H, W, 3), (H, W, 3))]
        check_grads(functools.partial(ops.soft_hamming, size=5), images, order=1, modes=["rev"], eps=1e-7)


@pytest.mark.parametrize("order", [1, 2])
@given(seed=seeds)
def test_smoothness(order, seed):
    image, flow = draw(seed, (H, W, 3), (H, W, 2))
    terms = {(0, 1): [], (1, 0): []}
    for (dy, dx), own in terms.items():
        for y, x in np.ndindex(H - order * dy, W - order * dx):
            f = [flow[y + i * dy, x + i * dx] for i in range(order + 1)]
            weight = np.exp(-5 * abs(image[y + order * dy, x + order * dx] - image[y, x]).mean())
            own.append(weight * charbonnier(f[1] - f[0], 0 if order == 1 else f[2] - f[1]))
    found = losses.smoothness_loss(jnp.array(image), jnp.array(flow), order=order, edge=5.0)
    np.testing.assert_allclose(found, np.mean([np.mean(own) for own in terms.values()]), rtol=1e-4)


def test_a_coarse_flow_may_jump_at_the_edge_of_a_larger_image():
    image = jnp.zeros((32, 64, 3)).at[:, 32:].set(1)
    on_edge, elsewhere = (losses.smoothness_loss(image, jnp.zeros((4, 8, 2)).at[:, x:].set(3)) for x in (4, 1))
    assert on_edge < 1e-6 < 0.2 < elsewhere


@given(seeds)
def test_the_masks(seed):
    forward, backward = (3 * flow - 1.5 for flow in draw(seed, (H, W, 2), (H, W, 2)))
    landed = np.zeros((H, W))
    for y, x in np.ndindex(H, W):
        u, v = backward[y, x] + (x, y)
        landed += np.outer(np.maximum(1 - abs(v - np.arange(H)), 0), np.maximum(1 - abs(u - np.arange(W)), 0))
    returning, stays = pulled(backward, forward)
    error = ((forward + returning) ** 2).sum(axis=-1)
    agrees = error <= 0.01 * (forward**2 + returning**2).sum(axis=-1) + 0.5
    for method, shown in {"range-map": np.minimum(landed, 1), "forward-backward": agrees, "none": 1}.items():
        mask = functools.partial(losses.visibility, forward, backward, method)
        np.testing.assert_allclose(mask(), shown * stays, atol=1e-5)
        np.testing.assert_allclose(mask(beyond=True), np.where(stays, shown, 1), atol=1e-5)
        np.testing.assert_array_equal(mask(active=False), stays)
    np.testing.assert_allclose(losses.consistency(forward, backward, 2.0), np.exp(-error / 4) * stays, atol=1e-5)


@pytest.mark.parametrize("method", ["range-map", "forward-backward"])
def test_masks_from_exact_flows_find_the_occlusions(method):
    scenes = jax.vmap(lambda key: layered.flow_scene(key, (96, 128), frames=3))(jax.random.split(jax.random.key(0), 8))
    # Points keep their velocity, so the way back is the next flow, reversed.
    found = losses.visibility(scenes.flow[:, 0], -scenes.flow[:, 1], method) < 0.5
    hidden = ~scenes.visible[:, 0]
    assert 2 * (found & hidden).sum() / (found.sum() + hidden.sum()) > 0.85


@given(seeds)
def test_distillation_over_updates(seed):
    students, teacher, weights = draw(seed, (3, 2, H, W, 2), (2, H, W, 2), (2, H, W))
    loss = functools.partial(losses.distillation_loss, teacher=jnp.array(teacher), weights=jnp.array(weights))
    expected = np.dot([(charbonnier(student, teacher) * weights).mean() for student in students], [0.49, 0.7, 1])
    np.testing.assert_allclose(losses.over_updates(loss, jnp.array(students), gamma=0.7), expected, rtol=1e-4)


def test_the_students_view_of_a_flow_still_leads_to_the_match():
    first, shift = ops.pixel_grid(16, 24), jnp.array([2.0, -1.0])  # Each pixel's colour is its position.
    view = functools.partial(losses.inner_crop, margins=(4, 3))
    flow = view(jnp.broadcast_to(shift, first.shape), is_flow=True)
    np.testing.assert_allclose(ops.warp(view(first - shift), flow)[4:-4, 4:-4], view(first)[4:-4, 4:-4], atol=1e-4)
    np.testing.assert_array_equal(view(first, enlarge=False), first[4:12, 3:21])
    with pytest.raises(ValueError, match="leave nothing"):
        losses.inner_crop(first, (8, 0))


@given(seeds)
def test_three_frames(seed):
    frames, flows, share = draw(seed, (3, H, W, 3), (2, H, W, 2), (H, W))
    (past, future), shares, expected = 4 * flows - 2, jnp.stack([share, 1 - share], axis=-1), 0
    for other, flow, weight in ((frames[0], past, share), (frames[2], future, 1 - share)):
        warped, inside = pulled(other, flow)
        expected += (weight * np.where(inside, charbonnier(frames[1], warped), 0.1)).mean()
    flows = jnp.array(past), jnp.array(future)
    np.testing.assert_allclose(losses.three_frame_loss(jnp.array(frames), *flows, shares), expected, rtol=1e-4)
    np.testing.assert_allclose(losses.occlusion_prior(shares), ((share - 0.5) ** 2).mean(), rtol=1e-4)
    np.testing.assert_allclose(losses.constant_velocity_loss(*flows), np.hypot(*(past + future).T).mean(), rtol=1e-4)


LOSSES = {
    **{
        name: lambda a, b, flow, mask, distance=ours: losses.photometric_loss(a, b, flow, mask, distance=distance)
        for name, (ours, _) in DISTANCES.items()
    },
    "distillation": lambda a, b, flow, mask: losses.distillation_loss(flow, b[..., :2] - a[..., :2], mask),
    "first order": lambda a, b, flow, mask: losses.smoothness_loss(a, flow),
    "second order": lambda a, b, flow, mask: losses.smoothness_loss(a, flow, order=2),
    "three frames": lambda a, b, flow, mask: losses.three_frame_loss(jnp.stack([b, a, b]), -flow, flow, flow + 0.5),
    "prior": lambda a, b, flow, mask: losses.occlusion_prior(flow + 0.5),
    "velocity": lambda a, b, flow, mask: losses.constant_velocity_loss(-flow, flow),
}


@pytest.mark.parametrize("name", LOSSES)
def test_gradients_are_finite_on_flat_identical_and_masked_input(name):
    gradient = jax.jit(jax.value_and_grad(LOSSES[name], (0, 1, 2, 3)))
    (image, other), still, everything = draw(0, (H, W, 3), (H, W, 3)), np.zeros((H, W, 2), "f4"), np.ones((H, W), "f4")
    cases = [(0 * image, 0 * image, still, everything), (image, image, still, everything)]
    cases += [(image, other, still + 1e6, everything), (image, other, still + 0.3, 0 * everything)]
    for case in cases:
        value, gradients = gradient(*case)
        assert all(np.isfinite(array).all() for array in (value, *gradients))
        assert not gradients[3].any()
    if name in (*DISTANCES, "distillation"):
        assert value == 0
        assert not gradients[2].any()


def test_no_gradient_reaches_a_mask_or_a_teacher():
    def total(forward, backward):
        masks = [losses.visibility(forward, backward), losses.consistency(forward, backward, 1.0)]
        return sum(mask.sum() for mask in masks) + losses.distillation_loss(jnp.zeros((H, W, 2)), forward)

    assert not np.any(jax.jit(jax.grad(total, (0, 1)))(*draw(0, (H, W, 2), (H, W, 2))))
