import itertools
import shutil
import weakref
from types import SimpleNamespace

import cv2
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcorr
from jaxcorr import io, viz
from jaxcorr.video import Outputs, write_flows

LEVELS = [10, 11, 13, 17, 25, 26]
SPEEDS = np.diff(LEVELS)


@pytest.fixture
def traces():
    return []


@pytest.fixture
def estimator(traces):
    """Its flow tells which frames it saw, and what it started from."""

    def meter(image1, image2, gain=1.0, initial_flow=None):
        traces.append(image1.shape)
        flow = jnp.stack([255 * gain * (image2 - image1)[..., 0], jnp.zeros(image1.shape[:2])], axis=-1)
        return flow if initial_flow is None else flow + initial_flow / 2

    jaxcorr.register("meter", "flow", meter)
    return jaxcorr.load("meter")


@pytest.fixture
def frames(tmp_path):
    for number, level in enumerate(LEVELS):
        io.write_image(tmp_path / f"frames/f{number}.png", np.full((16, 24), level, np.uint8))
    return tmp_path / "frames"


def speeds(folder):
    return [io.read_flow(path)[0][8, 12, 0] for path in sorted(folder.glob("*.flo"))]


def interrupt_after(count):
    def progress(items, _):
        yield from itertools.islice(items, count)
        raise KeyboardInterrupt

    return progress


@pytest.mark.parametrize(("warm_start", "expected"), [(False, SPEEDS), (True, [1, 2.5, 5.25, 10.625, 6.3125])])
def test_an_interrupted_run_continues_to_the_same_result(estimator, traces, frames, tmp_path, warm_start, expected):
    clip, outputs = io.read_video(frames), Outputs(tmp_path / "out")
    with pytest.raises(KeyboardInterrupt):
        write_flows(estimator, clip, outputs, warm_start=warm_start, progress=interrupt_after(3))
    assert len(speeds(tmp_path / "out")) == 3
    assert write_flows(estimator, clip, outputs, warm_start=warm_start)[:2] == (2, 3)
    np.testing.assert_allclose(speeds(tmp_path / "out"), expected, rtol=1e-4)
    streamed = [result.flow[8, 12, 0] for result in estimator.stream(clip, warm_start=warm_start)]
    np.testing.assert_array_equal(streamed, speeds(tmp_path / "out"))
    assert len(traces) == 1


@pytest.mark.parametrize("format", ["flo", "png", None])
@pytest.mark.parametrize("max_flow", [None, 20.0])
def test_the_preview_has_one_scale(estimator, frames, tmp_path, format, max_flow):
    outputs = Outputs(tmp_path / "out", format, max_flow=max_flow)
    with pytest.raises(KeyboardInterrupt):
        write_flows(estimator, io.read_video(frames), outputs, progress=interrupt_after(2))
    assert write_flows(estimator, io.read_video(frames), outputs) == (3, 2, pytest.approx(max_flow or 8, rel=1e-4))
    expected = viz.flow_picture([[(speed, 0) for speed in SPEEDS]], max_flow=max_flow or 8)[0]
    np.testing.assert_allclose([picture[8, 12] for picture in io.read_video(outputs.video)], expected, atol=5)
    kept = {path.suffix for path in (tmp_path / "out").rglob("*.*") if path.is_file()}
    assert kept - {".json"} == ({".mp4", f".{format}"} if format else {".mp4"})


def test_results_of_other_work_are_replaced_only_when_asked(estimator, frames, tmp_path):
    clip, outputs = io.read_video(frames), Outputs(tmp_path / "out")
    write_flows(estimator, clip, outputs)
    doubling = estimator.replace(gain=2.0)
    with pytest.raises(FileExistsError, match=r"f0\.flo was made with other settings"):
        write_flows(doubling, clip, outputs)
    io.write_image(frames / "f4.png", np.full((16, 24), LEVELS[4], np.uint16))
    with pytest.raises(FileExistsError, match=r"f3\.flo was made with other frames"):
        write_flows(estimator, clip, outputs)
    io.write_image(frames / "f4.png", np.full((16, 24), LEVELS[4], np.uint8))
    shutil.rmtree(tmp_path / "out/.jaxcorr")
    with pytest.raises(FileExistsError, match="not from an earlier run"):
        write_flows(estimator, clip, outputs)
    np.testing.assert_allclose(speeds(tmp_path / "out"), SPEEDS, rtol=1e-4)
    write_flows(doubling, clip, outputs, overwrite=True)
    np.testing.assert_allclose(speeds(tmp_path / "out"), 2 * SPEEDS, rtol=1e-4)


def test_a_folder_never_mixes_two_strides(estimator, frames, tmp_path):
    outputs = Outputs(tmp_path / "out")
    write_flows(estimator, io.read_video(frames, start=3), outputs)
    with pytest.raises(FileExistsError, match=r"f3\.flo was made with other settings"):
        write_flows(estimator, io.read_video(frames, stop=3, stride=2), outputs)
    write_flows(estimator, io.read_video(frames, stride=2), outputs, overwrite=True)
    np.testing.assert_allclose(speeds(tmp_path / "out"), [3, 12], rtol=1e-4)


def test_a_lost_file_of_a_warm_start_is_made_again_from_the_flow_before_it(estimator, frames, tmp_path):
    clip, outputs = io.read_video(frames), Outputs(tmp_path / "out")
    write_flows(estimator, clip, outputs, warm_start=True)
    whole = speeds(tmp_path / "out")
    (tmp_path / "out/f2.flo").unlink()
    assert write_flows(estimator, clip, outputs, warm_start=True)[:2] == (1, 4)
    assert speeds(tmp_path / "out") == whole


def test_overwriting_checks_the_options_and_the_frames_before_it_removes_anything(estimator, frames, tmp_path):
    clip, outputs = io.read_video(frames), Outputs(tmp_path / "out")
    write_flows(estimator, clip, outputs)
    jaxcorr.register("cold", "flow", lambda a, b: jnp.zeros((16, 24, 2)))
    with pytest.raises(ValueError, match="cannot use an initial flow"):
        write_flows(jaxcorr.load("cold"), clip, outputs, warm_start=True, overwrite=True)
    (frames / "f4.png").write_bytes(b"cut")
    with pytest.raises(ValueError, match=r"f4\.png"):
        write_flows(jaxcorr.load("cold"), clip, outputs, overwrite=True)
    np.testing.assert_allclose(speeds(tmp_path / "out"), SPEEDS, rtol=1e-4)


def test_overwriting_computes_again_and_keeps_only_what_belongs_to_this_footage(estimator, frames, tmp_path):
    outputs = Outputs(tmp_path / "out", confidence=tmp_path / "c")
    write_flows(estimator, io.read_video(frames), outputs)
    assert write_flows(estimator, io.read_video(frames, start=1, stop=3), outputs, overwrite=True)[:2] == (1, 0)
    assert len(speeds(tmp_path / "out")) == 5
    for number in (4, 5):
        (frames / f"f{number}.png").unlink()
    io.write_image(frames / "f3.png", np.zeros((16, 24), np.uint8))
    write_flows(estimator, io.read_video(frames, stop=2), outputs, overwrite=True)
    assert [path.stem for path in sorted(tmp_path.glob("[oc]*/f*"))] == ["f0", "f1"] * 2


def test_a_new_version_computes_again_and_a_user_s_new_code_is_other_work(estimator, frames, tmp_path, monkeypatch):
    clip, outputs = io.read_video(frames), Outputs(tmp_path / "out")
    write_flows(estimator, clip, outputs)
    monkeypatch.setattr("jaxcorr.version.__version__", "9.9")
    assert [write_flows(estimator, clip, outputs).computed for _ in range(2)] == [5, 0]
    jaxcorr.register("meter", "flow", lambda a, b, gain=1.0: jnp.zeros((16, 24, 2)), replace=True)
    with pytest.raises(FileExistsError, match="other code"):
        write_flows(jaxcorr.load("meter"), clip, outputs)


def test_a_tilde_is_the_home_folder(estimator, frames, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write_flows(estimator, io.read_video(frames), Outputs("~/out", preview="~/p.mp4", occlusion="~/o"))
    assert (len(speeds(tmp_path / "out")), len(list(tmp_path.glob("o/*"))), (tmp_path / "p.mp4").exists()) == (
        5,
        5,
        True,
    )


def test_a_warm_start_from_another_frame_is_other_work(estimator, frames, tmp_path):
    write_flows(estimator, io.read_video(frames, start=2), Outputs(tmp_path / "out"), warm_start=True)
    with pytest.raises(FileExistsError, match="other settings"):
        write_flows(estimator, io.read_video(frames), Outputs(tmp_path / "out"), warm_start=True)


def test_somebody_elses_video_is_kept_and_an_empty_result_is_made_again(estimator, frames, tmp_path):
    (tmp_path / "mine.mp4").write_bytes(b"precious")
    with pytest.raises(FileExistsError, match=r"mine\.mp4 is not from an earlier run"):
        write_flows(estimator, io.read_video(frames), Outputs(tmp_path / "out", preview=tmp_path / "mine.mp4"))
    assert (tmp_path / "mine.mp4").read_bytes() == b"precious"
    write_flows(estimator, io.read_video(frames), Outputs(tmp_path / "out"))
    (tmp_path / "out/f1.flo").write_bytes(b"")
    assert write_flows(estimator, io.read_video(frames), Outputs(tmp_path / "out"))[:2] == (1, 4)


def test_a_frame_of_another_size_loses_nothing(estimator, frames, tmp_path):
    good, outputs = io.read_image(frames / "f3.png"), Outputs(tmp_path / "out")
    io.write_image(frames / "f3.png", good[:9])
    with pytest.raises(ValueError, match=r"f3\.png is 24x9, but the frames before it are 24x16"):
        write_flows(estimator, io.read_video(frames), outputs)
    io.write_image(frames / "f3.png", good)
    assert write_flows(estimator, io.read_video(frames), outputs)[:2] == (3, 2)


def test_masks_can_be_added_later(estimator, frames, tmp_path):
    write_flows(estimator, io.read_video(frames), Outputs(tmp_path / "out"))
    write_flows(
        estimator, io.read_video(frames), Outputs(tmp_path / "out", occlusion=tmp_path / "o", confidence=tmp_path / "c")
    )
    assert io.read_image(tmp_path / "o/f2.png")[0].tolist() == [0] * 20 + [255] * 4  # Those leave the frame.
    assert io.read_image(tmp_path / "c/f2.png").max() < 5  # Blank frames hide nothing, but show no motion either.


def test_the_confidence_is_high_on_texture_and_a_warm_start_serves_the_way_back_too(tmp_path):
    def follower(image1, image2, initial_flow):
        """It finds a pixel of motion beyond its start. The second frame is the brighter."""
        return initial_flow + jnp.array([1.0, 0]) * jnp.sign(image2[-1, -1, 0] - image1[-1, -1, 0])

    jaxcorr.register("follower", "flow", lambda a, b, initial_flow=None: follower(a, b, initial_flow))
    scene = cv2.resize(np.random.default_rng(0).random((8, 16), np.float32), (64, 32))
    for number, shift in enumerate((0, 1, 3, 6)):
        frame = np.roll(scene, shift, axis=1)
        frame[-1, -1] = number / 4
        io.write_image(tmp_path / f"frames/f{number}.png", frame)
    outputs = Outputs(tmp_path / "out", occlusion=tmp_path / "o", confidence=tmp_path / "c")
    write_flows(jaxcorr.load("follower"), io.read_video(tmp_path / "frames"), outputs, warm_start=True)
    assert io.read_image(tmp_path / "o/f2.png")[8].tolist() == [0] * 61 + [255] * 3
    assert np.median(io.read_image(tmp_path / "c/f2.png")) > 200


def test_the_disk_and_the_paths_are_checked_before_the_work(estimator, traces, frames, tmp_path, monkeypatch):
    clip = io.read_video(frames)
    for outputs in (Outputs(frames, "png"), Outputs(tmp_path / "out", confidence=frames)):
        with pytest.raises(ValueError, match="would overwrite"):
            write_flows(estimator, clip, outputs, overwrite=True)
    with pytest.raises(ValueError, match="needs two frames"):
        write_flows(estimator, io.read_video(frames, start=5), Outputs(tmp_path / "out"))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=4 * 16 * 24 * 8))
    with pytest.raises(OSError, match="GB of disk"):
        write_flows(estimator, clip, Outputs(tmp_path / "out"))
    assert not traces
    assert not (tmp_path / "out").exists()
    assert write_flows(estimator, clip, Outputs(tmp_path / "out", None)).computed == 5


def test_the_stream_is_lazy_and_survives_a_reused_buffer(estimator):
    def camera():
        buffer = np.zeros((16, 24), np.uint8)
        for level in range(0, 999, 3):
            buffer[:] = level  # Reading on to the end would overflow.
            yield buffer

    stream = estimator.stream(camera())
    first = weakref.ref(next(stream).flow)
    np.testing.assert_allclose([next(stream).flow[0, 0, 0] for _ in range(3)], 3, rtol=1e-4)
    assert first() is None
