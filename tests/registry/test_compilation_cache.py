import os
import warnings

import jax
import numpy as np
import pytest
from jax.experimental.compilation_cache.compilation_cache import reset_cache

from jaxcorr.cli.options import keep_compiled_programs


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache of limited size that keeps every program."""
    settings = {
        "jax_compilation_cache_dir": str(tmp_path),
        "jax_compilation_cache_max_size": 2**30,
        "jax_persistent_cache_min_compile_time_secs": 0,
    }
    before = {name: jax.config.values[name] for name in settings}
    monkeypatch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    for name, value in settings.items():
        jax.config.update(name, value)
    reset_cache()
    yield tmp_path
    for name, value in before.items():
        jax.config.update(name, value)
    reset_cache()


def command(factor):
    """Starts as a command does, and compiles a function that this process has not seen."""
    keep_compiled_programs()
    with warnings.catch_warnings(action="error"):
        assert jax.jit(lambda x: factor * x)(np.float32(2)) == 2 * factor


@pytest.mark.parametrize("kept", [0, 100])
def test_an_entry_that_was_cut_off_is_written_again_and_then_used(cache, kept):
    command(3)
    (entry,) = cache.glob("*lambda*-cache")
    os.truncate(entry, kept)
    command(3)
    assert entry.stat().st_size > 300
    os.utime(entry, (0, 0))
    command(3)
    assert entry.stat().st_mtime == 0


def test_a_write_that_was_cut_short_does_not_keep_other_programs_out(cache):
    (cache / "jit_other-0123-cache").write_bytes(b"cut")
    command(5)
    assert len(list(cache.glob("*lambda*-cache"))) == 1
