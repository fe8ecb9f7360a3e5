"""Every memory at orders from 1 to 64, against the C loop, with and without heavy overflow."""

from collections.abc import Iterator

from benchmarks.filter import LEVELS, SAMPLES, race
from benchmarks.filter_rival import MEMORIES, benchmark_design
from benchmarks.harness import Row

ORDERS = (1, 2, 3, 4, 8, 16, 33, 64)
BATCH_ORDERS = (1, 2, 4, 8)
BATCH = 64, 100_000


def measure() -> Iterator[Row]:
    for memory in MEMORIES:
        for order in ORDERS:
            if memory == "gamma2" and order % 2:  # Its stages come in pairs.
                continue
            design, name = benchmark_design(order, memory), f"{memory}, K = {order}"
            shapes = {"10⁶ samples": (SAMPLES,)}
            if order in BATCH_ORDERS:
                shapes["{} runs of {:,}".format(*BATCH)] = BATCH
            for size, shape in shapes.items():
                for level, rms in LEVELS.items():
                    job = f"{size}, {name}{level}"
                    yield from race(job, design, *shape, record=["output"], rms=rms)
