"""The command line: parsing and printing only. Nothing here imports JAX before a command runs."""

import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

import typer

from jaxcorr.cli import demo, eval, eval_cloud, flow, methods, mvs, records, stereo, track, train
from jaxcorr.cli.console import tell
from jaxcorr.cli.interrupts import exit_on_interrupt

app = typer.Typer(
    help="Optical flow, stereo and multi-view stereo in JAX.", add_completion=False, pretty_exceptions_enable=False
)
_COMMANDS = (demo.demo, methods.methods, flow.flow, track.track, stereo.stereo, mvs.mvs, train.train, records.records)
for _command in _COMMANDS:
    app.command()(_command)
app.command("eval")(eval.evaluate)
app.command()(eval_cloud.eval_cloud)


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Runs a command and exits. A user's mistake becomes one line on stderr."""
    if arguments is None:  # The process is ours.
        exit_on_interrupt()
    arguments = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: tell(f"Warning: {message}")
            sys.exit(app(arguments, prog_name="jaxcorr", standalone_mode=False) or 0)
    except typer.TyperException as error:
        _fail(f"{error.format_message().rstrip('.')}. See --help.", status=2)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except (ValueError, FloatingPointError, MemoryError, ModuleNotFoundError) as error:
        _fail(str(error) or "Out of memory; use smaller images.")


def _fail(message: str, status: int = 1) -> NoReturn:
    tell(f"Error: {message}")
    sys.exit(status)
