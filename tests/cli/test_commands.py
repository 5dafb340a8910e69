import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import plyfile
import pytest

import jaxcorr
from jaxcorr import io
from jaxcorr.cli import main
from jaxcorr.data import synthetic
from jaxcorr.registry import traces

CALIB = "cam0=[100 0 26; 0 100 18; 0 0 1]\ndoffs=2\nbaseline=50\nwidth=53\nheight=37\nndisp=11\n"


@pytest.fixture
def run(capfd):
    def call(command):
        with pytest.raises(SystemExit) as stop:
            main(command.split(" "))
        return (stop.value.code, *capfd.readouterr())

    return call


@pytest.fixture
def truth(tmp_path, monkeypatch):
    """Moves to a folder with a stereo pair in it, and gives its disparity."""
    monkeypatch.chdir(tmp_path)
    left, right, (disparity, _) = synthetic.stereo_pair(37, 53, disparity=6)
    io.write_image("a.png", left)
    io.write_image("b.png", right)
    Path("calib.txt").write_text(CALIB)
    return disparity


def test_stereo_from_files_to_files(run, truth):
    status, *_ = run(
        "stereo a.png b.png -o out/d.pfm --calib calib.txt "
        "--cloud c.ply --depth z.npy --preview p.png --confidence k.png"
    )
    assert status == 0
    disparity, known = io.read_disparity("out/d.pfm")
    assert known.all()
    assert np.median(np.abs(disparity - truth)) < 0.25
    np.testing.assert_allclose(np.load("z.npy"), 5000 / (disparity + 2), rtol=1e-5)
    assert run("stereo a.png b.png -o s.png --max-disparity 11 --sparse")[0] == 0
    valid = io.read_disparity("s.png")[1]
    assert 0.7 < valid.mean() < 1
    np.testing.assert_allclose(plyfile.PlyData.read("c.ply")["vertex"]["z"], np.load("z.npy")[valid], rtol=1e-5)
    assert (io.read_image("p.png").shape, io.read_image("k.png").shape) == ((37, 53, 3), (37, 53))


def test_flow_from_files_to_files(run, truth):
    assert (
        run("flow a.png b.png -o f.flo --preview p.png --max-flow 3 -m horn-schunck --set smoothness=0.2 --sparse")[0]
        == 0
    )
    flow, known = io.read_flow("f.flo")
    assert np.median(np.abs(flow[..., 0] + truth)[known]) < 0.25
    assert not known[:, 0].any()
    np.testing.assert_array_equal(io.read_image("p.png"), jaxcorr.viz.flow_picture(flow, known, max_flow=3))


def test_mvs_and_eval_agree_and_state_their_protocol(run, truth, scene_folder):
    status, _, notes = run("mvs scene -o out --view 0")
    assert status == 0
    assert "read as 'min max'" in notes
    depth, true_depth = (io.read_depth(f"{folder}/depths/00000000.pfm")[0] for folder in ("out", "scene"))
    report = json.loads(run("eval mvsnet scene --json")[1])
    assert report["scores"]["all"]["within_5"] == pytest.approx(
        100 * np.mean(abs(depth - true_depth) < 0.05 * true_depth)
    )
    assert report["scores"]["all"]["within_5"] > 90
    assert "Scored: 1 of 5 samples, mask 'all'" in run("eval mvsnet scene")[1]


def test_registered_methods_are_listed_and_run_and_their_text_stays_text(run, truth):
    jaxcorr.register("still", "flow", lambda a, b, tag="x": a[..., :2] * 0 + len(tag), description="[/bold] [red]on")
    listing = run("methods")[1]
    assert all(name in listing for name in jaxcorr.methods())
    assert "[/bold] [red]on" in listing
    assert run("flow a.png b.png -o f.npy --method still --set tag=abc")[0] == 0
    assert (np.load("f.npy") == 3).all()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("flow a.png [red]\nx.png -o f.flo", r"[red]\nx.png: No such file"),
        ("flow a.png empty.png -o f.flo", "empty.png is empty"),
        ("flow a.png cut.png -o f.flo", "cut.png is cut off"),
        ("flow a.png small.png -o f.flo", "a.png is 53x37 but small.png is 5x4"),
        ("flow a.png nan.npy -o f.flo", "nan.npy holds 1961 NaN"),
        ("flow a.png bright.npy -o f.flo", "divide by 255"),
        ("flow a.png b.png -o f.txt", "must end in one of .flo"),
        ("flow a.png b.png -o f.flo --preview p.gif", "p.gif"),
        ("flow a.png b.png -o f.flo --preview b.png", "b.png is also an input"),
        ("flow a.png b.png -o f.png --preview f.png", "another output"),
        ("flow a.png b.png -o a.png/f.flo", "would have to be a folder"),
        ("flow a.png b.png -o f.flo --method sgm", "sgm is a stereo method"),
        ("flow a.png b.png -o f.flo --method varitional", "Did you mean 'variational'"),
        ("flow a.png b.png -o f.flo --set speed=3", "no option 'speed'"),
        ("flow a.png b.png -o f.flo --set warps", "NAME=VALUE"),
        ("flow a.png b.png -o f.flo -m variational --set median=4", "odd"),
        ("flow a.png b.png -o f.flo -m variational --weights w.pth", "no weights"),
        ("flow a.png b.png -o f.flo --weights w.pth", "w.pth is not a file"),
        ("flow a.png b.png -o f.flo --fast", "--fast"),
        ("flow a.png b.png", "--output"),
        ("stereo a.png b.png -o d.png --min-disparity -4", "negative"),
        ("stereo a.png b.png -o d.pfm --cloud c.ply", "--calib"),
        ("stereo small.png small.png -o d.pfm --calib calib.txt", "describes 53x37"),
        ("stereo a.png b.png -o d.pfm --max-disparity 0", "greater than"),
        ("mvs nowhere -o out", "nowhere: No such folder"),
        ("mvs scene -o scene", "choose another folder"),
        ("mvs scene -o out --view 0 --view 9", "no view 9"),
        ("eval sintel scene", "sintel needs files like training/clean"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(run, truth, scene_folder, command, message):
    Path("empty.png").touch()
    Path("cut.png").write_bytes(Path("b.png").read_bytes()[:900])
    io.write_image("small.png", np.zeros((4, 5)))
    np.save("nan.npy", np.full((37, 53), np.nan))
    np.save("bright.npy", np.full((37, 53), 200.0))
    before = {path: path.stat().st_mtime_ns for path in Path().rglob("*")}
    status, out, error = run(command)
    assert status != 0
    assert (out, error.count("\n")) == ("", 1)
    assert message in error
    assert {path: path.stat().st_mtime_ns for path in Path().rglob("*")} == before


def test_help_does_not_import_jax():
    code = (
        "import sys\nfrom jaxcorr.cli import app\n"
        "for command in [], ['flow'], ['eval']: app([*command, '--help'], standalone_mode=False)\n"
        "assert not {'jax', 'cv2', 'numpy'} & set(sys.modules)"
    )
    assert "stereo" in subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout


def test_no_trace_is_kept_once_the_source_has_changed_under_a_running_process(monkeypatch, tmp_path):
    function, arguments = jax.jit(lambda x: (x + 1,)), (np.zeros(2, np.float32),)
    monkeypatch.setattr(traces, "folder", tmp_path)
    monkeypatch.setattr(traces, "_origin", traces._origin.__wrapped__)
    for start, files in ((0, 0), (2**40, 1)):
        monkeypatch.setattr(traces.psutil.Process, "create_time", lambda _, start=start: start)
        assert traces.recalled(function, arguments)(*arguments)[0].tolist() == [1, 1]
        assert len(list(tmp_path.glob("*.trace"))) == files


@pytest.mark.full
def test_a_second_run_compiles_nothing(truth, tmp_path):
    environment = {key: value for key, value in os.environ.items() if not key.startswith("JAX_")}
    environment |= {"XDG_CACHE_HOME": str(tmp_path), "JAX_LOG_COMPILES": "1"}
    command = [sys.executable, "-m", "jaxcorr", *["stereo", "a.png", "b.png", "-o", "d.pfm", "--max-disparity", "8"]]
    logs = [subprocess.run(command, env=environment, check=True, capture_output=True, text=True).stderr for _ in "12"]
    assert ["cache hit for 'jit__estimate'" in log for log in logs] == [False, True]
    assert ["tracing flat " in log.replace("+ transforming ", "") for log in logs] == [True, False]

    # Another range is another program, and a damaged file is made anew.
    first = Path("d.pfm").read_bytes()
    subprocess.run([*command[:-1], "4"], env=environment, check=True, capture_output=True)
    assert io.read_disparity("d.pfm")[0].max() <= 3
    for file in tmp_path.glob("jaxcorr/traced/*"):
        file.write_bytes(file.read_bytes()[:-99])
    subprocess.run(command, env=environment, check=True, capture_output=True)
    assert Path("d.pfm").read_bytes() == first


@pytest.mark.optimised
@pytest.mark.full
def test_the_demo_scores_and_writes_its_results(run, tmp_path):
    status, out, _ = run(f"demo -o {tmp_path}")
    assert status == 0
    truth, known = jaxcorr.data.motorcycle()[2]
    bad = (np.abs(io.read_disparity(tmp_path / "disparity.pfm")[0] - truth)[known] > 1).mean()
    assert bad < 0.1
    assert f"{bad:.1%}" in out
    assert 2000 < np.median(plyfile.PlyData.read(tmp_path / "cloud.ply")["vertex"]["z"]) < 4000
    assert io.read_image(tmp_path / "overview.png").shape == (1000, 2223, 3)


def test_a_folder_of_frames_is_streamed_and_continued(run, truth):
    for name, image in (("f9", "a"), ("f10", "b"), ("f11", "a")):
        io.write_image(f"frames/{name}.png", io.read_image(f"{image}.png"))
    assert run("flow frames -o out --stop 2 -m horn-schunck")[0] == 0
    status, printed, _ = run("flow frames -o out -m horn-schunck")
    assert (status, printed.splitlines()[0]) == (0, "Wrote 1 flow file to out, which had 1 already")
    assert sorted(path.name for path in Path("out").iterdir()) == [".jaxcorr", "f10.flo", "f9.flo", "preview.mp4"]
    assert np.median(np.abs(io.read_flow("out/f9.flo")[0][..., 0] + truth)) < 0.25
    assert len(io.read_video("out/preview.mp4")) == 2


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("flow a.png -o out", "give a second one"),
        ("flow clip.mp4 -o out", "clip.mp4: No such file"),
        ("flow calib.txt -o out", "not a video"),
        ("flow . -o out.flo", "the output is a folder"),
        ("flow . -o out --preview p.png", "must end in one of .mp4"),
        ("flow a.png b.png -o out.flo --stride 2", "--stride is for a video"),
        ("flow a.png b.png -o out.flo -m raft --weights w.pth", "w.pth: No such file, nor weights of raft"),
        ("flow a.png b.png -o out.flo -m raft --weights a.png", "neither safetensors nor a PyTorch checkpoint"),
        ("flow a.png b.png -o out.flo -m raft --set weights=random", "no option 'weights'"),
    ],
)
def test_mistakes_with_videos_and_weights_get_one_line(run, truth, command, message):
    status, _, printed = run(command)
    assert (status, printed.count("\n")) == (1, 1)
    assert message in printed
    assert not list(Path().glob("out*"))


@pytest.mark.optimised
@pytest.mark.full
def test_a_published_network_from_files_to_files(run, samples, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("w.pth").symlink_to(samples.parent / "weights/raft-small.pth")
    reference = np.load(samples.parent / "weights/reference/raft-small.npz")
    for name in ("image1", "image2"):
        io.write_image(f"{name}.png", reference[name])
    assert run("flow image1.png image2.png -o f.flo -m raft-small --weights w.pth --occlusion o.png")[0] == 0
    np.testing.assert_allclose(io.read_flow("f.flo")[0], reference["flow"], atol=1e-3)
    assert 0 < (io.read_image("o.png") == 255).mean() < 0.5


def test_ctrl_c_stops_a_running_computation_and_removes_what_is_half_written(tmp_path):
    script = """
import jax, jaxcorr.io.files, jaxcorr.cli
@jaxcorr.cli.app.command()
def spin():
    loop = jax.jit(lambda x: jax.lax.while_loop(lambda x: x < 2, jax.numpy.sin, x)).lower(1.0).compile()
    with jaxcorr.io.files.atomic_write("out.flo"):
        print("started", flush=True)
        loop(1.0).block_until_ready()
import signal; signal.signal(signal.SIGINT, signal.default_int_handler)
jaxcorr.cli.main()
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, "spin"], cwd=tmp_path, **pipes) as process:
        try:
            assert process.stdout.readline() == b"started\n"
            process.send_signal(signal.SIGINT)
            assert (process.communicate(timeout=60)[1], process.returncode) == (b"", 130)
        finally:
            process.kill()
    assert list(tmp_path.iterdir()) == []
