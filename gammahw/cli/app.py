"""The `gammahw` command: its subcommands, and how a failure or an interrupt ends it."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import Annotated, NoReturn

import typer

from gammahw import progress
from gammahw.cli.display import display_for_stderr
from gammahw.cli.stopping import exit_if_held_up, unwinding_on_stop
from gammahw.errors import GammaError
from gammahw.forks import allow_forks

COMMANDS = (
    "verify", "build", "fit", "init", "simulate", "circuit", "netlist", "tolerance", "study",
    "optimize", "sweep", "train", "rtl", "firmware", "check", "papers",
)  # fmt: skip
BAD_INPUT, INTERNAL_FAULT, CLOSED_PIPE = 2, 70, 141
_OBJECTS_BETWEEN_COLLECTIONS, _SWITCH_SECONDS = 50_000, 0.0005


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"gammahw {version('gammahw')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Take a gamma memory from equation to circuit and to bit-true fixed-point hardware.

    Start with: gammahw verify --input recording.wav -o out/

    Exit status: 0 PASSED; 1 FAILED; 2 bad input or a missing tool; 3 INCOMPLETE.
    """


def build_app(commands: Sequence[str] = COMMANDS) -> typer.Typer:
    """The command line, with `cli/<name>.py: command` for each of `commands`."""
    app = typer.Typer(
        callback=_options,
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    for name in commands:
        app.command(name)(import_module(f"gammahw.cli.{name}").command)
    return app


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line. It always ends by raising `SystemExit`.

    With no `arguments` it takes those of the process, and charge of its streams and its end.
    """
    if arguments is None:
        arguments = sys.argv[1:]
        _ready_streams()
        exit_if_held_up()
        _tune_interpreter()
    try:
        with unwinding_on_stop(), progress.shown_by(display_for_stderr()):
            _run(list(arguments))
    except GammaError as error:
        _fail(str(error))
    except MemoryError:
        _fail("out of memory: use a shorter signal or a smaller job")
    except BrokenPipeError:
        raise SystemExit(CLOSED_PIPE) from None
    except OSError as error:
        cause = error.strerror or str(error)
        _fail(f"{error.filename}: {cause}" if error.filename else cause)
    except Exception:
        # Python's own status for a crash is 1, which a script would read as a failed check.
        import traceback

        traceback.print_exc()
        _fail("this is a fault in gammahw, not a verdict on the design", INTERNAL_FAULT)


def _run(arguments: list[str]) -> None:
    app = build_app([name for name in COMMANDS if [name] == arguments[:1]] or COMMANDS)
    try:
        app(arguments, prog_name="gammahw")
    except SystemExit as stop:
        # Typer and Rich answer a closed pipe with 1, which a script would read as a failed check.
        if isinstance(stop.__context__, BrokenPipeError):
            raise stop.__context__ from None
        raise
    finally:
        _flush_output()


def _ready_streams() -> None:
    """A stream that the caller closed takes text and drops it; none fails on a character."""
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, io.StringIO())
        elif isinstance(stream := getattr(sys, name), io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def _tune_interpreter() -> None:
    """Settings for the whole process, which a library call may not make."""
    # Most objects are those of imported modules, and searching them for cycles finds none.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    # A thread that returns from a kernel waits this long for another's Python.
    sys.setswitchinterval(_SWITCH_SECONDS)
    allow_forks()


def _flush_output() -> None:
    """Meet a full disk or a closed pipe now, since at exit Python would print an error's trace."""
    try:
        sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise type(error)(error.errno, error.strerror, "standard output") from None


def _fail(message: str, status: int = BAD_INPUT) -> NoReturn:
    with suppress(OSError):
        print(f"error: {message}", file=sys.stderr)
    raise SystemExit(status) from None
