"""The manual's commands, run on small files with the names that it gives them."""

import json
import re
import shlex
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import safetensors.numpy
import scipy.io

from experiments.parity.draw import draw_weights
from jaxcorr import io
from jaxcorr.cli import main
from jaxcorr.data import synthetic
from jaxcorr.registry import find_method

ROOT = Path(__file__).parents[1]


def runs_here(command):
    """Training, downloads, the demo and structure from motion have tests of their own."""
    method = find_method(found[1]) if (found := re.search(r"--method (\S+)", command)) else None
    downloads = method and not method.is_self_contained and "--weights" not in command
    return not (downloads or re.search(r"^(train|demo|mvs photos)|runs/", command))


def commands():
    pages = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    blocks = "\n".join(block for page in pages for block in re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL))
    return list(filter(runs_here, dict.fromkeys(re.findall(r"^jaxcorr (.*?)\s*(?:#.*)?$", blocks, re.MULTILINE))))


def write_opencv(path, **entries):
    storage = cv2.FileStorage(path, cv2.FILE_STORAGE_WRITE)
    for key, value in entries.items():
        storage.write(key, value)
    storage.release()


@pytest.fixture
def workspace(command, scene_folder, samples, monkeypatch):
    monkeypatch.chdir(scene_folder.parent)
    left, right, (disparity, _) = synthetic.stereo_pair(48, 80, disparity=6)
    flow, kitti, chairs = (
        np.dstack([-disparity, 0 * disparity]),
        "path/to/kitti2015/training",
        "datasets/FlyingChairs_release",
    )
    pairs = ["a.png b.png", "left.png right.png", "im0.png im1.png", "frames/1.png frames/2.png"]
    pairs += [f"{kitti}/image_2/000000_10.png {kitti}/image_3/000000_10.png"]
    pairs += [f"{chairs}/data/00001_img1.ppm {chairs}/data/00001_img2.ppm"]
    pairs += [" ".join(f"path/to/Sintel/training/clean/a/frame_000{number}.png" for number in (1, 2))]
    pairs += [" ".join(f"path/to/MiddEval3/trainingQ/a/im{number}.png" for number in (0, 1))]
    for pair in pairs:
        for name, image in zip(pair.split(), (left, right), strict=True):
            io.write_image(name, image)
    io.write_flow("path/to/Sintel/training/flow/a/frame_0001.flo", flow)
    io.write_flow(f"{chairs}/data/00001_flow.flo", flow)
    io.write_disparity(f"{kitti}/disp_noc_0/000000_10.png", disparity)
    io.write_disparity("path/to/MiddEval3/trainingQ/a/disp0GT.pfm", disparity)
    io.write_image("path/to/MiddEval3/trainingQ/a/mask0nocc.png", np.full(disparity.shape, 255, np.uint8))
    io.write_video("clip.mp4", [left, right] * (152 if "--start" in command else 2), 30)
    shutil.copy("clip.mp4", "clip.mov")

    camera = "[100 0 40; 0 100 24; 0 0 1]"
    Path("calib.txt").write_text(f"cam0={camera}\ncam1={camera}\ndoffs=0\nbaseline=100\nwidth=80\nheight=48\nndisp=16")
    shutil.copy("calib.txt", "path/to/MiddEval3/trainingQ/a")
    matrix = np.array([[100.0, 0, 40], [0, 100, 24], [0, 0, 1]])
    lenses = {"M1": matrix, "D1": np.zeros(5), "M2": matrix, "D2": np.zeros(5)}
    pose = {"R": np.eye(3), "T": np.array([-0.1, 0, 0])}
    for name, entries in {"intrinsics": lenses, "extrinsics": pose, "rig": lenses | pose}.items():
        write_opencv(f"{name}.yml", **entries)

    shutil.copy("scene/depths/00000000.pfm", "scene/depths/00000002.pfm")
    shutil.copytree("scene", "path/to/scene")
    if "mvsnet.ckpt" in command:  # It finds nothing in so small a scene.
        shutil.rmtree("scene")
        shutil.copytree(samples / "mvs/hololens_table", "scene")
    for name in ("raft-small.pth", "mvsnet.ckpt"):
        Path(name).symlink_to(samples.parent / "weights" / name)
    if "network-sintel-final" in command:
        shapes = json.loads(str(np.load(ROOT / "tests/models/fixtures/sniklaus-spynet.npz")["shapes"]))
        safetensors.numpy.save_file(draw_weights(shapes), "network-sintel-final.pytorch")
    dtu = Path("SampleSet/MVS Data")
    for name in ("out/cloud.ply", "scan.ply", "results/scan9/cloud.ply", dtu / "Points/stl/stl009_total.ply"):
        io.write_ply(name, np.eye(3))
    (dtu / "ObsMask").mkdir()
    mask = {"ObsMask": np.ones((5, 5, 5), np.uint8), "BB": [[-20] * 3, [20] * 3], "Res": 10}
    scipy.io.savemat(dtu / "ObsMask/ObsMask9_10.mat", mask)
    scipy.io.savemat(dtu / "ObsMask/Plane9.mat", {"P": [[0], [0], [0], [1]]})


@pytest.mark.full
@pytest.mark.usefixtures("workspace")
@pytest.mark.parametrize(
    "command", [pytest.param(each, marks=[pytest.mark.optimised] * ("mvsnet.ckpt" in each)) for each in commands()]
)
def test_it_succeeds_and_writes_its_output(command, capfd):
    words = shlex.split(command)
    output = Path(words[words.index("-o") + 1]) if "-o" in words else None
    if output:
        shutil.rmtree(output, ignore_errors=True)
    with pytest.raises(SystemExit) as stop:
        main(words)
    printed = capfd.readouterr()
    assert stop.value.code == 0, printed.err
    assert output.exists() if output else printed.out
