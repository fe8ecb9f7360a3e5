import contextvars
import os
import sys
from functools import partial

import pytest

from gammahw import forks

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="forks are made on Linux alone"),
    pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning"),
]


@pytest.fixture
def in_forks(monkeypatch):
    """As the command line has it, on three cores."""
    monkeypatch.setattr(forks, "cores", lambda: 3)
    context = contextvars.copy_context()
    context.run(forks.allow_forks)
    return partial(context.run, forks.in_forks, "")


def test_a_library_call_makes_no_fork():
    assert forks.in_forks("", [os.getpid] * 4) == [os.getpid()] * 4


def test_results_come_in_order_from_every_process_and_none_is_left(in_forks):
    found = in_forks([lambda n=n: (n, os.getpid(), bytes(100_000)) for n in range(7)])
    assert [n for n, _, _ in found] == list(range(7))
    children = {pid for _, pid, _ in found} - {os.getpid()}
    assert len(children) == 2
    for child in children:
        with pytest.raises(ChildProcessError):
            os.waitpid(child, os.WNOHANG)


def test_the_error_of_a_forks_job_is_raised_here(in_forks):
    with pytest.raises(ZeroDivisionError):
        in_forks([int, lambda: 1 / 0])


def test_the_share_of_a_fork_that_dies_is_done_here(in_forks):
    parent = os.getpid()
    assert in_forks([lambda: os.getpid() == parent or os._exit(1)] * 5) == [True] * 5


def test_a_system_that_refuses_forks_gets_the_same_results(in_forks, monkeypatch):
    def refuse():
        raise BlockingIOError

    monkeypatch.setattr(os, "fork", refuse)
    assert in_forks([partial(abs, -n) for n in range(4)]) == [0, 1, 2, 3]
