import itertools
from pathlib import Path

import cv2
import numpy as np
import pytest

from jaxcorr import io, video, viz
from jaxcorr.cli import main
from jaxcorr.data import synthetic

SCENE = synthetic.flow_pair(48, 96)[0]


@pytest.fixture
def run(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(command):
        with pytest.raises(SystemExit) as stop:
            main(["track", "--slots", "12", *command.split(" ")])
        return (stop.value.code, *capfd.readouterr())

    return call


def pan(count):
    """All tests use this size, so they share one compiled tracker."""
    return [SCENE[:, shift : shift + 64] for shift in range(count)]


def write_frames(frames):
    for number, frame in enumerate(frames):
        io.write_image(f"frames/{number}.png", frame)


def read_tracks():
    assert Path("t.csv").read_text().startswith("track,frame,x,y\n")
    return np.loadtxt("t.csv", delimiter=",", skiprows=1)


def test_frame_numbers_and_coordinates_are_the_sources(run):
    write_frames(cv2.resize(frame, None, fx=3, fy=3, interpolation=cv2.INTER_NEAREST) for frame in pan(10))
    status, out, _ = run("frames -o t.csv --start 3 --stop 9 --stride 2 --max-size 64 --preview t.mp4")
    rows = read_tracks()
    assert status == 0 and f"{len(set(rows[:, 0]))} tracks in 3 frames" in out
    assert rows[:, 1].tolist() == sorted(rows[:, 1]) and set(rows[:, 1]) == {3, 5, 7}
    first, last = (rows[rows[:, 1] == number] for number in (3, 7))
    assert (first[:, 2:] % 3 == 1).all()  # The middles of the blocks that became the corners' pixels.
    assert len(last) > 4
    np.testing.assert_allclose(last[:, 2:] - first[last[:, 0].astype(int), 2:], [(-12, 0)] * len(last), atol=0.2)
    assert [picture.shape for picture in io.read_video("t.mp4")] == [(48, 64, 3)] * 3


def test_a_clip_without_corners_gives_the_header_and_a_warning(run):
    io.write_video("flat.mp4", [np.full((48, 64, 3), 90, np.uint8)] * 3)
    status, _, err = run("flat.mp4 -o t.csv")
    assert (status, Path("t.csv").read_text()) == (0, "track,frame,x,y\n")
    assert "no corners" in err


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("frames -o t.csv --preview t.mp4", "stop at frame 3"),
        ("frames -o t.csv --start 3", "needs two frames"),
        ("frames/0.png -o t.csv", "is one image"),
        ("missing.mp4 -o t.csv", "No such file"),
        ("frames -o t.txt", "must end in one of .csv"),
        ("a.mp4 -o t.csv --preview a.mp4", "also an input"),
        ("frames -o t.csv --window 8", "odd"),
        ("frames -o t.csv --quality nan", "--quality"),
        ("frames -o t.csv --tolerance 0", "--tolerance"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_no_file(run, command, message):
    write_frames([*pan(3), SCENE])
    status, _, err = run(command)
    assert status and err.count("\n") == 1 and message in err
    assert [path.name for path in Path().iterdir()] == ["frames"]


def test_an_interrupted_run_goes_on_to_the_same_files_and_leaves_nothing_hidden(run, monkeypatch):
    def stopping(frames, _):
        yield from itertools.islice(frames, 7)
        raise KeyboardInterrupt

    def interrupted():
        with pytest.raises(KeyboardInterrupt):
            video.write_tracks(video.Tracker(12), io.read_video("frames"), "t.csv", progress=stopping)

    def finished():
        calls.clear()
        video.write_tracks(video.Tracker(12), io.read_video("frames"), "t.csv", preview="t.mp4")
        assert sorted(path.name for path in Path().iterdir()) == ["frames", "t.csv", "t.mp4"]
        return len(calls), Path("t.csv").read_bytes(), Path("t.mp4").read_bytes()

    calls, update = [], video.tracker.update_tracks
    monkeypatch.setattr(video.tracker, "update_tracks", lambda *a, **k: calls.append(1) or update(*a, **k))
    monkeypatch.setattr(video.tracking, "_SAVED_FRAMES", 3)
    write_frames(pan(10))
    _, *whole = finished()
    interrupted()
    assert Path("t.csv").read_bytes() == whole[0]
    assert run("frames -o t.csv --window 8")[0]
    assert finished() == (4, *whole)
    interrupted()
    write_frames(pan(10)[::-1])
    assert finished()[0] == 10


def test_a_frame_that_cannot_be_read_is_named(run):
    write_frames(pan(2))
    Path("frames/2.png").symlink_to("gone.png")
    assert "frames/2.png cannot be read" in run("frames -o t.csv")[2]


def test_the_tracker_takes_frames_in_one_reused_buffer_and_refuses_another_size():
    tracker, buffer, found = video.Tracker(12), np.empty((48, 64, 3), np.uint8), []
    for frame in pan(3):
        buffer[:] = frame
        found.append(tracker(buffer))
    assert len(found[2].ids) > 4
    np.testing.assert_allclose(found[2].positions, found[0].positions[found[2].ids] - (2, 0), atol=0.05)
    with pytest.raises(ValueError, match="64x48 but this one is 96x48"):
        tracker(SCENE)


def test_only_living_tracks_have_trails():
    history = [([0, 1], [(5, 5), (5, 20)]), ([1], [(25, 20)])]
    picture = viz.tracks_picture(np.zeros((30, 40), np.uint16), history)
    drawn = picture.max(axis=-1) > 128
    assert drawn[20, 6:27].all() and drawn[19:22, 25].all()
    assert not drawn[:16].any()
