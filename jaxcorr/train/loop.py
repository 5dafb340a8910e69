"""The training loop."""

import contextlib
import functools
import itertools
import signal
from contextlib import closing
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from jaxcorr.io.buckets import PathLike, as_path
from jaxcorr.registry import memory
from jaxcorr.train import feed, hosts
from jaxcorr.train import workdir as folders
from jaxcorr.train.alarms import Watch
from jaxcorr.train.checkpoints import Checkpoints
from jaxcorr.train.logs import Logs
from jaxcorr.train.progress import Progress, tell
from jaxcorr.train.recipe import Recipe, Trainable
from jaxcorr.train.recipe_files import Source, build
from jaxcorr.train.signals import StopRequests, stop
from jaxcorr.train.step import State, initial_state, jit_step, shardings

_MEMORY_ADVICE = "raise accumulate, set remat=true, or use a smaller batch or crop"


def fit(recipe: Source, /, workdir: PathLike, **settings: Any) -> Any:
    """Trains, or goes on from the work folder's last checkpoint. On several hosts, each one calls it.

    SIGTERM or Ctrl-C on any host makes all save the same step, and then raise `SystemExit` or `KeyboardInterrupt`.

    Args:
        recipe: The name of one that comes with jaxcorr; a Python file with a function `recipe`; such a function; or the
            `Recipe` that it returns.
        workdir: Gets the checkpoints, `metrics.jsonl`, TensorBoard's events and `weights.safetensors`. It may be in a
            `gs://` bucket.
        **settings: Arguments for the recipe's function, and the loop's own, such as `accumulate` or `log_every`.

    Returns:
        The recipe's model, with the final weights.

    Raises:
        FloatingPointError: After `max_skips` steps in a row that were not finite.
        ValueError: If one of the loss's `alarms` goes off.
    """
    plan, values = build(recipe, settings, as_path(workdir))
    folder, mesh = as_path(workdir), hosts.make_mesh(plan.batch_size // plan.accumulate)
    run, requests = folders.describe(plan, values), StopRequests(mesh)
    with (
        requests.listening(signal.SIGTERM),
        folders.claim(folder, run),
        closing(Checkpoints(folder / folders.CHECKPOINTS, run)) as checkpoints,
        memory.out_of_memory_explained("A training step", _MEMORY_ADVICE),
    ):
        if (start := checkpoints.latest) > plan.steps:
            raise ValueError(f"{folder} is at step {start}, past the {plan.steps} asked for; choose another folder.")
        state, line = _first_state(plan, mesh, checkpoints)
        if start == plan.steps:
            tell(f"The run has done its {plan.steps} steps already.")
        with closing(Logs(folder, start, line)) if hosts.is_leader() else contextlib.nullcontext() as logs:
            if start < plan.steps:
                state = _train(plan, mesh, state, folder, checkpoints, logs, requests)
        if int(state.skipped) == plan.steps:
            raise FloatingPointError("No step was finite, so nothing was learnt; check the loss and the data.")
        trained = _with_weights(plan, state)
        if hosts.is_leader():
            trained.save(folder / folders.WEIGHTS)
            (folder / folders.LATEST).unlink(missing_ok=True)
    if request := int(requests.poll()):  # It also keeps the other hosts until the weights are there.
        raise stop(request)
    return trained


def _first_state(recipe: Recipe, mesh: Mesh, checkpoints: Checkpoints) -> tuple[State, dict[str, float]]:
    copied, _ = shardings(mesh)
    begin, variables = functools.partial(initial_state, recipe), jax.device_get(recipe.model.variables)
    if checkpoints.latest:
        return checkpoints.restore(jax.eval_shape(begin, variables), copied)
    return jax.jit(begin, out_shardings=copied)(variables), {}


def _with_weights(recipe: Recipe, state: State) -> Trainable:
    """On this host's own device, and in memory that the next step does not reuse."""
    return recipe.model.replace(variables=jax.device_put(jax.tree.map(np.array, state.variables)))


def _compile(recipe: Recipe, mesh: Mesh, state: State, batch: Any) -> Any:
    devices = f"{mesh.size} of {jax.device_count()} {jax.default_backend().upper()} devices"
    tell(f"Compiling for {devices}, from step {int(state.step)}.")
    update = jit_step(recipe, mesh).lower(state, batch).compile()
    if sizes := update.memory_analysis():
        memory.check_fits(sizes.temp_size_in_bytes, "A training step", _MEMORY_ADVICE)
    return update


def _train(
    recipe: Recipe,
    mesh: Mesh,
    state: State,
    folder: Path,
    checkpoints: Checkpoints,
    logs: Logs | None,
    requests: StopRequests,
) -> State:
    steps, pending, request = range(checkpoints.latest, recipe.steps), [], 0
    with contextlib.ExitStack() as stack:
        batches = stack.enter_context(
            feed.batches(recipe.data, recipe.seed, recipe.batch_size, steps, shardings(mesh)[1])
        )
        update = _compile(recipe, mesh, state, first := next(batches))
        batches = itertools.chain([first], batches)
        stack.enter_context(requests.listening(signal.SIGINT))
        progress = stack.enter_context(closing(Progress(steps)))
        watch = Watch(getattr(recipe.loss, "alarms", ()), recipe.steps)

        for step in range(steps.start + 1, steps.stop + 1):
            last = step == recipe.steps
            validating = recipe.validate is not None and (last or step % recipe.validate_every == 0)
            saving = last or validating or step % recipe.checkpoint_every == 0
            logging = saving or step % recipe.log_every == 0
            with progress.timing("data"):
                batch = next(batches)
            with progress.timing("steps"):
                state, metrics = update(state, batch)
                pending.append((metrics, requests.poll()))
                # As a rule, the host reads a step's results after it has queued the next, so no device waits for it.
                while len(pending) > (0 if logging or request or progress.streak else 1):
                    metrics, vote = jax.device_get(pending.pop(0))
                    progress.add(metrics)
                    watch.add(metrics)
                    request = request or int(vote)
            if (trouble := watch.trouble()) or progress.streak >= recipe.max_skips:
                if logs:
                    logs.write(step, progress.summarise())
                if trouble:
                    raise ValueError(f"Stopped at step {step}: {trouble}")
                raise FloatingPointError(_diverged(progress.streak, step, checkpoints.latest, folder))
            if not (logging or request):
                continue

            line = progress.summarise()
            # During a run of bad steps, new checkpoints would push out the ones from before the trouble.
            if last or request or (saving and not progress.streak):
                if logs:
                    logs.secure()
                    _with_weights(recipe, state).save(folder / folders.LATEST)
                checkpoints.save(step, state, line)
            if recipe.validate and validating and not request:
                line = line | dict(recipe.validate(_with_weights(recipe, state)))
            if logs:
                logs.write(step, line)
            if request and not last:
                tell(f"Stopping at step {step}. Run the same command again to go on.")
                raise stop(request)
    return state


def _diverged(streak: int, step: int, saved: int, folder: Path) -> str:
    kept = f"the checkpoint of step {saved} is intact" if saved else "there is no checkpoint yet"
    source = f", from the weights in {folder / folders.LATEST}" if saved else ""
    return (
        f"{streak} steps in a row were not finite, up to step {step}; {kept}. Check the data, or start a new folder "
        f"with a lower learning rate{source}."
    )
