import cv2
import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from experiments.benchmarks import tracking
from jaxcorr.classical import corner_strength, empty_tracks, find_corners, track_points, update_tracks

HEIGHT, WIDTH = 48, 64
GRID = np.stack(np.meshgrid(np.linspace(18.3, 45.4, 4), np.linspace(16.2, 31.6, 3)), axis=-1).reshape(-1, 2)


def waves(shift=(0, 0), linear=((1, 0), (0, 1)), seed=0):
    """A texture after an exact motion about the frame's middle, with no interpolation."""
    rng, middle = np.random.default_rng(seed), np.array([WIDTH, HEIGHT]) / 2
    pixels = np.stack(np.meshgrid(np.arange(WIDTH), np.arange(HEIGHT)), axis=-1)
    source = (pixels - middle - shift) @ np.linalg.inv(linear).T
    angle, frequency, phase = rng.uniform(0, 7, 60), np.geomspace(0.05, 1, 60), rng.uniform(0, 7, 60)
    return (0.5 + np.sin(source @ (frequency * [np.cos(angle), np.sin(angle)]) + phase).sum(-1) / 50).astype("f4")


def distances(first, second):
    return np.abs(np.asarray(first)[:, None] - np.asarray(second)).max(axis=-1)


@pytest.mark.parametrize("detector", ["shi-tomasi", "harris"])
def test_the_strength_comes_from_the_eigenvalues_of_the_windows_slopes(detector):
    slopes = np.stack(np.gradient(waves().astype(float)), axis=-1)
    bell = cv2.getGaussianKernel(11, 1.5)
    strength = np.asarray(corner_strength(waves(), detector=detector))
    for y, x in ((6, 9), (20, 50), (41, 30)):
        window = slopes[y - 5 : y + 6, x - 5 : x + 6]
        low, high = np.linalg.eigvalsh(np.einsum("yx,yxi,yxj->ij", bell @ bell.T, window, window))
        expected = low if detector == "shi-tomasi" else low * high - 0.04 * (low + high) ** 2
        np.testing.assert_allclose(strength[y, x], expected, rtol=1e-3)


@pytest.mark.parametrize("detector", ["shi-tomasi", "harris"])
def test_a_chessboard_has_one_corner_on_each_crossing_and_an_edge_has_none(detector):
    y, x = np.indices((HEIGHT, WIDTH))
    positions, valid = find_corners(((x // 16 + y // 16) % 2).astype("f4"), 12, detector=detector)
    crossings = [(x - 0.5, y - 0.5) for x in (16, 32, 48) for y in (16, 32)]
    assert valid.sum() == 6
    assert (distances(crossings, positions[:6]).min(axis=1) <= 1.5).all()
    assert not find_corners((x > 30).astype("f4"), 12, detector=detector).valid.any()


@given(seed=st.integers(0, 1000))
def test_corners_are_in_order_and_keep_their_distance(seed):
    image, avoid = waves(seed=seed), np.round(GRID[::4])
    positions, valid = jax.device_get(find_corners(image, 40, avoid=avoid))
    positions = positions[valid]
    assert len(positions) > 2
    assert (np.diff(np.asarray(corner_strength(image))[*positions.T[::-1].astype(int)]) < 1e-7).all()
    assert (distances(positions, positions) + 7 * np.eye(len(positions)) >= 7).all()
    assert distances(positions, avoid).min() >= 7


@given(dx=st.floats(-6, 6), dy=st.floats(-6, 6), brightness=st.floats(-0.1, 0.1))
def test_a_shift_is_found_whatever_the_brightness(dx, dy, brightness):
    positions, valid = track_points(waves(), waves((dx, dy)) + np.float32(brightness), GRID)
    assert valid.all()
    np.testing.assert_allclose(positions, GRID + np.array([dx, dy]), atol=0.1)


def test_windows_that_the_frame_cuts_are_exact_and_points_that_leave_it_are_lost():
    points = GRID.copy()
    points[:6] = [(2, 20), (58, 30), (30, 45), (62.5, 20), (-5, 3), (np.nan, 1e30)]
    positions, valid = track_points(waves(), waves((2.5, -1.25)), points)
    assert valid[:6].tolist() == [True] * 3 + [False] * 3
    assert np.isfinite(positions).all()
    np.testing.assert_allclose(positions[:3], points[:3] + np.array([2.5, -1.25]), atol=0.06)


def test_faint_still_points_are_not_dragged_along_by_a_bright_object():
    backdrop, points = waves(seed=1) / 10, GRID * [0.1, 1] + [5, 0]
    first, second = (np.where(np.arange(WIDTH) < 22 + dx, backdrop, waves((dx, 0))) for dx in (0, 6))
    positions, valid = track_points(first, second, points)
    assert valid.all()
    np.testing.assert_allclose(positions, points, atol=0.01)


def test_the_backward_check_alone_rejects_most_false_matches():
    checked, unchecked = (
        track_points(waves(), waves(seed=1), GRID, min_similarity=-1.0, tolerance=limit).valid for limit in (1.0, 1e9)
    )
    assert unchecked.sum() >= 8
    assert checked.sum() <= unchecked.sum() / 2


def test_affine_windows_follow_a_turn_and_a_zoom_that_shifted_ones_cannot():
    linear = 1.1 * np.array([[np.cos(0.2), -np.sin(0.2)], [np.sin(0.2), np.cos(0.2)]])
    middle, second = np.array([WIDTH, HEIGHT]) / 2, waves((1, 0), linear)
    truth = (GRID - middle) @ linear.T + middle + (1, 0)
    affine = track_points(waves(), second, GRID, motion="affine", tolerance=None)
    assert affine.valid.all()
    np.testing.assert_allclose(affine.positions, truth, atol=0.06)
    assert np.abs(track_points(waves(), second, GRID).positions - truth).max() > 0.3


def test_tracks_keep_their_ids_and_slots_are_refilled_with_new_ones():
    frames = [waves((-3.0 * time, 0.5 * time)) for time in range(16)]
    tracks, births, ended, last = empty_tracks(12), {}, set(), set()
    for time, frame in enumerate(frames):
        tracks = jax.device_get(update_tracks(tracks, frames[max(time - 1, 0)], frame))
        ids = tracks.ids[tracks.valid].tolist()
        assert len(set(ids)) == len(ids) and not ended & set(ids)
        assert (tracks.ids[~tracks.valid] == -1).all()
        for track, position in zip(ids, tracks.positions[tracks.valid], strict=True):
            born, start = births.setdefault(track, (time, position))
            np.testing.assert_allclose(position, start + (time - born) * np.array([-3, 0.5]), atol=0.3)
        ended, last = ended | (last - set(ids)), set(ids)
    assert sorted(births) == list(range(tracks.started))
    assert {born for born, _ in births.values()} == {0, 5, 10, 15}
    assert len(ended) > 3


@given(seed=st.integers(1, 1000))
def test_a_cut_ends_all_tracks_and_starts_new_ones_at_once(seed):
    before = update_tracks(empty_tracks(12), waves(), waves())
    after = update_tracks(before, waves(), waves(seed=seed))
    assert before.valid.sum() > 5 and after.valid.any()
    assert after.ids[after.valid].min() == before.started


def test_flat_frames_end_all_tracks_and_start_none():
    tracks = update_tracks(empty_tracks(12), waves(), waves())
    for last in (waves(), 0 * waves()):
        tracks = update_tracks(tracks, last, 0 * waves())
        assert not tracks.valid.any() and np.isfinite(tracks.positions).all()


@pytest.mark.full
@pytest.mark.parametrize(("size", "motion"), [((1, 1), "translation"), ((8, 8), "affine"), ((3, 200), "translation")])
def test_tiny_frames_give_finite_tracks(size, motion):
    first, second = np.random.default_rng(0).random((2, *size), "f4")
    tracks = update_tracks(empty_tracks(4)._replace(valid=np.ones(4, bool)), first, second, motion=motion)
    assert np.isfinite(tracks.positions).all()


@pytest.mark.full
def test_a_batch_of_clips_equals_each_alone():
    frames = np.stack([[waves((step, 0), seed=seed) for seed in (0, 1)] for step in (0, 2)])[..., None]
    both = update_tracks(update_tracks(empty_tracks(12), frames[0], frames[0]), *frames)
    first, second = frames[:, 1, ..., 0]
    alone = update_tracks(update_tracks(empty_tracks(12), first, first), first, second)
    for own, expected in zip(both, alone, strict=True):
        np.testing.assert_allclose(own[1], expected, atol=1e-3)


@pytest.mark.parametrize(
    "option",
    [{"window": 4}, {"window": 1}, {"levels": 0}, {"detect_every": 0}, {"spacing": 0}],
)
def test_bad_options_are_refused(option):
    with pytest.raises(ValueError, match=next(iter(option)).removesuffix("s")):
        update_tracks(empty_tracks(12), waves(), waves(), **option)


@pytest.mark.full
@pytest.mark.optimised
def test_the_median_error_is_no_higher_than_opencvs(samples):
    for chosen in tracking.cases(samples).values():
        ours, theirs = (
            tracking.errors(tracking.TRACKERS[n], chosen) for n in ("`track_points`", "OpenCV, its defaults")
        )
        assert np.median(ours) <= np.median(theirs)
