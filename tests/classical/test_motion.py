import itertools

import cv2
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from experiments.benchmarks import motion
from jaxcorr import classical, geometry, metrics, ops
from jaxcorr.classical.top_matches import aggregate_candidates, top_matches
from jaxcorr.data import cards, synthetic

SIZE = (72, 96)


def length(vectors):
    return np.linalg.norm(vectors, axis=-1)


def texture(seed, size=SIZE):
    return cv2.GaussianBlur(np.random.default_rng(seed).random((*size, 3), "f4"), (0, 0), 1.2)


def test_the_aggregation_of_candidates_matches_a_loop():
    rng = np.random.default_rng(0)
    motions, scores = rng.integers(-3, 4, (3, 4, 5, 2)).astype("f4"), rng.random((3, 4, 5), "f4")
    current = scores
    for _ in range(4):
        last, current = current, np.zeros_like(scores)
        for y, x, k, dy, dx in np.ndindex(3, 4, 5, 3, 3):
            there = np.clip(y + dy - 1, 0, 2), np.clip(x + dx - 1, 0, 3)
            current[y, x, k] += last[there][abs(motions[there] - motions[y, x, k]).max(axis=1) <= 1].max(initial=0) / 9
    found = jax.jit(aggregate_candidates)(motions, scores)
    np.testing.assert_allclose(found, current + 0.1 * scores, atol=1e-6)


def test_neighbours_outvote_a_perfect_but_false_match():
    features = np.random.default_rng(0).normal(size=(12, 20, 32))
    features /= length(features)[..., None]
    moved = 0.8 * np.roll(features, (2, -5), (0, 1))
    moved[0, 14] = features[4, 12]

    def best(count):
        match = jax.jit(top_matches, static_argnames=("radius", "count"))
        return match(features, moved, ops.pixel_grid(12, 20), radius=6, count=count)[4, 12].round().tolist()

    assert (best(1), best(4)) == ([2, -4], [-5, 2])


def epipolar(first, second, *masks):
    """Always with two masks, so that it compiles once."""
    stack = np.zeros((2, *SIZE), bool)
    for index, mask in enumerate(masks):
        stack[index][mask] = True
    return np.asarray(classical.epipolar_flow(ops.to_float(first), ops.to_float(second), stack, labels=32))


@pytest.mark.full
@pytest.mark.optimised
class TestEpipolarFlow:
    def test_it_finds_parallax_also_where_it_leaves_the_frame(self):
        first, second, (truth, _) = synthetic.flow_pair(*SIZE, motion=(16, -6))
        error = length(epipolar(first, second) - truth)
        assert np.median(error) < 0.3 and np.median(error[:, -6:]) < 1

    @pytest.mark.parametrize("masked", [True, False])
    def test_an_object_may_leave_the_lines_of_the_background(self, masked):
        first, second, _ = synthetic.flow_pair(*SIZE, motion=(-8, 0))
        first[4:34, 4:34] = second[24:54, 6:36] = np.clip(1000 * (texture(1, (30, 30)) - 0.4), 0, 255)
        flow = epipolar(first, second, *[np.s_[4:34, 4:34]][:masked])
        assert np.median(length(flow[4:34, 4:34] - [2, 20])) < 0.5
        assert np.median(length(flow[24:48, 44:64] - [-8, 0])) < 0.5

    @pytest.mark.parametrize("turn", [(0.0, 0.0, 0.0), (0.03, -0.06, 0.05)])
    def test_a_pure_rotation_with_a_tiny_and_an_empty_mask(self, turn):
        camera = np.array([[100, 0, 48], [0, 100, 36], [0, 0, 1.0]])
        homography = camera @ cv2.Rodrigues(np.array(turn))[0] @ np.linalg.inv(camera)
        second = cv2.warpPerspective(texture(0), homography, SIZE[::-1], borderMode=cv2.BORDER_REFLECT)
        grid = np.asarray(ops.pixel_grid(*SIZE))
        truth = cv2.perspectiveTransform(grid, homography) - grid
        error = length(epipolar(texture(0), second, np.s_[30:33, 40:42]) - truth)
        assert error.mean() < 0.3 and error[30:33, 40:42].max() < 0.3

    def test_flat_images_do_not_move_and_a_cut_is_finite(self):
        flat = np.full((*SIZE, 3), 0.5, "f4")
        assert abs(epipolar(flat, flat, np.s_[:20])).max() < 0.01
        assert np.isfinite(epipolar(texture(0), texture(1), np.s_[:])).all()


def sliding(positions):
    """A square at these columns before a wall that moves one pixel a frame; the exact flows both ways."""
    wall, square = texture(0, (24, 64)), texture(1, (10, 10)) + 0.2
    frames = np.stack([np.roll(wall, time, axis=1) for time in range(len(positions))])
    forward, backward = (np.full((len(frames) - 1, 24, 64, 2), [sign, 0], "f4") for sign in (1, -1))
    for time, x in enumerate(positions):
        frames[time, 7:17, x : x + 10] = square
    for time, (x, then) in enumerate(itertools.pairwise(positions)):
        forward[time, 7:17, x : x + 10, 0], backward[time, 7:17, then : then + 10, 0] = then - x, x - then
    return frames, {"forward": forward, "backward": backward}


@pytest.mark.parametrize("positions", [(4, 8, 12, 16, 20, 24, 28), (4, 8, 12, 16, 20, 18, 16)], ids=["on", "back"])
def test_slow_flow_follows_points_behind_an_object_and_out_of_the_frame(positions):
    frames, flows = sliding(positions)
    result, end = classical.slow_flow(frames, **flows), positions[-1]
    truth, visible = np.full((24, 64, 2), [6.0, 0]), np.ones((24, 64), bool)
    visible[7:17, end - 6 : end + 4] = visible[:, -6:] = False
    visible[7:17, positions[-2] - 5 : positions[-2] + 5] = False  # The last step must be seen from its start.
    truth[7:17, 4:14, 0], visible[7:17, 4:14] = end - 4, True
    assert (length(result.flow - truth) < 0.5).mean() > 0.98 and length(result.flow - truth)[~visible].max() < 0.5
    assert np.median(length(result.flow - truth)[7:17, 4:14]) < 0.1 and (result.visible == visible).mean() > 0.98
    np.testing.assert_array_equal(result.image2, frames[-1])


def test_slow_flow_sees_nothing_after_a_cut():
    frames, flows = sliding(range(4, 11))
    frames[4:] = frames[4:, ::-1, ::-1] + 0.1
    assert classical.slow_flow(frames, **flows).visible.mean() < 0.05


@pytest.mark.full
def test_motion_blur_is_the_integral_over_the_exposure():
    frequency, x, flows = 0.5, np.arange(64.0), np.full((5, 8, 64, 2), [4.0, 0], "f4")
    frames = np.stack([np.tile(np.sin(frequency * (x - 4 * time)), (8, 1)) for time in range(6)])
    result = classical.slow_flow(frames, blur=1, forward=flows, backward=-flows)
    fading = np.sin(4 * frequency) / (4 * frequency)
    for image, time in ((result.image1, 1), (result.image2, 4)):
        np.testing.assert_allclose(image[:, 8:-8, 0], fading * frames[time, :, 8:-8], atol=0.02)
    np.testing.assert_allclose(result.flow[4, 20], [12, 0], atol=0.05)


@pytest.fixture(scope="module")
def scene():
    return jax.device_get(cards.moving_scene(jax.random.key(2), SIZE, shapes=2, movers=2, speed=4.0, disparity=10.0))


@pytest.mark.full
def test_the_truth_of_a_moving_scene_explains_its_images(scene):
    disparity = scene.intrinsics[0, 0] * scene.baseline / scene.depths[0]
    for other, flow in ((scene.left[1], scene.flow), (scene.right[0], np.dstack([-disparity, 0 * disparity]))):
        error, unmoved = (np.median(abs(ops.warp(other, own) - scene.left[0])) for own in (flow, 0 * flow))
        assert error < unmoved / 4
    arrival, moving = ops.warp(scene.depths[1][..., None], scene.flow)[..., 0], length(scene.independent) > 0
    assert 0.02 < moving.mean() < 0.5
    assert all(np.median(abs(arrival - scene.next_depth)[part]) < 1e-4 for part in (moving, ~moving))


def card_before_wall():
    """The camera steps 0.08 left, at a focal length of 100. The card also sinks by 0.1."""
    frames, depths = np.stack([texture(0), np.roll(texture(0), 2, axis=1)]), np.full((2, *SIZE), 4.0)
    forward, backward = (np.full((*SIZE, 2), [sign * 2, 0], "f4") for sign in (1, -1))
    before, after = np.s_[20:44, 30:54], np.s_[25:49, 34:58]
    frames[0][before] = frames[1][after] = texture(1, (24, 24)) + 0.2
    depths[0][before] = depths[1][after] = 2
    forward[before], backward[after] = (4, 5), (-4, -5)
    given = {"depth1": depths[0], "depth2": depths[1], "forward": forward, "backward": backward}
    return (*frames, np.array([[100.0, 0, 48], [0, 100, 36], [0, 0, 1]])), given


def test_scene_flow_splits_the_motion_and_fills_holes():
    arguments, given = card_before_wall()
    given["depth1"][60:64, 10:20], given["depth2"][4:8, 70:80] = np.nan, 0
    result, card = classical.scene_flow(*arguments, **given), given["depth1"] == 2
    np.testing.assert_allclose(result.rotation, np.eye(3), atol=1e-4)
    np.testing.assert_allclose(result.translation, [0.08, 0, 0], atol=1e-3)
    assert (result.moving == card).mean() > 0.98 and not result.valid[60:64, 10:20].any()
    outline = cv2.morphologyEx(card.astype("u1"), cv2.MORPH_GRADIENT, np.ones((9, 9))) > 0
    assert length(result.independent - card[..., None] * [0, 0.1, 0])[~outline].max() < 0.01
    np.testing.assert_allclose(result.flow[46:48, 36:50], given["forward"][46:48, 36:50], atol=0.01)  # Hidden.
    points = geometry.depth_to_points(result.depth1, geometry.Camera.at_origin(jnp.asarray(arguments[2])))
    moved = geometry.cameras.transform(result.rotation, points + result.independent) + result.translation
    np.testing.assert_allclose(moved, points + result.motion, atol=1e-4)


def test_scene_flow_without_any_depth_finds_no_motion():
    arguments, given = card_before_wall()
    result = classical.scene_flow(*arguments, **given | {"depth1": np.zeros(SIZE), "depth2": np.zeros(SIZE)})
    assert abs(result.motion).max() < 1e-5 and not result.valid.any()


def test_the_scene_flow_score_needs_both_3_pixels_and_5_percent():
    disparity, flow = jnp.array([[10.0, 10, 10, 100, 10]]), jnp.full((1, 5, 2), jnp.array([0, 10.0]))
    first, second = disparity + jnp.array([4, 0, 2, 4, 0]), disparity + jnp.array([0, -4, 0, 0, jnp.nan])
    wrong = metrics.scene_flow_outliers(first, second, flow.at[0, 2].add(2.5), disparity, disparity, flow)
    assert [np.flatnonzero(mask).tolist() for mask in wrong] == [[0], [1, 4], [2], [0, 1, 2, 4]]


@pytest.mark.full
def test_all_three_trace_with_batch_axes_and_keys():
    def run(images, depth, intrinsics, key):
        return (
            classical.epipolar_flow(images, images, depth > 0, key=key),
            classical.slow_flow(jnp.stack([images] * 2, axis=1)).flow,
            classical.scene_flow(images, images, intrinsics, depth1=depth, depth2=depth, key=key).flow,
        )

    flows = jax.eval_shape(run, np.zeros((2, 9, 11, 3), "u1"), np.ones((9, 11)), np.eye(3), jax.random.key(0))
    assert [flow.shape for flow in flows] == [(2, 9, 11, 2)] * 3


GREY, DEPTHS = np.zeros((8, 8)), {"depth1": np.ones((8, 8)), "depth2": np.ones((8, 8))}


@pytest.mark.parametrize(
    ("name", "arguments", "options", "message"),
    [
        ("epipolar_flow", (GREY, GREY), {"features1": np.zeros((3, 3, 4))}, "both features"),
        ("epipolar_flow", (GREY, GREY), {"labels": 1}, "labels"),
        ("epipolar_flow", (GREY, GREY, np.zeros((2, 4, 4), bool)), {}, "masks of shape"),
        ("slow_flow", (np.zeros((3, 8, 8)),), {"blur": 1}, "3 frames"),
        ("slow_flow", (np.zeros((3, 8, 8)),), {"forward": np.zeros((2, 8, 8, 2))}, "backward"),
        ("scene_flow", (GREY, GREY, np.eye(3)), {"right1": GREY, "right2": GREY}, "baseline"),
        ("scene_flow", (GREY, GREY, np.eye(3)), {"depth1": GREY}, "depth2"),
        ("scene_flow", (GREY, GREY, np.eye(3)), DEPTHS | {"baseline": -0.5}, "positive"),
        ("scene_flow", (GREY, GREY, np.eye(4)), DEPTHS, "intrinsics"),
    ],
)
def test_bad_input_is_named(name, arguments, options, message):
    with pytest.raises(ValueError, match=message):
        getattr(classical, name)(*arguments, **options)


@pytest.mark.full
@pytest.mark.rare
@pytest.mark.parametrize("size", [(1, 1), (8, 8), (3, 200)])
def test_tiny_identical_images_do_not_move(size):
    image = np.random.default_rng(0).integers(0, 255, size, np.uint8)
    stereo = classical.scene_flow(image, image, np.eye(3), right1=image, right2=image, baseline=1.0, max_disparity=4)
    assert all(np.isfinite(field).all() for field in stereo)
    for flow in (classical.epipolar_flow(image, image), classical.slow_flow(np.stack([image] * 3)).flow, stereo.flow):
        assert abs(flow).max() < 0.5


@pytest.mark.full
@pytest.mark.rare
@pytest.mark.optimised
def test_epipolar_flow_beats_the_variational_on_kitti(samples):
    _, (ours, plain), (masked, _) = (map(float, row[3:5]) for row in motion.epipolar_rows(samples))
    assert masked < 0.8 * plain and ours < plain


@pytest.mark.full
@pytest.mark.rare
@pytest.mark.optimised
def test_slow_flow_and_scene_flow_halve_the_error():
    rows = [*motion.slow_rows(4), *(row for row in motion.scene_rows(4) if row[2] == "Error in space")]
    assert len(rows) == 4 and all(float(row[3]) <= float(row[4]) / 2 for row in rows)


@pytest.mark.parametrize("depth", [0, 400])
def test_scene_flow_keeps_the_flow_of_a_mover_that_it_cannot_place(depth):
    arguments, given = card_before_wall()
    for name in ("depth1", "depth2"):
        given[name][given[name] == 2] = depth
    result, card = classical.scene_flow(*arguments, **given), np.s_[24:40, 34:50]
    np.testing.assert_allclose(result.flow[card], given["forward"][card], atol=0.01)
    assert not result.valid[card].any()
