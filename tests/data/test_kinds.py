import cv2
import numpy as np
import pytest

from jaxcorr import io
from jaxcorr.data import open_footage


def photo(number, seed=0):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=(64, 120, 3)), (0, 0), 1)
    return (128 + 100 * noise[:, 2 * number : 2 * number + 96]).clip(0, 255).astype(np.uint8)


def classes(number):
    y, x = np.indices((64, 96))
    return np.uint8([[0, 0, 0], [200, 0, 40], [0, 90, 250]])[(x + number) // 40 * (y > 20) % 3]


def depth(number):
    return photo(number)[..., 0].astype(np.uint16) * 20


def other(number):
    return photo(number, seed=1)


def write(root, kinds, count=4):
    for name, draw in kinds.items():
        for number in range(count):
            io.write_image(root / name.format(number, letter="abcdefgh"[number]), draw(number))


def used(footage):
    return [file.relative_to(footage.root).as_posix() for clip in footage.clips for file in clip.files]


@pytest.mark.parametrize(
    ("frames", "labels", "draw", "pattern"),
    [
        ("{}_rgb.png", "{}_seg.png", classes, "*_RGB.png"),
        ("{}.png", "{}_z.png", depth, "*[0-9].png"),
        ("shot_{}.png", "motion_{}.png", other, "shot_*"),
        ("a/colour/{}.png", "a/semantic/{}.png", classes, "colour/*"),
        ("{letter}.png", "{letter}_seg.png", classes, "?.png"),
        ("{}.ppm", "{}.png", classes, "*.ppm"),
    ],
)
def test_labels_under_unknown_names_are_refused_until_a_pattern_chooses(frames, labels, draw, pattern, tmp_path):
    write(tmp_path, {frames: photo, labels: draw})
    with pytest.raises(ValueError, match="choose the frames with a pattern") as refusal:
        open_footage(tmp_path)
    assert "\n" not in str(refusal.value)
    expected = [frames.format(number, letter="abcd"[number]) for number in range(4)]
    assert used(open_footage(tmp_path, pattern=pattern)) == expected


@pytest.mark.parametrize(
    "kinds",
    [
        {"{}_left.png": photo, "{}_right.png": lambda number: photo(number + 5)},
        {"{}_cam0.png": photo, "{}_cam1.png": other},
        {"a/{}.png": photo, "b/{}.png": lambda number: other(number)[..., 0]},
        {"a/{}.png": photo, "b/{}.png": lambda number: other(number) * np.uint8(number != 2)},
        {"a/{}.png": depth, "b/{}.png": depth},
    ],
)
def test_cameras_clips_and_a_black_frame_are_one_kind(kinds, tmp_path):
    write(tmp_path, kinds)
    assert len(open_footage(tmp_path)) == 6


def test_one_folder_of_labels_is_found_among_many_clips(tmp_path):
    write(tmp_path, {f"take{n}/{{}}.ppm": photo for n in range(100)} | {"take7/seg/{}.png": classes}, count=2)
    with pytest.raises(ValueError, match=r"seg/.\.png has flat colours"):
        open_footage(tmp_path)


def test_a_pattern_that_takes_everything_warns_and_one_that_takes_nothing_is_named(tmp_path):
    write(tmp_path, {"{}_rgb.png": photo, "{}_seg.png": classes})
    with pytest.warns(UserWarning, match="takes several kinds of image"):
        assert len(open_footage(tmp_path, pattern="*")) == 6
    with pytest.raises(ValueError, match=r"no video or series of images named like '\*\.jpg'"):
        open_footage(tmp_path, pattern="*.jpg")
