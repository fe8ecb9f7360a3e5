"""An interrupt leaves earlier results whole, and nothing else behind."""

import signal
import sys
import time
from pathlib import Path

import pytest

from gammahw.cli.stopping import unwinding_on_stop
from gammahw.files import write_files
from gammahw.tools import run_tool
from tests.commands.robustness.helpers import (
    CIRCUITS,
    contents,
    finish,
    programs_in,
    saved,
    start,
    wait_for,
)

HELD_UP = """
import ctypes, threading, time
from gammahw.cli import papers
from gammahw.files import write_files
from gammahw.tools import run_tool
from gammahw.unfinished import on_abandon, scratch_folder

def stuck(path):
    library, lock = ctypes.CDLL(None), ctypes.create_string_buffer(256)
    library.pthread_mutex_lock(lock)
    path.write_text("half")
    library.pthread_mutex_lock(lock)  # a native call that never returns

def command(output: str):
    # The pause gives the thread time to find its program killed and its folder gone.
    with on_abandon(lambda: time.sleep(0.3)), scratch_folder() as folder:
        options = dict(folder=folder, timeout=100)
        threading.Thread(target=run_tool, args=[["sleep", "100"]], kwargs=options).start()
        write_files(output, {"report.json": "new", "other": stuck})

papers.command = command
"""
linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture
def folders(tmp_path):
    """A folder with an earlier result, and one for temporary files."""
    write_files(tmp_path / "out", {"report.json": "{}", "trace.csv": "earlier"})
    (tmp_path / "scratch").mkdir()
    return tmp_path / "out", tmp_path / "scratch"


def stop_and_check(process, stop, folders, *, kept=()):
    output, scratch = folders
    stderr, status = finish(process, stop)
    assert status == 128 + stop and "Traceback" not in stderr
    left = {name: data for name, data in contents(output).items() if not name.startswith(kept)}
    assert left == {"report.json": b"{}", "trace.csv": b"earlier"}
    assert not list(output.rglob(".partial-*")) and contents(scratch) == {}
    wait_for(lambda: not programs_in(scratch))


@linux
def test_a_job_held_up_in_native_code_is_stopped_and_cleared_up(folders):
    output, scratch = folders
    process = start("papers", output, script=HELD_UP, scratch=scratch)
    wait_for(lambda: list(output.glob(".partial-*/other")) and "sleep" in programs_in(scratch))
    time.sleep(0.1)
    stop_and_check(process, signal.SIGTERM, folders)


@linux
def test_a_trace_that_is_half_written_does_not_replace_the_earlier_one(folders):
    output, scratch = folders
    design, trace = CIRCUITS / "memory.toml", output / "trace.csv"
    process = start(
        "simulate", design, "--samples", 10**9, "--engine", "float", "-o", trace, scratch=scratch
    )
    wait_for(lambda: list(output.glob(".partial-*/trace.csv")))
    stop_and_check(process, signal.SIGINT, folders)


def test_an_interrupt_between_two_files_does_not_mix_old_and_new(tmp_path, monkeypatch):
    write_files(tmp_path, dict.fromkeys("abc", "old"))
    replace = Path.replace

    def interrupted(staged, target):
        replace(staged, target)
        if target.name == "a":
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write_files(tmp_path, dict.fromkeys("abc", "new"))
    assert contents(tmp_path) == dict.fromkeys("abc", b"new")


def test_a_second_signal_does_not_cut_the_clearing_up_short():
    cleared = []
    with pytest.raises(SystemExit), unwinding_on_stop():
        try:
            signal.raise_signal(signal.SIGTERM)
        finally:
            signal.raise_signal(signal.SIGTERM)
            cleared.append(True)
    assert cleared


def test_a_programs_own_temporary_files_go_with_it(tmp_path):
    script = "import tempfile; print(tempfile.mkstemp()[1])"
    left = run_tool([sys.executable, "-c", script], folder=tmp_path, timeout=1e300).stdout.strip()
    assert Path(left).is_absolute() and not Path(left).exists()


@linux
@pytest.mark.long
@pytest.mark.parametrize(
    ("program", "arguments"),
    [
        ("vvp", ["rtl", "--samples", 100_000]),
        ("cc1plus", ["rtl", "--simulator", "verilator"]),
        ("yosys", ["rtl"]),
        ("ngspice", ["circuit"]),
    ],
)
def test_no_outside_program_outlives_its_command(program, arguments, folders, tmp_path):
    process = start(*arguments, saved(tmp_path), "-o", folders[0], "--force", scratch=folders[1])
    wait_for(lambda: program in programs_in(folders[1]))
    stop_and_check(process, signal.SIGTERM, folders)


@linux
@pytest.mark.long
@pytest.mark.parametrize(("seconds", "stop"), [(1, signal.SIGINT), (3, signal.SIGTERM)])
@pytest.mark.parametrize(
    "arguments",
    [
        ["study", CIRCUITS / "identify.toml"],
        ["optimize", CIRCUITS / "elliptic.toml", "--seeds", 10_000],
        ["tolerance", CIRCUITS / "tolerances.toml", "--trials", 10**7],
        ["sweep", CIRCUITS / "identify.toml", "--set", "formats.mu=UQ1.8..24", "--seeds", 5000],
        ["papers"],
    ],
    ids=lambda arguments: arguments[0],
)
def test_each_long_command_stops_cleanly(arguments, seconds, stop, folders):
    process = start(*arguments, "-o", folders[0], "--force", scratch=folders[1])
    time.sleep(seconds)
    stop_and_check(process, stop, folders, kept=("parts", "sweep.json"))
