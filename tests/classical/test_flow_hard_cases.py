"""Ordinary images that mislead a pyramid or a search. All have one size, so that each method compiles once."""

import functools

import cv2
import numpy as np
import pytest
import skimage.data

import jaxcorr
from jaxcorr import classical, ops

pytestmark = pytest.mark.full

Y, X = np.indices((200, 260, 1), np.float32)[:2]


def view(photo, dx=0, dy=0):
    photo = np.broadcast_to(np.atleast_3d(photo), (*photo.shape[:2], 3))
    return photo[50 - dy : 250 - dy, 60 - dx : 320 - dx].astype(np.float32)


def shoot(first, second, noise=1.5):
    rng = np.random.default_rng(0)
    return [
        np.rint(image + rng.normal(0, noise, image.shape)).clip(0, 255).astype(np.uint8) for image in (first, second)
    ]


def under_a_sky():
    return np.where(Y < 120, 140 + Y / 3, view(skimage.data.coffee()))


def tiles(period):
    return np.tile(cv2.GaussianBlur(skimage.data.grass(), (0, 0), 1)[:period, :period], (30, 30))


def particles():
    dots = cv2.GaussianBlur(np.float32(np.random.default_rng(1).random((300, 400)) < 0.08), (0, 0), 0.9)
    sheet = 30 + 20 * np.exp(-((X / 200) ** 2))
    return shoot(sheet * view(1 + dots), sheet * (1 + 0.2 * np.sin((X + Y) / 90)) * view(1 + dots, 6, -5), 1)


def grid():
    return view(np.where((np.indices((300, 400)) % 13 < 2).any(axis=0), 50, 200))


CASES = {
    "noise": (lambda: shoot(0 * grid() + 90, 0 * grid() + 90, 10), (0, 0)),
    "noisy sky": (lambda: shoot(under_a_sky(), under_a_sky(), 6), (0, 0)),
    "exposure": (lambda: shoot(under_a_sky(), 1.05 * under_a_sky()), (0, 0)),
    "flicker": (lambda: shoot(*(under_a_sky() * (1 + 0.07 * np.sin(Y / 15 + phase)) for phase in (0, 2))), (0, 0)),
    "slanted flicker": (
        lambda: shoot(*(under_a_sky() * (1 + 0.05 * np.sin((X + Y) / 16 + phase)) for phase in (0, 2))),
        (0, 0),
    ),
    "still grid": (lambda: shoot(grid(), grid(), 6), (0, 0)),
    "tiles": (lambda: shoot(view(tiles(20)), view(tiles(20), 2, 1)), (2, 1)),
    "uneven pulses": (particles, (6, -5)),
    "clipping": (lambda: shoot(view(skimage.data.chelsea()), 1.7 * view(skimage.data.chelsea(), -4, 3)), (-4, 3)),
}
epic_flow = functools.partial(classical.epic_flow, initial_flow=np.zeros((200, 260, 2), np.float32))
METHODS = {
    "epicflow": epic_flow,
    "variational": classical.variational_flow,
    "horn-schunck": classical.horn_schunck,
    "lucas-kanade": classical.lucas_kanade,
}


@pytest.mark.parametrize("method", METHODS)
def test_light_noise_and_patterns_do_not_mislead(method):
    errors = {
        name: np.linalg.norm(METHODS[method](*make()) - np.array(motion), axis=-1).mean()
        for name, (make, motion) in CASES.items()
    }
    assert max(errors.values()) < 0.5, errors


def with_an_object(side, corner=(90, 190)):
    first, second = (view(skimage.data.chelsea()) for _ in range(2))
    patch = skimage.data.astronaut()[corner[0] :, corner[1] :][:side, :side]
    first[70 : 70 + side, 60 : 60 + side] = second[90 : 90 + side, 100 : 100 + side] = patch
    return shoot(first, second)


def test_the_default_keeps_most_small_fast_objects():
    flows = [epic_flow(*with_an_object(24, (40 * i, 60 + 30 * i)))[70:94, 60:84] for i in range(1, 11)]
    assert (np.median(np.linalg.norm(np.stack(flows) - [40, 20], axis=-1), axis=(1, 2)) < 0.5).mean() >= 0.8


def test_where_motion_is_small_the_matches_change_nothing():
    pair = CASES["noisy sky"][0]()
    assert np.abs(epic_flow(*pair) - classical.variational_flow(*pair)).mean() < 0.01


def test_an_initial_flow_decides_between_the_periods_of_a_pattern():
    flow = epic_flow(*CASES["tiles"][0](), initial_flow=np.full((200, 260, 2), [21, 0], np.float32))
    np.testing.assert_allclose(np.median(flow, axis=(0, 1)), (22, 1), atol=0.2)


def test_motion_boundaries_have_no_combs():
    first, second = view(skimage.data.coffee()), view(skimage.data.coffee(), -3, 0)
    for frame, dx, dy in ((first, 0, 0), (second, 12, 7)):
        np.copyto(frame, view(skimage.data.chelsea(), dx, dy), where=np.hypot(X - 120 - dx, Y - 100 - dy) < 60)
    flow = np.asarray(classical.variational_flow(*shoot(first, second)))
    for steps in (np.diff(flow, axis=0), np.diff(flow, axis=1).swapaxes(0, 1)):
        assert (steps[1:] * steps[:-1] < -1).any(axis=-1).sum() < 20


class TestConfidence:
    """Every flow here passes the forward-backward check."""

    @staticmethod
    def valid(pair, motion):
        flow = np.broadcast_to(np.float32(motion), (200, 260, 2))
        assert ops.forward_backward_check(flow, -flow)[30:-30, 30:-30].all()
        return np.asarray(classical.flow_confidence(*pair, flow, -flow) >= 0.5)

    def test_a_lost_object_is_not_valid_and_its_backdrop_is(self):
        valid = self.valid(with_an_object(24), (0, 0))
        assert valid[70:94, 60:84].mean() < 0.1
        assert valid[130:].mean() > 0.9

    def test_a_period_off_is_not_valid(self):
        assert self.valid(CASES["tiles"][0](), (22, 1)).mean() < 0.02

    def test_a_blank_sky_is_not_valid_but_texture_in_changed_light_is(self):
        valid = self.valid(CASES["flicker"][0](), (0, 0))
        assert valid[:80].mean() < 0.02
        assert valid[130:].mean() > 0.9


def test_still_asphalt_stays_still(samples):
    clip = samples / "video/intel_sample_videos/car-detection.mp4"
    frames = [frame[232:, 400:660] for frame in jaxcorr.io.read_video(clip, start=97, stop=100)]
    for method in (epic_flow, classical.variational_flow):
        assert (np.linalg.norm(method(*frames[:2]), axis=-1) > 3).mean() < 0.02
