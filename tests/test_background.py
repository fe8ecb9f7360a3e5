import threading

import pytest

from gammahw import progress
from gammahw.background import in_background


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
