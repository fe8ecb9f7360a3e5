"""Firmware, folded RTL and transistors, small and large, through Python and the command line.

The Python rows are a second call in one process, and write no report. Transistors need `PDK_ROOT`.
"""

from collections.abc import Iterator
from functools import partial

import gammahw
from benchmarks.filter_rival import benchmark_design
from benchmarks.harness import ROOT, Row, best_times, command, scratch
from gammahw.design import Design


def _jobs() -> Iterator[tuple[str, str, Design]]:
    for memory, order in (("gamma2", 2), ("laguerre", 48)):
        design, name = benchmark_design(order, memory), f"{memory}, K = {order}"
        yield "firmware", name, design
        yield "rtl", f"{name}, on two multipliers", design.updated({"rtl.multipliers": 2})
    ladder = gammahw.load_design(ROOT / "circuits" / "ota.toml")
    for order in (3, 12):
        yield "circuit", f"ota, K = {order}", ladder.updated({"filter.order": order})


def measure() -> Iterator[Row]:
    for job, name, design in _jobs():
        with scratch() as folder:
            path = gammahw.save_design(design, folder / "design.toml")
            python, line = partial(getattr(gammahw, job), path), (job, path, "-o", folder / "out")
            python()
            called, whole = best_times(python, command(*line), repeats=1)
        yield Row(f"`{job}`, {name}, from Python", called)
        yield Row(f"`gammahw {job}`, {name}", whole)
