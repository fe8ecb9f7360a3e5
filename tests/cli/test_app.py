"""Exit status, errors, interrupts and progress, with a stand-in for the job."""

import io
import json
import os
import signal
import subprocess
import sys
import threading

import pytest

from gammahw import InputError, ToolError
from gammahw.cli import common, display, verify
from tests.cli.helpers import run_cli
from tests.report.helpers import BAD, GOOD, SKIPPED, sample


@pytest.fixture
def run_job(monkeypatch):
    def run(job, *arguments):
        def command(
            design: common.OptionalDesign = None,
            output: common.OutputFolder = None,
            json: common.JsonOption = False,
            strict: common.StrictOption = False,
        ):
            common.report(job, design=design, output=output, json=json, strict=strict, force=False)

        monkeypatch.setattr(verify, "command", command)
        return run_cli("verify", *arguments)

    return run


def raising(error):
    def job():
        raise error

    return job


@pytest.mark.parametrize(
    ("checks", "flags", "status"),
    [
        ((GOOD,), [], 0),
        ((GOOD,), ["--strict"], 0),
        ((GOOD, BAD), [], 1),
        ((GOOD, SKIPPED), [], 3),
        ((BAD, SKIPPED), [], 1),
        ((GOOD, SKIPPED), ["--strict"], 1),
    ],
)
def test_exit_status(run_job, checks, flags, status):
    assert run_job(lambda: sample(*checks), *flags).status == status


def test_the_terminal_shows_advice_and_users_text_as_typed(run_job):
    stdout = run_job(lambda: sample(BAD, text="[red]a\x1b[2Jb :smile:")).stdout
    assert "[red]a [2Jb :smile:" in stdout
    assert "sqnr: widen the taps" in stdout and "FAILED: sqnr" in stdout


def test_json_stands_alone_on_standard_output(run_job, tmp_path):
    assert json.loads(run_job(lambda: sample(GOOD), "--json").stdout)["passed"] is True
    stdout = run_job(lambda: sample(BAD), "--json", "-o", tmp_path).stdout
    assert stdout == (tmp_path / "report.json").read_text()


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (InputError("mu is too large"), "mu is too large"),
        (ToolError("yosys is not installed"), "yosys is not installed"),
        (MemoryError(), "out of memory: use a shorter signal or a smaller job"),
        (OSError(28, "No space left on device", "a.csv"), "a.csv: No space left on device"),
    ],
)
def test_a_failure_is_one_line_and_status_2(run_job, error, words):
    assert run_job(raising(error)) == (2, "", f"error: {words}\n")


def test_a_crash_is_not_taken_for_a_failed_check(run_job):
    outcome = run_job(raising(ZeroDivisionError()))
    assert outcome.status == 70 and "a fault in gammahw" in outcome.stderr


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_unwinds_the_job(run_job, tmp_path, stop):
    unwound = []

    def job():
        try:
            os.kill(os.getpid(), stop)
            threading.Event().wait(5)
        finally:
            unwound.append(True)

    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        outcome = run_job(job, "-o", tmp_path)
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert outcome.status == 128 + stop and unwound and "Traceback" not in outcome.stderr
    assert not list(tmp_path.iterdir())


def test_the_output_folder_is_refused_before_the_work(run_job, tmp_path):
    design = tmp_path / "design.toml"
    design.write_text("[filter]\norder = 2\n")
    never = raising(AssertionError("the job ran"))
    assert "is an input of this run" in run_job(never, design, "-o", tmp_path).stderr
    assert "is a file, not a folder" in run_job(never, "-o", design / "out").stderr


def test_version_and_unknown_commands():
    assert run_cli("--version").stdout.startswith("gammahw 0.")
    outcome = run_cli("verfy")
    assert outcome.status == 2 and "verfy" in outcome.stderr


def test_help_loads_no_heavy_library():
    line = [sys.executable, "-X", "importtime", "-m", "gammahw", "--help"]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    loaded = {row.rpartition("|")[2].strip() for row in done.stderr.splitlines()}
    assert "verify" in done.stdout and "typer" in loaded
    assert not loaded & {"numpy", "pydantic", "scipy", "matplotlib", "llvmlite", "rich.console"}


class Stream(io.StringIO):
    def __init__(self, terminal):
        super().__init__()
        self.terminal, self.line_ended = terminal, threading.Event()

    def isatty(self):
        return self.terminal

    def flush(self):
        self.line_ended.set()


def test_a_terminal_gets_nested_bars(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", stream := Stream(terminal=True))
    show = display.display_for_stderr()
    with show("Outer [x]", 4) as advance:
        advance(1)
        with show("Inner", None):
            pass
    assert all(words in stream.getvalue() for words in ("Outer [x]", "25%", "Inner"))


def test_a_log_hears_only_of_long_work(monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream := Stream(terminal=False))
    show = display.display_for_stderr()
    with show("Quick", 1):
        pass
    monkeypatch.setattr(display, "LOG_INTERVAL", 0.01)
    with show("Slow", 4) as advance:
        advance(1)
        stream.line_ended.clear()
        assert stream.line_ended.wait(30)
    assert "Quick" not in stream.getvalue() and "Slow: " in stream.getvalue()
