"""Finding and running outside programs, so that none outlives its caller."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from pathlib import Path

from gammahw import progress
from gammahw.errors import ToolError
from gammahw.unfinished import on_abandon, scratch_folder

_POLL = 0.2
"""Seconds between two reports of progress while a program runs."""

_FULL_DISK = 1 << 16
"""A disk with fewer free bytes counts as full."""

_PACKAGES = {"vvp": "iverilog"}
_BREW_NAMES = {"iverilog": "icarus-verilog"}


def find_tool(name: str) -> str | None:
    """The path of a program on PATH, or None."""
    return shutil.which(name)


def install_hint(name: str) -> str:
    """The command that installs a program on this system."""
    package = _PACKAGES.get(name, name)
    if sys.platform == "darwin":
        return f"brew install {_BREW_NAMES.get(package, package)}"
    if sys.platform == "linux" and Path("/etc/debian_version").exists():
        return f"sudo apt-get install {package}"
    return f"conda install -c conda-forge {package}"


def require_room(folder: Path, name: str, failure: str = "") -> None:
    """Raise `ToolError` if the program `name` has filled the disk of a scratch folder.

    Some programs cut their files short and say nothing. Others remove them, and say so in the
    log of their `failure`.
    """
    usage = shutil.disk_usage(folder)
    if (usage.total and usage.free < _FULL_DISK) or os.strerror(errno.ENOSPC) in failure:
        raise ToolError(
            f"{name} filled the disk of {folder.parent}: free space, or set TMPDIR"
        ) from None


def run_tool(
    command: Sequence[str], *, folder: Path, timeout: float, label: str = "", name: str = ""
) -> subprocess.CompletedProcess[str]:
    """Run a program in `folder`; `stdout` of the result holds both of its output streams.

    A missing program, a time-out or a full disk raises `ToolError`, which calls the program by
    `name` if one is given. The exit status is the caller's to judge.
    On a time-out or an interrupt the program and its children are killed. With a `label` the run
    is a task that keeps reporting progress, so that a job in the background can be ended too.
    """
    first = command[0]
    program, name = find_tool(first), name or Path(first).name
    if program is None:
        raise ToolError(f"{first} is not installed; install it with: {install_hint(first)}")
    # A killed program cannot remove its own temporary files, so they go into a folder of ours.
    with (
        progress.task(label) if label else nullcontext(lambda amount: None) as advance,
        scratch_folder() as temporary,
        subprocess.Popen(
            [str(Path(program).absolute()), *command[1:]],
            cwd=folder,
            env=os.environ | dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(temporary)),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            start_new_session=True,
        ) as process,
    ):
        try:
            with on_abandon(lambda: _kill(process)):
                output = _output(process, time.monotonic() + timeout, advance)
        except BaseException as error:
            _kill(process)
            if isinstance(error, subprocess.TimeoutExpired):
                raise ToolError(f"{name} did not finish in {timeout:g} s") from None
            raise
        require_room(temporary, name, output if process.returncode else "")
    return subprocess.CompletedProcess(list(command), process.returncode, output)


def _output(process: subprocess.Popen[str], deadline: float, advance: progress.Advance) -> str:
    while (left := deadline - time.monotonic()) > _POLL:
        with suppress(subprocess.TimeoutExpired):
            return process.communicate(timeout=_POLL)[0]
        advance(0)
    return process.communicate(timeout=max(left, 0.0))[0]


def _kill(process: subprocess.Popen[str]) -> None:
    with suppress(ProcessLookupError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)
