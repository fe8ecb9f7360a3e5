import os
import threading
from concurrent.futures import CancelledError
from functools import partial

import pytest

from gammahw import progress
from gammahw.background import in_background
from gammahw.tools import run_tool
from tests.commands.robustness.helpers import wait_for


def test_a_job_runs_beside_the_block_and_its_errors_come_back():
    met = threading.Barrier(2, timeout=30)
    with in_background("", lambda: met.wait() + 1) as result:
        assert met.wait() + result() == 2
    with pytest.raises(ZeroDivisionError), in_background("", lambda: 1 / 0) as result:
        result()


def test_an_interrupt_ends_the_job():
    started, before = threading.Event(), threading.active_count()

    def endless():
        with progress.task("Working") as advance:
            while True:
                started.set()
                advance(1)

    def interrupted():
        with in_background("", endless):
            started.wait(30)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert threading.active_count() <= before


def test_leaving_early_kills_the_jobs_program(tmp_path):
    script = "echo $$ > pid.new; mv pid.new pid; exec sleep 100"
    job = partial(run_tool, ["sh", "-c", script], folder=tmp_path, timeout=100, label="Sleeping")
    with in_background("", job) as result:
        wait_for((tmp_path / "pid").exists)
    with pytest.raises(CancelledError):
        result()
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)
