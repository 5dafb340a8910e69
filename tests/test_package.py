"""The package as users get it, in a new environment outside the checkout."""

import os
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import jax
import pytest

from jaxcorr import io

ROOT = Path(__file__).parents[1]
pytestmark = [pytest.mark.full, pytest.mark.optimised]


def build(kind, source, folder):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", kind, "-d", folder / kind], cwd=source, check=True
    )
    return next((folder / kind).iterdir())


def wheel_of_the_sdist(folder):
    with tarfile.open(build("sdist", ROOT, folder)) as archive:
        archive.extractall(folder / "source", filter="data")
    wheel = build("wheel", next((folder / "source").iterdir()), folder)
    needed = {f"jaxcorr/experiments/{path.name}" for path in ROOT.glob("experiments/*.py")} | {"jaxcorr/py.typed"}
    with zipfile.ZipFile(wheel) as archive:
        assert needed <= set(archive.namelist())
    return wheel.as_uri()


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.rare)])
def test_the_installed_commands_work(source, scene_folder, tmp_path):
    address = wheel_of_the_sdist(tmp_path) if source == "wheel" else f"git+file://localhost{ROOT.as_posix()}"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    pip = [sys.executable, "-m", "pip", "--python", tmp_path / "env/bin/python", "install", "--quiet", "--no-compile"]
    subprocess.run([*pip, f"jaxcorr[demo] @ {address}"], check=True)
    environment = {key: value for key, value in os.environ.items() if not key.startswith("PYTHON")}
    environment["JAX_COMPILATION_CACHE_DIR"] = jax.config.jax_compilation_cache_dir

    def run(command):
        arguments = [tmp_path / "env/bin/jaxcorr", *command.split()]
        return subprocess.run(arguments, cwd=tmp_path, env=environment, capture_output=True, text=True)

    pair = "scene/images/00000000.png scene/images/00000001.png"
    commands = ["demo", "flow demo/left.png demo/right.png -o f.flo", "mvs scene -o out"]
    for command in [*commands, f"stereo {pair} -o d.pfm --method learned-sgm --max-disparity 16"]:
        assert (result := run(command)).returncode == 0, result.stderr
    assert (tmp_path / "f.flo").read_bytes() == (tmp_path / "demo/flow.flo").read_bytes()
    assert io.read_disparity(tmp_path / "d.pfm")[0][30, 45] == pytest.approx(9, abs=0.5)
    assert len(io.read_ply(tmp_path / "out/cloud.ply")) > 1000

    extras = {
        "train": "train smoke --workdir run",
        "sfm": "mvs scene/images -o sfm",
        "tfds": "records folder scene/images -o records",
    }
    io.write_flow(tmp_path / "scene/images/00000000.flo", io.read_flow(tmp_path / "f.flo")[0][:60, :90])
    for extra, command in extras.items():
        (line,) = run(command).stderr.splitlines()
        assert f'pip install "jaxcorr[{extra}]"' in line
