"""`jaxcorr train`."""

import atexit
import os
import sysconfig
import traceback
from pathlib import Path
from typing import Annotated, Any

import typer

import jaxcorr
from jaxcorr.cli import options
from jaxcorr.cli.console import say


def _hosts_option(*names: str, **fields: Any) -> Any:
    return typer.Option(*names, rich_help_panel="On several hosts", **fields)


def _users_line(error: Exception) -> str | None:
    """The innermost place of an error that is not in jaxcorr, its recipes, or another library."""
    ours = [
        *jaxcorr.train.recipes().values(),
        Path(jaxcorr.__file__).parent,
        *map(sysconfig.get_path, ("stdlib", "purelib")),
    ]
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        file = Path(frame.filename).resolve()
        if (
            file.is_file()
            and "site-packages" not in file.parts
            and not any(file.is_relative_to(Path(own).resolve()) for own in ours)
        ):
            return f"{frame.filename}, line {frame.lineno}"
    return None


def train(
    recipe: Annotated[
        str,
        typer.Argument(
            help="A Python file, or one of smoke, raft_small_generated, finetune, flow_network, raft, pwcnet, "
            "learned_flow, dc_flow, smurf_adapt, uflow_small, smurf, smurf_multi_frame, uflow, ddflow, back2future, "
            "learned_sgm, mc_cnn, mvs_adapt, mvsnet_generated, mvsnet and learned_sweep."
        ),
    ],
    workdir: Annotated[str, typer.Option(metavar="FOLDER", help="For checkpoints, logs and weights; it may be gs://.")],
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="Change a setting of the recipe. Repeatable."),
    ] = None,
    allow_changes: Annotated[
        bool,
        typer.Option(
            "--allow-changes", help="Go on with other settings or an edited recipe, and record the step of the change."
        ),
    ] = False,
    distributed: Annotated[
        bool, _hosts_option("--distributed", help="Join the other hosts of a TPU pod, or of a Slurm or Open MPI job.")
    ] = False,
    coordinator: Annotated[
        str | None,
        _hosts_option(metavar="HOST:PORT", envvar="JAX_COORDINATOR_ADDRESS", help="Elsewhere, the place of process 0."),
    ] = None,
    processes: Annotated[
        int | None, _hosts_option(min=1, envvar="JAX_NUM_PROCESSES", help="How many there are.")
    ] = None,
    process_id: Annotated[int | None, _hosts_option(min=0, envvar="JAX_PROCESS_ID", help="This one's number.")] = None,
) -> None:
    """Train a model by a recipe. The same command again goes on from the last checkpoint."""
    values = dict(map(options.split_setting, settings or ()))
    for name in values.keys() & {"workdir", "allow_changes"}:
        raise ValueError(f"{name} is not a setting; use --{name.replace('_', '-')}.")
    options.keep_compiled_programs()
    if several := distributed or coordinator or (processes or 1) > 1:
        jaxcorr.train.connect(coordinator, processes, process_id)
    try:
        jaxcorr.train.fit(recipe, workdir, allow_changes=allow_changes, **values)
    except Exception as error:
        if several:  # At exit, JAX would wait for the other hosts, which are waiting for this one's next step.
            atexit.register(os._exit, 1)
        if isinstance(error, ValueError) and (place := _users_line(error)):
            raise ValueError(f"{place}: {error}") from error
        raise
    from jaxcorr.train.hosts import is_leader

    if is_leader():
        say(f"Wrote {workdir.rstrip('/')}/weights.safetensors")
