import cv2
import numpy as np
import pytest

import jaxcorr
from jaxcorr import io
from jaxcorr.data import open_footage
from jaxcorr.train import footage as feeds
from jaxcorr.train import labels


def scene(seed):
    """Detail of every scale, as a photo has. All scenes have the same colours, so no histogram tells them apart."""
    rng = np.random.default_rng(seed)
    octaves = (cv2.resize(rng.normal(size=(2 * n, 6 * n, 3)), (400, 120)) / n**0.5 for n in (2, 4, 8, 16, 32))
    return 128 + 50 * sum(octaves)


def shot(seed, positions, gains=None):
    picture, gains = scene(seed), gains or [1] * len(positions)
    frames = (gain * picture[:, x : x + 160] for x, gain in zip(positions, gains, strict=True))
    return [frame.clip(0, 255).astype(np.uint8) for frame in frames]


def cuts(frames, folder, /, **options):
    for number, frame in enumerate(frames):
        io.write_image(folder / f"{number}.png", frame)
    return [window.first for window in open_footage(folder, **options) if window.has_cut()]


STEADY = range(0, 12, 3)


@pytest.mark.parametrize(
    "frames",
    [
        pytest.param(lambda: shot(0, [0, 1, 2, 60, 120, 180, 181, 182]), id="whip pan"),
        pytest.param(lambda: shot(0, range(7), [1, 1, 1, 99, 1, 1, 1]), id="flash"),
        pytest.param(lambda: shot(0, range(8), [1, 1, 1, 99, 99, 1, 1, 1]), id="long flash"),
        pytest.param(lambda: shot(0, range(9), [0.1] * 3 + [1] * 3 + [2] * 3), id="exposure"),
        pytest.param(lambda: shot(0, [0, 240]), id="two frames that share nothing"),
        pytest.param(lambda: [shot(seed, [0])[0] for seed in range(5)], id="nothing ever matches"),
        pytest.param(lambda: shot(0, STEADY, [0] * 4), id="black"),
    ],
)
def test_what_is_no_cut(frames, tmp_path):
    assert cuts(frames(), tmp_path) == []


@pytest.mark.parametrize("bars", [0, 30])
def test_cuts_are_found_also_at_the_ends_and_when_a_shot_comes_back(bars, tmp_path):
    frames = shot(0, [0]) + shot(1, [0, 40, 80, 120]) + shot(2, STEADY) + shot(1, STEADY) + shot(3, [0])
    assert cuts([np.pad(frame, [(bars, bars), (0, 0), (0, 0)]) for frame in frames], tmp_path) == [0, 4, 8, 12]


def test_every_triple_across_a_cut_has_it_at_any_stride(tmp_path):
    assert cuts(shot(0, range(8)) + shot(1, range(8)), tmp_path, frames=3, stride=2) == [2, 3]


def test_training_draws_another_window_for_one_across_a_cut_and_for_no_other(tmp_path):
    io.write_video(tmp_path / "film.mp4", shot(0, STEADY, [0.4] * 4) + shot(1, STEADY))
    footage = open_footage(tmp_path / "film.mp4")
    assert len(footage) == 7
    for window in footage:
        rng = np.random.default_rng(0)
        first, second = feeds._read(footage, window, rng)
        assert first.mean() == pytest.approx(second.mean(), rel=0.1)
        assert (rng.random() == np.random.default_rng(0).random()) == (window.first != 3)


def test_no_pseudo_label_is_made_from_frames_across_a_cut(tmp_path, monkeypatch):
    monkeypatch.setattr(labels, "label", lambda *_: (np.zeros((120, 160, 2)), np.ones((120, 160), bool)))
    assert cuts(shot(0, STEADY) + shot(1, STEADY), tmp_path / "film") == [3]
    pairs = labels.label_footage(jaxcorr.load("variational"), open_footage(tmp_path / "film", frames=3), tmp_path / "l")
    assert [sample.name[0] for sample in pairs.samples] == ["1", "2", "5", "6"]


def test_footage_whose_every_window_has_a_cut_is_named(tmp_path):
    assert cuts(shot(0, [0, 2]) + shot(1, [0]), tmp_path, frames=3) == [0]
    footage = open_footage(tmp_path, frames=3)
    with pytest.raises(ValueError, match="too few runs of 3 frames without a cut"):
        feeds._read(footage, footage[0], np.random.default_rng(0))


def test_real_shots_have_no_cut_until_they_are_joined(samples, tmp_path):
    sintel = samples / "flow/sintel/training/final"
    traffic = open_footage(samples / "video/intel_sample_videos/car-detection.mp4", stride=8, max_size=320).clips[0]
    assert cuts(traffic, tmp_path / "traffic") == []
    shots = (io.read_video(sintel / name, max_size=320) for name in ("alley_1", "market_5", "cave_2"))
    assert cuts([frame for own in shots for frame in own], tmp_path / "joined") == [2, 5]
