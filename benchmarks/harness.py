"""What every benchmark shares: timing rivals side by side, and the rows of the result.

Each module of this package has a `measure()` that yields `Row`s.
"""

import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from ctypes import CDLL
from dataclasses import dataclass
from pathlib import Path

from gammahw.capacity import cores
from gammahw.cli.common import EXIT_STATUS
from gammahw.engines.native import jit

ROOT = Path(__file__).parent.parent


@dataclass(frozen=True)
class Row:
    """Seconds that gammahw takes for a job, beside those of a rival where one exists."""

    job: str
    seconds: float
    rival: str = ""
    rival_seconds: float | None = None

    def __str__(self) -> str:
        ratio = f"{self.rival_seconds / self.seconds:.3g}×" if self.rival_seconds else ""
        return f"| {self.job} | {self.seconds:.3g} | {self.rival} | {ratio} |"


def processor() -> str:
    """What the figures are taken on, and what the kernels are compiled for."""
    name, target = platform.processor() or platform.machine(), jit.target()
    with suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text("utf-8").splitlines()
        name = next(line for line in lines if line.startswith("model name")).split(":")[1].strip()
    return f"{name} ({target.cpu}), {cores()} cores, {32 * target.lanes}-bit vectors"


def best_times(
    *jobs: Callable[[], object], repeats: int = 5, clock: Callable[[], float] = time.perf_counter
) -> list[float]:
    """The shortest time of each job. They take turns, so a busy spell hits them alike."""
    best = [float("inf")] * len(jobs)
    for _ in range(repeats):
        for index, job in enumerate(jobs):
            start = clock()
            job()
            best[index] = min(best[index], clock() - start)
    return best


def command(*arguments: object, cache: Path | None = None, tree: Path = ROOT) -> Callable[[], None]:
    """A job that runs the command line of the source `tree` in a new process, whatever the verdict.

    The kernel cache is cold each time, unless `cache` names a folder for it to stay in.
    """

    def job() -> None:
        line = [sys.executable, "-m", "gammahw", *map(str, arguments)]
        with scratch() as empty:
            environment = os.environ | {"GAMMAHW_CACHE": str(cache or empty)}
            done = subprocess.run(
                line, capture_output=True, text=True, check=False, env=environment, cwd=tree
            )
        if done.returncode not in EXIT_STATUS.values() or "Traceback" in done.stderr:
            raise SystemExit(done.stderr)

    return job


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def compile_c(source: str, **defines: object) -> CDLL:
    """Build a C file of this folder with `gcc -O3 -march=native`, and load it."""
    flags = [f"-D{name}={value}" for name, value in defines.items()]
    with scratch() as folder:
        library = folder / "rival.so"
        line = ["gcc", "-O3", "-march=native", "-shared", "-fPIC", *flags, "-o", str(library)]
        subprocess.run([*line, str(Path(__file__).parent / source), "-lm"], check=True)
        return CDLL(str(library))
