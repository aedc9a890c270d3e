"""The command line: parse, call the library, show."""

import atexit
import gc
import os
import signal
import sys
from typing import Annotated

import typer

import motewatch
from motewatch.cli import barriers, detection, models, research
from motewatch.core.outputs import discard_drafts

app = typer.Typer(
    help="Intrusion detection for wireless sensor networks. Lengths are in metres.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (*barriers.COMMANDS, *models.COMMANDS, *research.COMMANDS, *detection.COMMANDS):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(motewatch.__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


def main() -> None:
    # Imports make many objects and little garbage. Searching them, early and at exit, took a fifth of a short command.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _stop)
    # Passed on to the helper that tidies up after worker processes, which would complain of doing so.
    sys.warnoptions.append("ignore:resource_tracker")
    try:
        try:
            app(prog_name="motewatch")
        finally:
            sys.stdout.flush()
    except motewatch.MotewatchError as error:
        _fail(str(error))
    except MemoryError:
        _fail("There is not enough memory for this job. Make it smaller.")
    except OSError as error:
        # Python flushes standard output again as it exits, which would fail the same way.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            sys.exit(141)
        _fail(f"{error}.")


def _stop(number: int, _: object) -> None:
    """End at once. An exception would wait for threads, and compilers and C extensions swallow or garble it."""
    discard_drafts()
    os._exit(128 + number)


def _fail(message: str) -> None:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(2)
