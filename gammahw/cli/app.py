"""The `gammahw` command: its subcommands, and how a failure or an interrupt ends it."""

import io
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Annotated, NoReturn

import typer

from gammahw import progress
from gammahw.cli.display import display_for_stderr
from gammahw.errors import GammaError

COMMANDS = (
    "verify", "init", "simulate", "circuit", "netlist", "tolerance", "study", "optimize", "sweep",
    "train", "rtl", "check", "papers",
)  # fmt: skip
BAD_INPUT, INTERNAL_FAULT = 2, 70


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

    Exit status: 0 no check failed; 1 a check failed; 2 bad input or a missing tool.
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
    commands = [name for name in commands if find_spec(f"gammahw.cli.{name}")]  # TODO: remove
    for name in commands:
        app.command(name)(import_module(f"gammahw.cli.{name}").command)
    return app


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line. It always ends by raising `SystemExit`."""
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    app = build_app([name for name in COMMANDS if [name] == arguments[:1]] or COMMANDS)
    # Outside programs run in sessions of their own, and end only if this process unwinds.
    stops = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    handlers = {
        stop: signal.signal(stop, _unwind)
        for stop in stops
        if signal.getsignal(stop) is signal.SIG_DFL
    }
    try:
        with progress.shown_by(display_for_stderr()):
            app(arguments, prog_name="gammahw")
    except GammaError as error:
        _fail(str(error))
    except MemoryError:
        _fail("out of memory: use a shorter signal or a smaller job")
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except Exception:
        # Python's own status for a crash is 1, which a script would read as a failed check.
        import traceback

        traceback.print_exc()
        _fail("this is a fault in gammahw, not a verdict on the design", INTERNAL_FAULT)
    finally:
        for stop, handler in handlers.items():
            signal.signal(stop, handler)


def _unwind(number: int, frame: object) -> NoReturn:
    raise SystemExit(128 + number)


def _fail(message: str, status: int = BAD_INPUT) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    raise SystemExit(status) from None
