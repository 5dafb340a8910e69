"""Settings for the tests and the doctests."""

import os
from pathlib import Path

import jax
import jaxtyping
import pytest
from hypothesis import HealthCheck, settings
from jax._src import compiler

# In the tests, the maths is checked against its annotations, array shapes included.
jaxtyping.install_import_hook(
    ["jaxcorr.ops", "jaxcorr.geometry", "jaxcorr.classical", "jaxcorr.losses"],
    "beartype.beartype(conf=beartype.BeartypeConf(is_pep484_tower=True))",
)

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # The tests' processes share a GPU.
jax.config.update("jax_num_cpu_devices", 2)  # For pmap.
jax.config.update("jax_compilation_cache_dir", str(Path(__file__).parent / ".cache" / "compiled"))
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)

settings.register_profile(
    "quick",
    max_examples=15,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("quick")


@pytest.fixture(scope="module", autouse=True)
def _room_for_programs():
    """Many tests compile without an estimator, which would do this itself."""
    from jaxcorr.registry.programs import make_room

    make_room()


@pytest.fixture(autouse=True)
def _own_method_table(monkeypatch):
    """What a test registers is gone after it."""
    from jaxcorr.registry import table

    monkeypatch.setattr(table, "_TABLE", dict(table._TABLE))


@pytest.fixture(autouse=True)
def _one_working_device(request, monkeypatch):
    """Each device compiles for itself, which would double the time of the tests that score or stream."""
    if not request.node.get_closest_marker("two_devices"):
        monkeypatch.setattr("jaxcorr.registry.devices.working_devices", lambda: jax.local_devices()[:1])
    elif jax.local_device_count() != 2:
        pytest.skip("needs two devices: set JAX_PLATFORMS=cpu")


@pytest.fixture(autouse=True)
def _exact_products(request):
    """An accelerator's products are too coarse for a reference. Geometry and the estimators must bear the default."""
    exact = jax.default_backend() != "cpu" and request.path.parent.name in (
        "ops",
        "classical",
        "layers",
        "losses",
        "models",
        "train",
    )
    with jax.default_matmul_precision("highest" if exact else None):
        yield


@pytest.fixture(scope="session")
def _plain_emitters():
    """The options for XLA's older code generator, which takes a third of the time; none once XLA has dropped it."""
    options = {"xla_cpu_use_fusion_emitters": False}
    try:
        jax.jit(lambda: 0, compiler_options=options)()
    except jax.errors.JaxRuntimeError:
        return {}
    return options


@pytest.fixture(autouse=True)
def _quick_compiler(request, monkeypatch, _plain_emitters):
    """Tiny arrays do not repay optimised machine code, whose making would take most of the tests' time."""
    quick = not (marker := request.node.get_closest_marker("optimised"))
    jax.config.update("jax_disable_most_optimizations", quick)
    monkeypatch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", str(quick))
    if quick or marker.kwargs.get("many_sizes"):
        usual, flags = compiler.get_compile_options, [f"--{k}={str(v).lower()}" for k, v in _plain_emitters.items()]

        def options(*args, env_options_overrides=None, **more):
            return usual(*args, env_options_overrides=_plain_emitters | (env_options_overrides or {}), **more)

        monkeypatch.setattr(compiler, "get_compile_options", options)
        monkeypatch.setenv("XLA_FLAGS", " ".join([os.environ.get("XLA_FLAGS", ""), *flags]).strip())


@pytest.fixture(scope="session")
def samples():
    """The folder of real data. If it was named but is not there, that is a failure and not a skip."""
    if not os.environ.get("JAXCORR_SAMPLES"):
        pytest.skip("needs real data: set JAXCORR_SAMPLES to the folder that holds data/")
    folder = Path(os.environ["JAXCORR_SAMPLES"]).resolve() / "data"
    assert folder.is_dir(), f"JAXCORR_SAMPLES is set, but {folder} does not exist"
    return folder
