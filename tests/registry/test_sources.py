import sys

import pytest

import jaxcorr
from jaxcorr.registry import find_method

PLUGIN = """
import functools, flax.linen as nn, jax, jax.numpy as jnp, jaxcorr, numpy as np
SETTINGS, KERNEL, CALLS = {"gain": 2}, np.ones(3), []

@jax.jit
def helper(x):
    return x + 10

class Block(nn.Module):
    width: int = 4
    @nn.compact
    def __call__(self, x):
        return nn.relu(x)

class Scaled:
    def __init__(self, function, factor):
        functools.update_wrapper(self, function)
        self.factor = factor

rows = Scaled(jax.vmap(helper, in_axes=0), 0.5)

def make(offset):
    def mine(a, b, scale=1.0):
        CALLS.append(1)
        return Block(8).apply({}, helper(a)) * SETTINGS["gain"] * KERNEL.sum() + offset + later(rows(b))
    return mine

jaxcorr.register("mine", "flow", functools.partial(make(5), scale=3.0), replace=True)
LATE = 7
def later(x):
    return x * LATE
unrelated = 0
"""


def code(source):
    exec(source, {"__name__": "__plugin__"})
    return find_method("mine").code


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("x + 10", "x - 10"),
        ('"gain": 2', '"gain": 3'),
        ("np.ones(3)", "np.zeros(3)"),
        ("nn.relu", "nn.gelu"),
        ("width: int = 4", "width: int = 5"),
        ("in_axes=0", "in_axes=1"),
        (", 0.5)", ", 0.25)"),
        ("make(5)", "make(6)"),
        ("scale=3.0", "scale=4.0"),
        ("LATE = 7", "LATE = 8"),
        ("x * LATE", "x / LATE"),
    ],
)
def test_an_edit_of_anything_that_the_method_uses_changes_its_code(old, new):
    assert code(PLUGIN.replace(old, new)) != code(PLUGIN)


def test_a_module_that_the_method_imports_counts(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    source, codes = PLUGIN.replace("CALLS.append(1)", "from own_helpers import gain"), set()
    for gain in (1, 1, 22):
        (tmp_path / "own_helpers.py").write_text(f"gain = {gain}")
        codes.add(code(source))
        del sys.modules["own_helpers"]
    assert len(codes) == 2


def test_comments_other_code_and_calls_change_nothing():
    before = code(PLUGIN)
    assert code(PLUGIN.replace("unrelated = 0", "CALLS.append(2)").replace("def make", "# Note.\n\ndef make")) == before
    assert jaxcorr.load("sgm").method.code is None
