"""Running the command line from tests."""

import io
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

from gammahw.cli.app import main


class Outcome(NamedTuple):
    status: int
    stdout: str
    stderr: str


def run_cli(*arguments):
    """Run `gammahw ARGUMENTS...` in this process."""
    stdout, stderr, status = io.StringIO(), io.StringIO(), 0
    with redirect_stdout(stdout), redirect_stderr(stderr):
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code or 0
    return Outcome(status, stdout.getvalue(), stderr.getvalue())
