"""Small designs, and the command as a process of its own."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import gammahw

CIRCUITS = Path(__file__).parents[3] / "circuits"
MEMORY = CIRCUITS / "memory.toml"
FILTER = {
    "filter": {"order": 2, "mu": 0.5},
    "adapt": {},
    "signal": {
        "source": "white",
        "samples": 3000,
        "plant": {"mu": 0.3, "weights": [0.1, 0.5, -0.6]},
        "snr_db": 40,
    },
}
NETWORK = {
    "network": {"kind": "focused", "order": 2, "hidden": [2], "training": {"epochs": 3}},
    "signal": {"source": "mackey-glass", "samples": 600, "horizon": 1},
}


def saved(folder, design=FILTER, changes=None):
    path = folder / "mine.toml"
    gammahw.save_design(gammahw.load_design(design).updated(changes or {}), path)
    return path


def contents(folder):
    """Everything in a folder, by relative name; a folder's content is None."""
    return {
        str(path.relative_to(folder)): path.read_bytes() if path.is_file() else None
        for path in folder.rglob("*")
    }


def start(*arguments, script=None, caps=None, scratch=None, **streams):
    """Start `gammahw ARGUMENTS...`, after `script` and under resource `caps`."""
    lines = [
        "import resource, signal",
        "signal.signal(signal.SIGINT, signal.default_int_handler)",
        *(f"resource.setrlimit(resource.{k}, ({v}, {v}))" for k, v in (caps or {}).items()),
        script or "",
        "from gammahw.cli.app import main; main()",
    ]
    return subprocess.Popen(
        [sys.executable, "-B", "-c", "\n".join(lines), *map(str, arguments)],
        env=os.environ
        | {"OPENBLAS_NUM_THREADS": "1"}
        | ({"TMPDIR": str(scratch)} if scratch else {}),
        text=True,
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams,
    )


def finish(process, stop=None):
    """Its standard error and status, after the signal `stop` if one is given."""
    try:
        if stop:
            process.send_signal(stop)
        return process.communicate(timeout=60)[1], process.returncode
    finally:
        process.send_signal(signal.SIGKILL)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def programs_in(folder):
    """The names of the live processes whose working folder is inside `folder`."""
    names = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if (process / "cwd").readlink().is_relative_to(folder):
                names.append((process / "comm").read_text().strip())
        except OSError:
            continue
    return names
