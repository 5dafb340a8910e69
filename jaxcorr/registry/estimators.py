"""`load`, and what all the estimators that it returns have in common."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from jaxcorr import io
from jaxcorr.io.files import PathLike, atomic_write, check_writable
from jaxcorr.models import BaseNetwork
from jaxcorr.ops.batching import is_concrete
from jaxcorr.registry import traces
from jaxcorr.registry.devices import working_devices
from jaxcorr.registry.memory import run_if_it_fits
from jaxcorr.registry.programs import make_room
from jaxcorr.registry.table import Method, Task, find_method
from jaxcorr.registry.weights import Variables, check_variables, find_weights, flatten, method_of
from jaxcorr.results import DepthResult, StereoResult

_Static = tuple[Method, tuple[tuple[str, Any], ...]]


class Estimator:
    """A method with its options: a pure, callable pytree that works under `jit`, `vmap`, `pmap` and `grad`.

    Its weights, and the options whose default is a float, are leaves: they can be differentiated and sharded, and
    changing them compiles nothing.

    Attributes:
        method: Its row of the method table.
        options: Every option's value.
        variables: The weights of a network; empty for a classical method.
        weights: The name or the file that they were loaded from, if they have not been replaced since.
    """

    _classes: ClassVar[dict[Task, type["Estimator"]]] = {}
    _advice: ClassVar[str] = "use smaller images"
    _result: ClassVar[Callable[..., Any]]

    def __init__(
        self, method: Method, options: dict[str, Any], variables: Variables, weights: str | None = None
    ) -> None:
        self.method, self.options, self.variables, self.weights = method, options, variables, weights

    def __init_subclass__(cls, task: Task) -> None:
        cls._classes[task] = cls
        jax.tree_util.register_pytree_node(cls, cls._flatten, cls._unflatten)

    def _flatten(self) -> tuple[tuple[dict[str, Any], Variables], _Static]:
        defaults = self.method.defaults
        leaves = {name: value for name, value in self.options.items() if isinstance(defaults.get(name), float)}
        static = tuple(item for item in sorted(self.options.items()) if item[0] not in leaves)
        return (leaves, self.variables), (self.method, static)

    @classmethod
    def _unflatten(cls, static: _Static, children: tuple[dict[str, Any], Variables]) -> Self:
        return cls(static[0], children[0] | dict(static[1]), children[1])

    @property
    def model(self) -> BaseNetwork | None:
        """The Flax module of a network; None for a classical method."""
        return self.method.model(self.options) if self.method.is_network else None

    def replace(self, *, variables: Variables | None = None, **options: Any) -> Self:
        """A copy with other weights or options."""
        new = copy.copy(self)
        new.options = self.options | {name: self.method.check_option(name, value) for name, value in options.items()}
        if variables is not None:
            _require_network(self.method)
            new.variables, new.weights = variables, None
        if self.method.is_network and (variables is not None or self.method.architecture(options)):
            check_variables(self.method, new.options, new.variables)
        return new

    def save(self, path: PathLike) -> None:
        """Writes a network's weights as `.safetensors`, with the options that belong to them."""
        _require_network(self.method)
        settings = self.method.architecture(self.options)
        io.write_weights(path, io.WeightFile(flatten(self.variables), self.method.name, settings))

    def export(self, path: PathLike, *inputs: Any, platforms: Sequence[str] | None = None) -> None:
        """Writes the whole computation with its weights, for `jax.export.deserialize`. That needs no jaxcorr.

        The exported function takes the inputs' arrays one by one, in these shapes and types, and checks none of their
        values. It returns a dictionary of the result's fields.

        Args:
            path: The file.
            *inputs: Those of a call: two images, or `Views`.
            platforms: Where it shall run, among `cpu`, `cuda`, `rocm` and `tpu`; by default here.
        """
        check_writable(path)
        arrays, tree = jax.tree.flatten(inputs)

        def plain(*arrays: Array) -> dict[str, Array]:
            fields = self(*tree.unflatten(arrays))._asdict()
            return {name: value for name, value in fields.items() if value is not None}

        program = jax.export.export(jax.jit(plain), platforms=platforms)(*arrays).serialize()
        with atomic_write(path) as file:
            file.write(program)

    def __repr__(self) -> str:
        arguments = ({"weights": self.weights} if self.method.is_network else {}) | self.options
        return f"jaxcorr.load({', '.join([repr(self.method.name), *(f'{k}={v!r}' for k, v in arguments.items())])})"

    def __call__(self, *inputs: Any, **extras: Any) -> Any:
        raise NotImplementedError

    def _estimate(self, *inputs: Any) -> Any:
        """The traced part of a call, on checked inputs."""
        raise NotImplementedError

    def _run(self, size: tuple[int, ...], *inputs: Any) -> Any:
        return type(self)._result(*self._launch(_estimate, inputs, f"{self.method.name} at {size[1]}x{size[0]}"))

    def _launch(self, function: Callable[..., tuple[Any, ...]], inputs: tuple[Any, ...], job: str) -> tuple[Any, ...]:
        """Calls a jitted function of the estimator and its inputs. Every program of an estimator starts here."""
        arguments, static, concrete = (self, *inputs), self._flatten()[1], is_concrete(self, inputs)
        leaves, tree = jax.tree.flatten(inputs)
        make_room((function, static, tree, concrete, working_devices()[0], *map(jax.typeof, leaves)))
        if not concrete:
            return function(*arguments)
        if self.method.is_builtin:  # Of a user's own, we cannot tell when its code has changed.
            function = traces.recalled(function, arguments, (self.method.name, static[1]))
        return run_if_it_fits(function, arguments, job, self._advice)

    def _random(self, key: PRNGKeyArray | None) -> dict[str, PRNGKeyArray]:
        """The argument that hands a caller's key to the method."""
        if key is not None and "key" not in self.method.parameters:
            raise ValueError(f"{self.method.name} draws no random numbers; leave out the key.")
        return {} if key is None else {"key": key}

    def _check_shape(self, estimate: Array, expected: tuple[int, ...]) -> None:
        if jnp.shape(estimate) != expected:
            raise ValueError(f"{self.method.name} must return shape {expected}, but returned {jnp.shape(estimate)}.")

    def _complete(self, output: Any, kind: type[StereoResult | DepthResult], size: tuple[int, ...]) -> Any:
        """A method that returns a bare map trusts all of it."""
        result = output if isinstance(output, kind) else kind(output, jnp.ones(size), jnp.ones(size, bool))
        self._check_shape(result[0], size)
        return result


@jax.jit
def _estimate(estimator: Estimator, *inputs: Any) -> tuple[Any, ...]:
    """All fields of the result, also those that it does not unpack into. A stored trace holds only plain tuples."""
    return tuple(estimator._estimate(*inputs)._asdict().values())


def _require_network(method: Method) -> None:
    if not method.is_network:
        raise ValueError(f"{method.name} is not a network, and has no weights; leave them out.")


def load(name: str | None = None, *, weights: PathLike | None = None, **options: Any) -> Any:
    """The estimator of a named method.

    Args:
        name: One of `jaxcorr.methods()`. By default, the one that the file `weights` fits.
        weights: For a network: a PyTorch checkpoint or a `.safetensors` file; the name of published weights, which are
            downloaded once; or `"random"`. By default the best published ones.
        **options: Changes to the method's defaults, which `jaxcorr methods` lists. A network also takes `seed`,
            which decides random weights.

    Returns:
        A `FlowEstimator`, a `StereoEstimator` or a `DepthEstimator`. They accept `(H, W)` or `(H, W, C)` images of
        uint8, uint16 or floats in 0..1, of any size.

    Examples:
        >>> import numpy as np
        >>> left = np.random.default_rng(0).random((24, 48))
        >>> result = load("sgm", max_disparity=8)(left, np.roll(left, -3, axis=1))
        >>> round(float(result.disparity[12, 24]))
        3
    """
    method = find_method(method_of(weights) if name is None else name)
    seed = options.pop("seed", 0) if method.is_network else 0
    options = {option: method.check_option(option, value) for option, value in options.items()}
    kind = Estimator._classes[method.task]
    if weights is None and not method.is_network:
        return kind(method, method.defaults | options, {})
    _require_network(method)
    variables, settings, source = find_weights(method, weights, options, seed)
    return kind(method, method.defaults, variables, source).replace(**(dict(settings) | options))
