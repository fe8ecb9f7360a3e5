"""How a command's time and memory grow with ten times the samples, taps or trials."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import gammahw
from benchmarks.filter_rival import BENCHMARK
from benchmarks.harness import ROOT, Row, scratch
from gammahw.cli.common import EXIT_STATUS

CIRCUITS = ROOT / "circuits"


def _cost(*arguments: object) -> tuple[float, float]:
    """Seconds, and the peak of resident memory in MB, of one command."""
    line, start = [sys.executable, "-m", "gammahw", *map(str, arguments)], time.perf_counter()
    with subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in EXIT_STATUS.values():
        raise SystemExit(f"{' '.join(line)} failed")
    unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - start, usage.ru_maxrss * unit / 1e6


def _growth(job: str, small: list[object], large: list[object]) -> Row:
    (seconds, memory), (more_seconds, more_memory) = _cost(*small), _cost(*large)
    growth = f"{more_seconds / seconds:.1f}× the time; {memory:.0f} to {more_memory:.0f} MB"
    return Row(f"{job}: {growth}", more_seconds)


def measure() -> Iterator[Row]:
    design = gammahw.load_design(CIRCUITS / "identify.toml")
    with scratch() as folder:

        def verify(key: str, value: int) -> list[object]:
            path = Path(folder, f"{key}-{value}.toml")
            return ["verify", gammahw.save_design(design.updated({key: value}), path)]

        simulate = [
            "simulate",
            BENCHMARK,
            "--record",
            "output",
            "-o",
            folder / "y.npz",
            "--samples",
        ]
        yield _growth("`simulate`, 10⁷ to 10⁸ samples", [*simulate, 10**7], [*simulate, 10**8])
        sizes = (verify("signal.samples", samples) for samples in (500_000, 5_000_000))
        yield _growth("`verify`, 0.5 to 5 million samples", *sizes)
        yield _growth("`verify`, K = 6 to 60", *(verify("filter.order", k) for k in (6, 60)))
        trials = ["tolerance", CIRCUITS / "memory.toml", "--trials"]
        yield _growth("`tolerance`, 10⁴ to 10⁵ trials", [*trials, 10**4], [*trials, 10**5])
