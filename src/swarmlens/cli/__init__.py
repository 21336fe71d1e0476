"""The command line. Each command is one call of the Python API, imported only when it runs."""

import gc
import io
import re
import sys
from contextlib import suppress

import typer

from swarmlens.blocking import interrupt_on_stop_signals
from swarmlens.cli import (  # noqa: F401 (each adds its commands)
    commands,
    exchange,
    explaining,
    genealogy,
    labelling,
    patching,
    recording,
    searching,
    theory,
    twins,
)
from swarmlens.cli.options import app
from swarmlens.errors import InputError, Stopped, SwarmLensError
from swarmlens.models.keys import REMOVED, keys_in
from swarmlens.text import printable, quote, with_cure


def main() -> None:
    interrupt_on_stop_signals()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A model can write letters that the stream's encoding lacks, or half of a surrogate pair.
            stream.reconfigure(errors="backslashreplace")
    # Loading Numba and Matplotlib makes many objects and no garbage.
    gc.set_threshold(50_000)
    try:
        app(prog_name="swarmlens")
    except SwarmLensError as error:
        _fail(error)
    except OSError as error:
        _fail(
            InputError(
                f"cannot use {quote(error.filename)}: {with_cure(error)}" if error.filename else with_cure(error)
            )
        )
    finally:
        gc.freeze()  # Or Python would spend a tenth of a short command on freeing them as it exits.


def _fail(error: SwarmLensError) -> None:
    message = printable(" ".join(_without_typed_keys(str(error)).split()))
    if isinstance(error, Stopped):
        saved = "Every reply so far is saved" if error.saved_every_reply else "The others are saved"
        message = f"stopped: {message}. {saved}; running it again continues."
    with suppress(OSError):
        typer.echo(message if isinstance(error, Stopped) else f"error: {message}", err=True)
    sys.exit(error.exit_status)


def _without_typed_keys(message: str) -> str:
    """Remove the keys of a command that the user typed. An error may quote it, and a job's errors go to a log."""
    for argument in sys.argv:
        if " " not in argument or ":" not in argument:  # It is no route with arguments.
            continue
        for key in keys_in(argument):
            message = re.sub(rf"(?<!\w){re.escape(key)}(?!\w)", REMOVED, message)
    return message
