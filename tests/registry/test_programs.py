import json
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcorr
from jaxcorr.registry import programs

# In a process of its own, since the other tests would lose their programs.
MANY_SIZES = """
import json, pathlib, jax, jax.numpy as jnp, numpy as np, jaxcorr
from jaxcorr.registry import devices, programs

def method(image1, image2):
    for turn in range(12):
        image1 = jnp.sort(image1 + turn, axis=turn % 2)
    return jnp.concatenate([image1, image2], axis=-1)

def run(width):
    assert (estimate(*np.zeros((2, 3, width), "f4")).flow == np.float32([66, 0])).all()
    return pathlib.Path("/proc/self/maps").read_bytes().count(b"\\n")

jax.config.update("jax_num_cpu_devices", 2)
jaxcorr.register("sorting", "flow", method)
estimate = jaxcorr.load("sorting")
start = max(devices.spread(run, [2, 2, 3, 3]))
each = (max(devices.spread(run, [4, 5])) - start) / 2
programs._limit = lambda: start + 12 * each
print(json.dumps([programs._limit(), max(devices.spread(run, range(6, 24)))]))
"""


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs Linux")
def test_many_sizes_on_two_threads_stay_below_the_limit_of_memory_maps(monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    result = subprocess.run([sys.executable, "-c", MANY_SIZES], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    limit, most = json.loads(result.stdout)
    assert most < limit


class Process:
    """The memory maps of a process in which `own` ones belong to no program."""

    def __init__(self, monkeypatch, own, limit):
        self.own, self.compiled, self.counts = own, {}, 0
        monkeypatch.setattr(programs, "_guard", programs._Guard())
        monkeypatch.setattr(programs, "_maps", self.maps)
        monkeypatch.setattr(programs, "_limit", lambda: limit)
        monkeypatch.setattr(programs.gc, "collect", lambda: 0)
        monkeypatch.setattr(jax, "clear_caches", self.compiled.clear)

    def maps(self):
        self.counts += 1
        return self.own + sum(self.compiled.values())

    def run(self, program, maps):
        """Returns whether it had to be compiled."""
        programs.make_room(program)
        is_new, self.compiled[program] = program not in self.compiled, maps
        return is_new


@pytest.mark.parametrize(
    ("own", "limit", "largest"), [(1500, 65530, 40000), (63000, 65530, 1500), (1500, 2**20, 40000)]
)
def test_there_is_always_room_for_a_large_program_and_no_size_compiles_twice_in_a_row(own, limit, largest, monkeypatch):
    process = Process(monkeypatch, own, limit)
    for size in [*range(200), *range(200)]:
        process.run(size, largest if size % 67 == 0 else 500)
        assert process.maps() < 65530
        assert not process.run(size, process.compiled[size])


def test_a_process_with_many_maps_of_its_own_keeps_a_few_programs(monkeypatch):
    process = Process(monkeypatch, 55000, 65530)
    assert sum(process.run(size, 500) for size in [1, 2, 3] * 5) == 3


def test_an_estimator_counts_the_maps_only_for_a_new_program(monkeypatch):
    jaxcorr.register("still", "flow", lambda image1, image2, gain=1.0: gain * jnp.zeros((*image1.shape[:2], 2)))
    process, estimate, counts = Process(monkeypatch, 0, 65530), jaxcorr.load("still"), []
    for call, width in [(estimate, 5), (estimate.replace(gain=2.0), 5), (estimate, 6), (jax.jit(estimate), 7)]:
        call(*np.zeros((2, 4, width), np.float32))
        counts.append(process.counts)
    assert counts == [1, 1, 2, 3]
