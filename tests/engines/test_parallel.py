import threading

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from gammahw import progress
from gammahw.background import in_background
from gammahw.engines import parallel
from gammahw.engines.parallel import in_parallel


def test_results_are_in_order_and_no_more_threads_work_than_were_asked_for(monkeypatch):
    monkeypatch.setattr(parallel, "cores", lambda: 16)
    found = list(in_parallel("", 50, lambda a, b: (a, b, threading.get_ident()), 3, most=2))
    assert [each[:2] for each in found] == [(a, min(a + 3, 50)) for a in range(0, 50, 3)]
    assert len({each[2] for each in found}) <= 2


def test_leaving_an_outer_job_ends_the_jobs_within_it():
    started, before = threading.Event(), threading.active_count()

    def endless(start, stop):
        with progress.task("Working") as advance:
            while True:
                started.set()
                advance(1)

    with in_background("", lambda: list(in_parallel("", 9, endless))):
        assert started.wait(30)
    assert threading.active_count() <= before


@pytest.mark.parametrize("ending", [(0, 1), (1, 0)])
def test_numpy_gets_its_threads_back_whichever_job_ends_first(ending):
    with threadpool_limits(2):
        before = threadpool_info()
        jobs = [in_parallel("", 2, max) for _ in range(2)]
        assert [next(job) for job in jobs] == [1, 1]
        for at in ending:
            assert {pool["num_threads"] for pool in threadpool_info()} == {1}
            assert list(jobs[at]) == [2]
        assert threadpool_info() == before
