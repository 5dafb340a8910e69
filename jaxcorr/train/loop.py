"""The training loop."""

import contextlib
import contextvars
import dataclasses
import signal
from collections.abc import Iterator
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
from jaxcorr.train.changes import Changes, compare
from jaxcorr.train.checkpoints import Checkpoints
from jaxcorr.train.description import Description, outline
from jaxcorr.train.full_disk import full_disk_explained
from jaxcorr.train.logs import Logs
from jaxcorr.train.progress import Progress, tell
from jaxcorr.train.recipe import Recipe, Trainable
from jaxcorr.train.recipe_files import Source, call
from jaxcorr.train.signals import StopRequests, stop
from jaxcorr.train.start import first_state
from jaxcorr.train.step import State, shardings

_MEMORY_ADVICE = "raise accumulate, set remat=true, or use a smaller batch or crop"

# While a recipe is being built, the folder of its run if that may change. A recipe can train earlier stages in there.
_CHANGING = contextvars.ContextVar[Path | None]("changing", default=None)


def fit(recipe: Source, /, workdir: PathLike, *, allow_changes: bool = False, **settings: Any) -> Any:
    """Trains, or goes on from the work folder's last checkpoint. On several hosts, each one calls it.

    SIGTERM or Ctrl-C on any host makes all save the same step, and then raise `SystemExit` or `KeyboardInterrupt`.

    Args:
        recipe: The name of one that comes with jaxcorr; a Python file with a function `recipe`; such a function; or the
            `Recipe` that it returns.
        workdir: Gets the checkpoints, `metrics.jsonl`, TensorBoard's events and `weights.safetensors`. It may be in a
            `gs://` bucket.
        allow_changes: Go on although the settings or the recipe differ from those that the run has had so far. The
            change applies from the last checkpoint on, and `run.json` records it with that step.
        **settings: Arguments for the recipe's function, and the loop's own, such as `accumulate` or `log_every`.

    Returns:
        The recipe's model, with the final weights.

    Raises:
        FloatingPointError: After `max_skips` steps in a row that were not finite.
        ValueError: If the folder holds another run, or one of the loss's `alarms` goes off.
    """
    folder, outer = as_path(workdir), _CHANGING.get()
    is_stage = outer is not None and folder.is_relative_to(outer)
    allow_changes = allow_changes or is_stage
    hosts.keep_cache_only_if_shared()
    token = _CHANGING.set(folder if allow_changes else None)
    try:
        built = call(recipe, settings, folder)
    finally:
        _CHANGING.reset(token)
    plan, mesh = built.recipe, hosts.make_mesh(built.recipe.batch_size // built.recipe.accumulate)
    requests = StopRequests(mesh)
    with contextlib.ExitStack() as stack:
        stack.enter_context(requests.listening(signal.SIGTERM))
        if found := folders.begun_run(folder):  # Most mistakes show before the step is traced.
            compare(found, outline(built)).check(folder, allow_changes)
        hosts.meet("checked")
        description = Description(built)
        stack.enter_context(full_disk_explained(folder))
        stack.enter_context(memory.out_of_memory_explained("A training step", _MEMORY_ADVICE))
        found = stack.enter_context(folders.claim(folder, description.record))
        changes = compare(found, description.record, description.step_with)
        changes.check(folder, allow_changes)
        checkpoints = stack.enter_context(closing(Checkpoints(folder / folders.CHECKPOINTS, description.record)))
        done = checkpoints.latest
        if is_stage and changes.summary and (folder / folders.WEIGHTS).exists():
            plan, changes = dataclasses.replace(plan, steps=done), Changes()
        _announce(plan, folder, done, changes)
        if "training step" not in found["recipe"]:
            tell(f"{folder / folders.RUN} has no fingerprint of the training step, so earlier edits go unnoticed.")
        checkpoints.run = record = description.record | {"changes": changes.added_to(found.get("changes", []), done)}
        state, line, seen = first_state(plan, mesh, checkpoints)
        with closing(Logs(folder, done, line)) if hosts.is_leader() else contextlib.nullcontext() as logs:
            if done < plan.steps:
                steps, split = range(done, plan.steps), shardings(mesh)[1]
                with feed.batches(plan.data, plan.seed, plan.batch_size, steps, split, seen) as batches:
                    update = _compile(description.step, mesh, done)
                    folders.write_record(folder, record)
                    state = _train(plan, update, state, batches, seen, folder, checkpoints, logs, requests)
        if int(state.skipped) == plan.steps:
            raise FloatingPointError("No step was finite, so nothing was learnt; check the loss and the data.")
        trained = _with_weights(plan, state)
        checkpoints.wait()
        if hosts.is_leader():
            trained.save(folder / folders.WEIGHTS)
            (folder / folders.LATEST).unlink(missing_ok=True)
    if request := int(requests.poll()):  # It also keeps the other hosts until the weights are there.
        raise stop(request)
    return trained


def _announce(recipe: Recipe, folder: Path, done: int, changes: Changes) -> None:
    """Tells the user how the run goes on, or raises if no step is left for what was asked."""
    if done > recipe.steps:
        raise ValueError(f"{folder} is at step {done}, past the {recipe.steps} asked for; choose another folder.")
    if changes.summary and done == recipe.steps:
        raise ValueError(
            f"{folder} holds a run with {changes.summary}, and has done its {done} steps. Raise steps to go on with "
            "the change, or choose another work folder."
        )
    if changes.summary:
        tell(f"Up to step {done} this was a run with {changes.summary}. The change applies from step {done + 1}.")
    elif changes.explained:
        causes = [name for name in changes.conditions if name not in ("steps", "max_skips")]
        tell(
            f"The run's {', '.join(changes.explained)} cannot be checked, because {', '.join(causes)} "
            "changed. Its settings and the optimiser's updates are the same."
        )
    if done == recipe.steps:
        tell(f"The run has done its {done} steps already.")


def _with_weights(recipe: Recipe, state: State) -> Trainable:
    """On this host's own device, and in memory that the next step does not reuse."""
    return recipe.model.replace(variables=jax.device_put(jax.tree.map(np.array, state.variables)))


def _compile(step: jax.stages.Traced, mesh: Mesh, done: int) -> jax.stages.Compiled:
    devices = f"{mesh.size} of {jax.device_count()} {jax.default_backend().upper()} devices"
    tell(f"Compiling for {devices}, from step {done}.")
    update = step.lower().compile()
    if sizes := update.memory_analysis():
        memory.check_fits(sizes.temp_size_in_bytes, "A training step", _MEMORY_ADVICE)
    return update


def _train(
    recipe: Recipe,
    update: jax.stages.Compiled,
    state: State,
    batches: Iterator[Any],
    examples_seen: int,
    folder: Path,
    checkpoints: Checkpoints,
    logs: Logs | None,
    requests: StopRequests,
) -> State:
    steps, pending, request = range(checkpoints.latest, recipe.steps), [], 0
    with contextlib.ExitStack() as stack:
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
                checkpoints.save(step, state, line, examples_seen + (step - steps.start) * recipe.batch_size)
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
    source = f" from the weights in {folder / folders.LATEST}" if saved else ""
    return (
        f"{streak} steps in a row were not finite, up to step {step}; {kept}. Check the data, or lower the "
        f"learning rate, with --allow-changes or in a new folder{source}."
    )
