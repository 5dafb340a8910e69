import itertools
import struct

import av
import cv2
import numpy as np
import pytest

from jaxcorr import io
from jaxcorr.data import synthetic

SCENE = synthetic.flow_pair(48, 160)[0]
FRAMES = np.stack([SCENE[:, 2 * i : 2 * i + 64] for i in range(40)])


def encode(path, frames=FRAMES, codec="h264", settings=(), **options):
    quality = {"crf": "5"} if codec == "h264" else {"b": "4M"}
    with av.open(path, "w", options=options) as container:
        stream = container.add_stream(
            codec, 30, {"g": "10", **quality, **dict(settings)}, width=frames.shape[2], height=frames.shape[1]
        )
        container.metadata["title"] = "cafe"
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())
    return path


def positions(frames):
    """Which of the frames each decoded one is."""
    return [int(np.abs(FRAMES - frame.astype(float)).mean(axis=(1, 2, 3)).argmin()) for frame in frames]


@pytest.mark.parametrize(
    ("name", "codec"), [("a.MP4", "h264"), ("a: 100%d.mkv", "h264"), ("a.avi", "mpeg4"), ("a.h264", "h264")]
)
def test_every_frame_comes_once_and_in_order(tmp_path, name, codec):
    path = encode(tmp_path / f"plain.{name.split('.')[1].lower()}", codec=codec).rename(tmp_path / name)
    assert positions(clip := io.read_video(path)) == list(range(40))
    assert len(clip) == 40
    clip = io.read_video(path, start=3, stop=99, stride=9)
    assert positions(clip) == list(clip.numbers) == [3, 12, 21, 30, 39]


@pytest.mark.parametrize(
    ("name", "codec", "settings", "seekable"),
    [
        ("a.mp4", "h264", {"x264-params": "open-gop=1:bframes=3:b-adapt=0"}, True),
        ("a.mkv", "h264", {}, True),
        ("a.ts", "h264", {}, True),
        ("a.avi", "mpeg4", {}, True),
        ("a.avi", "mpeg4", {"bf": "2"}, False),
        ("a.h264", "h264", {}, False),
    ],
)
def test_a_window_has_the_frames_of_the_stream(tmp_path, monkeypatch, name, codec, settings, seekable):
    clip = io.read_video(encode(tmp_path / name, codec=codec, settings=settings), start=1, stride=2)
    frames = list(clip)
    assert clip.seekable == seekable
    if seekable:
        monkeypatch.delattr("jaxcorr.io.clips.decode_movie")  # It must not need to start from the beginning.
    for first in range(len(clip) - 2):
        np.testing.assert_array_equal(clip.window(first, 3), frames[first : first + 3])
    with pytest.raises(IndexError):
        clip.window(len(clip) - 2, 3)


@pytest.mark.parametrize("settings", [{}, {"x264-params": "open-gop=1:bframes=3:b-adapt=0"}])
def test_a_recording_that_starts_between_keyframes_starts_at_the_next(tmp_path, settings):
    data = encode(tmp_path / "a.ts", settings=settings).read_bytes()
    (tmp_path / "b.ts").write_bytes(data[188 * (len(data) // 188 * 2 // 5) :])
    clip = io.read_video(tmp_path / "b.ts")
    assert positions(clip) == list(range(20, 40))
    for first in range(len(clip) - 1):  # Some of the frames that were counted are not there.
        assert np.diff(positions(clip.window(first, 2))) == 1


def test_a_title_in_another_encoding_does_no_harm(tmp_path):
    path = encode(tmp_path / "a.avi", codec="mpeg4")
    path.write_bytes(path.read_bytes().replace(b"cafe", "café".encode("latin-1")))
    assert len(io.read_video(path)) == 40


def test_joined_segments_are_no_damage(tmp_path):
    parts = encode(tmp_path / "a.ts", FRAMES[:20]), encode(tmp_path / "b.ts", FRAMES[20:])
    (tmp_path / "c.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert positions(clip := io.read_video(tmp_path / "c.ts")) == list(range(40))
    assert positions(clip.window(25, 2)) == [25, 26]


def test_the_sample_decodes_as_in_opencv(samples):
    path = samples / "video/intel_sample_videos/car-detection.mp4"
    clip = io.read_video(path)
    assert (len(clip), sum(1 for _ in clip), clip.rate) == (377, 377, 12.5)
    assert np.abs(next(iter(clip)) - cv2.VideoCapture(str(path)).read()[1][..., ::-1].astype(float)).mean() < 2


@pytest.mark.parametrize(
    ("matrix", "turn"),
    [
        ((0, 1, -1, 0), lambda image: np.rot90(image, -1)),
        ((0, -1, 1, 0), np.rot90),
        ((-1, 0, 0, -1), lambda image: np.rot90(image, 2)),
        ((-1, 0, 0, 1), np.fliplr),
    ],
)
def test_phone_clips_come_out_upright(tmp_path, matrix, turn):
    path = encode(tmp_path / "a.mp4")
    stored, data = next(iter(io.read_video(path))), bytearray(path.read_bytes())
    a, b, c, d = (entry << 16 for entry in matrix)
    struct.pack_into(">5i", data, data.index(b"tkhd") + 44, a, b, 0, c, d)
    path.write_bytes(data)
    *_, last = frames = list(io.read_video(path))
    np.testing.assert_array_equal(frames[0], turn(stored))
    np.testing.assert_array_equal(io.read_video(path).window(24, 2), frames[24:26])
    assert last.shape == frames[0].shape


@pytest.mark.parametrize(
    ("name", "options"), [("a.mp4", {"movflags": "faststart"}), ("a.mkv", {}), ("a.avi", {"codec": "mpeg4"})]
)
@pytest.mark.parametrize("harm", ["cut", "hole"])
def test_damage_is_an_error_after_the_good_frames(tmp_path, name, options, harm):
    data = encode(path := tmp_path / name, **options).read_bytes()
    middle = len(data) * 3 // 5
    path.write_bytes(data[:middle] + (bytes(1500) + data[middle + 1500 :]) * (harm == "hole"))
    good = []
    with pytest.raises(ValueError, match=r"is cut off or damaged after \d+ frames"):
        good.extend(io.read_video(path))
    assert positions(good) == list(range(len(good)))
    assert positions(io.read_video(path, stop=len(good))) == list(range(len(good)))


@pytest.mark.parametrize("content", [b"", b"not a video" * 99, None])
def test_what_is_not_a_video_is_named(tmp_path, content):
    path = encode(tmp_path / "a.mp4")
    path.write_bytes(path.read_bytes()[:2000] if content is None else content)
    with pytest.raises(ValueError, match=r"a\.mp4 is cut off, damaged or not a video"):
        io.read_video(path)


def test_a_video_that_changes_its_size_is_refused_there(tmp_path):
    parts = encode(tmp_path / "a.h264", FRAMES[:5]), encode(tmp_path / "b.h264", np.ascontiguousarray(FRAMES[:5, :32]))
    (tmp_path / "c.h264").write_bytes(b"".join(part.read_bytes() for part in parts))
    with pytest.raises(ValueError, match=r"Frame 5 of .* is 64x32, but the frames before it are 64x48"):
        list(io.read_video(tmp_path / "c.h264"))


def test_a_folder_is_read_in_natural_order(tmp_path):
    for frame, name in zip(FRAMES, ["f1.png", "F2.PNG", "f9.bmp", "f010.png", "f100.png"], strict=False):
        io.write_image(tmp_path / name, frame)
    for other in ("._f1.png", "notes.txt", "Thumbs.db"):
        (tmp_path / other).write_text("other")
    clip = io.read_video(tmp_path)
    np.testing.assert_array_equal(list(clip), FRAMES[:5])
    assert [clip.name(number) for number in clip.numbers] == ["f1", "F2", "f9", "f010", "f100"]
    assert {frame.shape for frame in io.read_video(tmp_path, max_size=32)} == {(24, 32, 3)}
    io.write_image(tmp_path / "f9.jpg", FRAMES[0])
    with pytest.raises(ValueError, match="would be the same frame"):
        io.read_video(tmp_path)


@pytest.mark.parametrize(
    "options", [{"start": -1}, {"start": 40}, {"stride": 0}, {"start": 5, "stop": 5}, {"max_size": 0}]
)
def test_a_range_with_no_frames_is_refused(tmp_path, options):
    with pytest.raises(ValueError, match=r"Need|no frame 40"):
        io.read_video(encode(tmp_path / "a.mp4"), **options)


def test_a_written_video_plays_in_opencv_with_its_colours(tmp_path):
    io.write_video(tmp_path / "a.mp4", itertools.repeat(np.full((31, 45, 3), (200, 40, 90), np.uint8), 7), 12.5)
    video = cv2.VideoCapture(str(tmp_path / "a.mp4"))
    assert (video.get(cv2.CAP_PROP_FRAME_COUNT), video.get(cv2.CAP_PROP_FPS)) == (7, 12.5)
    np.testing.assert_allclose(video.read()[1], np.full((32, 46, 3), (90, 40, 200)), atol=4)
    with pytest.raises(ValueError, match="of one size"):
        io.write_video(tmp_path / "b.mp4", [FRAMES[0], SCENE])
    assert [path.name for path in tmp_path.iterdir()] == ["a.mp4"]
