"""Disks that are full, slow to show new files, or not shared."""

import contextlib
import json
import logging
import resource
import runpy
import types
from pathlib import Path

import pytest

from jaxcorr import train
from jaxcorr.train import checkpoints, workdir

toy = runpy.run_path(str(Path(__file__).with_name("toy.py")))["recipe"]
RECORD = {"format": 1, "settings": {}, "recipe": {}}


def test_a_full_disk_is_one_line_and_loses_nothing(tmp_path, runs, monkeypatch, caplog):
    save, limit = checkpoints.Checkpoints.save, resource.getrlimit(resource.RLIMIT_FSIZE)

    def cramped(self, step, *rest):
        """The system itself refuses to write more than 4 kB to a file."""
        self.wait()
        try:
            resource.setrlimit(resource.RLIMIT_FSIZE, (4000, limit[1]) if step == 6 else limit)
            save(self, step, *rest)
            self.wait()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limit)

    with monkeypatch.context() as patch:
        patch.setattr(checkpoints.Checkpoints, "save", cramped)
        with pytest.raises(OSError, match="Make room") as caught:
            train.fit(toy, tmp_path, steps=6)
    assert "\n" not in str(caught.value)
    assert caught.value.filename == str(tmp_path)
    assert not [record for record in caplog.records if record.levelno >= logging.ERROR]
    assert runs.checkpoints(tmp_path) == [5]
    train.fit(toy, tmp_path, steps=6)
    assert len(runs.losses(tmp_path)) == 6


@pytest.mark.parametrize("delay", [60, 1000])
def test_another_host_waits_for_the_folder(tmp_path, monkeypatch, delay):
    clock = [0.0]

    def sleep(seconds):
        clock[0] += seconds
        if clock[0] >= delay:
            (tmp_path / "run/checkpoints").mkdir(parents=True)
            (tmp_path / "run/run.json").write_text(json.dumps(RECORD))

    monkeypatch.setattr(workdir, "is_leader", lambda: False)
    monkeypatch.setattr(workdir, "time", types.SimpleNamespace(monotonic=lambda: clock[0], sleep=sleep))
    refusal = pytest.raises(ValueError, match="sees another") if delay > 100 else contextlib.nullcontext()
    with refusal, workdir.claim(tmp_path / "run", RECORD) as found:
        assert found == RECORD
