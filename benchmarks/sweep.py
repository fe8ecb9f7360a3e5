"""A sweep beside the C loop."""

from collections.abc import Iterator
from itertools import product

import gammahw
from benchmarks.filter_rival import benchmark_design, c_loop, signals
from benchmarks.harness import Row, best_times

SEEDS, SAMPLES = 8, 300_000
PLANT = {"mu": 0.3, "weights": [0.1, 0.5, -0.6, 0.4, 0.7]}


def word_length_grid() -> list[dict[str, str]]:
    """1,000 variants: ten widths each of μ, of the taps and of the weights."""
    return [
        {"formats.mu": f"UQ1.{mu}", "formats.tap": f"Q1.{tap}", "formats.weight": f"Q3.{weight}"}
        for mu, tap, weight in product(range(14, 24), range(8, 18), range(12, 22))
    ]


def measure() -> Iterator[Row]:
    keys = {"signal.plant": PLANT, "signal.snr_db": 40, "signal.samples": SAMPLES}
    design, grid = benchmark_design(**keys), word_length_grid()
    loop, (u, d) = c_loop(design), signals(SEEDS, SAMPLES)
    # One run only, so that compiling is paid for. The C loop runs one variant, and its time is
    # scaled up; the 1,000 builds that it would need are not counted.
    (seconds,) = best_times(lambda: gammahw.sweep(design, grid, seeds=SEEDS), repeats=1)
    (one,) = best_times(lambda: loop(u, d))
    job = f"sweep, {len(grid):,} variants × {SEEDS} seeds × {SAMPLES:,} samples"
    yield Row(job, seconds, "C loop, one core", one * len(grid))
