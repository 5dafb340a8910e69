"""Random histories of one output folder, against a plain model of what each file must hold."""

import contextlib
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxcorr
from jaxcorr import io
from jaxcorr.resumable import FileInTheWay, OutputFolder, Result
from jaxcorr.video import Outputs, write_flows

FRAMES = 4
RUN = st.fixed_dictionaries(
    {
        "gain": st.sampled_from([1.0, 1.0, 2.0]),
        "stop": st.sampled_from([FRAMES, FRAMES, 2]),
        "overwrite": st.booleans(),
        "kill": st.none() | st.integers(0, 30),
    }
)
EDIT = st.tuples(st.sampled_from(["frame", "save", "delete"]), st.integers(0, FRAMES - 2))


class Killed(BaseException):
    pass


def meter(image1, image2, gain=1.0, initial_flow=None):
    flow = jnp.broadcast_to(255 * gain * (image2 - image1), (16, 16, 2))
    return flow if initial_flow is None else flow + initial_flow.max() / 2


@contextlib.contextmanager
def killed_at(step, folder):
    """Afterwards the folder is as it was just before that renaming or removal, as if nothing had been cleaned up."""
    count, copy = iter(range(10**6)), folder.with_name("at the kill")

    def watched(function):
        def call(*args, **kwargs):
            if next(count) == step:
                shutil.copytree(folder, copy)
                raise Killed
            return function(*args, **kwargs)

        return call

    try:
        with mock.patch.multiple(Path, replace=watched(Path.replace), unlink=watched(Path.unlink)):
            yield
    except Killed:
        shutil.rmtree(folder, ignore_errors=True)
        copy.rename(folder)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


@pytest.mark.parametrize("warm", [False, True])
@settings(max_examples=30, report_multiple_bugs=False)
@given(st.lists(RUN | EDIT, min_size=3, max_size=8))
def test_any_history_of_runs_edits_and_kills(warm, history):
    jaxcorr.register("meter", "flow", meter, replace=True)
    with tempfile.TemporaryDirectory() as root:
        frames, out, levels, theirs = Path(root, "frames"), Path(root, "out"), [10, 11, 13, 17], {}

        def run(gain, stop, overwrite):
            clip, estimator = io.read_video(frames, stop=stop), jaxcorr.load("meter", gain=gain)
            return write_flows(estimator, clip, Outputs(out), overwrite=overwrite, warm_start=warm)

        def expected(gain, number):
            before = expected(gain, number - 1) / 2 if warm and number else 0
            return gain * (levels[number + 1] - levels[number]) + before

        for number, event in enumerate(history):
            if isinstance(event, tuple):
                kind, file = event[0], out / f"{event[1]}.flo"
                if kind == "frame":
                    levels[event[1]] += 1
                elif kind == "save":
                    io.write_flow(file, np.full((16, 16, 2), 100.0 + number))
                    theirs[file.name] = file.read_bytes()
                else:
                    file.unlink(missing_ok=True)
                    theirs.pop(file.name, None)
                continue
            gain, stop, overwrite, before, done = event["gain"], event["stop"], event["overwrite"], contents(out), None
            for frame, level in enumerate(levels):
                io.write_image(frames / f"{frame}.png", np.full((16, 16), level, np.uint8))
            try:
                with killed_at(event["kill"], out):
                    done = run(gain, stop, overwrite)
            except FileInTheWay:
                assert not overwrite
                assert contents(out) == before
                continue
            made = {f"{pair}.flo" for pair in range(stop - 1)}
            if done is None:  # The same command goes on; and once anything has been replaced, without --overwrite.
                started = contents(out).get("0.flo", b"") not in (b"", before.get("0.flo")) and not theirs
                done = run(gain, stop, overwrite and not started)
            elif overwrite:
                assert done.kept == 0
            theirs = {name: data for name, data in theirs.items() if not (overwrite and name in made)}
            assert theirs.items() <= contents(out).items()
            ours = {file.name for file in out.glob("*.flo")} - theirs.keys()
            assert made <= ours
            for name in ours if overwrite else made:
                assert io.read_flow(out / name)[0][0, 0, 0] == pytest.approx(expected(gain, int(name[0])), abs=1e-3)
            assert [path.name for path in out.rglob(".*")] == [".jaxcorr"]
            assert run(gain, stop, False).computed == 0


def put(folder, result, *texts):
    with folder.write(result) as drafts:
        for draft, text in zip(drafts, texts, strict=False):
            draft.write_text(text)


@pytest.mark.parametrize("step", range(8))
def test_a_kill_among_the_files_of_one_result_leaves_none_that_is_refused_or_mixed(tmp_path, step):
    files = tuple(tmp_path / "out" / name for name in ("a/1", "b/1", "optional"))
    with OutputFolder(tmp_path / "out") as folder:
        put(folder, Result("text", files, {"age": "old"}), "old", "old", "old")
    new = Result("text", files, {"age": "new"})
    with killed_at(step, tmp_path / "out"), OutputFolder(tmp_path / "out", renew=True) as folder:
        put(folder, new, "new", "new")
    assert len({file.read_text() for file in files if file.exists()}) <= 1
    with OutputFolder(tmp_path / "out", renew=True) as folder:
        if not folder.is_current(new):
            put(folder, new, "new", "new")
    assert [file.read_text() for file in files if file.exists()] == ["new", "new"]
    assert [path.name for path in (tmp_path / "out").rglob(".*")] == [".jaxcorr"]


def test_drafts_of_a_killed_run_go_also_where_the_next_one_writes_nothing(tmp_path):
    with killed_at(0, tmp_path / "all"), OutputFolder(tmp_path / "all/out") as folder:
        put(folder, Result("text", (tmp_path / "all/aside/1",), {}), "half")
    assert list(tmp_path.glob("all/aside/.*"))
    with OutputFolder(tmp_path / "all/out"):
        pass
    assert not list(tmp_path.rglob(".*"))


def test_a_second_run_is_refused_until_the_first_is_killed(tmp_path):
    code = "import filelock, sys; lock = filelock.FileLock(sys.argv[1]); lock.acquire(); print(flush=True); input()"
    command = [sys.executable, "-c", code, tmp_path / ".jaxcorr/lock"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        first.stdout.readline()
        with pytest.raises(FileInTheWay, match="Another run"), OutputFolder(tmp_path):
            pass
        first.kill()
    with OutputFolder(tmp_path), pytest.raises(FileInTheWay, match="Another run"), OutputFolder(tmp_path):
        pass
    assert not list(tmp_path.iterdir())


def test_a_moved_folder_goes_on_and_a_file_that_appears_meanwhile_is_kept(tmp_path):
    with OutputFolder(tmp_path / "a") as folder:
        put(folder, Result("text", (tmp_path / "a/sub/1",), {}), "ours")
    (tmp_path / "a").rename(tmp_path / "b")
    (tmp_path / "b/sub").rename(tmp_path / "disk")
    (tmp_path / "b/sub").symlink_to(tmp_path / "disk")
    with OutputFolder(tmp_path / "b") as folder:
        assert folder.is_current(Result("text", (tmp_path / "b/sub/1",), {}))
        late = Result("text", (tmp_path / "b/2",), {})
        with pytest.raises(FileInTheWay, match="not from an earlier run"), folder.write(late) as (draft,):
            draft.write_text("ours")
            (tmp_path / "b/2").write_text("theirs")
    assert (tmp_path / "b/2").read_text() == "theirs"


def test_an_error_names_the_file_and_not_its_draft(tmp_path):
    result, refusal = Result("flow", (tmp_path / "f.png",), {}), pytest.raises(ValueError, match=f"^{tmp_path}/f.png: ")
    with OutputFolder(tmp_path) as folder, refusal, folder.write(result) as (draft,):
        io.write_flow(draft, np.full((1, 1, 2), 999.0))


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / ".jaxcorr").mkdir()
    (tmp_path / ".jaxcorr/a.json").write_text('{"format": 3}')
    with pytest.raises(ValueError, match="newer jaxcorr"), OutputFolder(tmp_path):
        pass
