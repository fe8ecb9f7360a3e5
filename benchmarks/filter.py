"""The adaptive fixed-point filter through `gammahw.simulate`, against plain and tuned C.

Unless a row says otherwise, times are processor time summed over the cores, which other programs
disturb less than they do the wall clock.
"""

import os
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
from scipy.signal import lfilter

import gammahw
from benchmarks.filter_rival import COUNTED, benchmark_design, c_loop, signals, tuned_code
from benchmarks.harness import Row, best_times, scratch
from gammahw.design import Design
from gammahw.engines.native import jit
from gammahw.traces import Trace

SAMPLES = 1_000_000
LEVELS = {"": 0.2, ", heavy overflow": 4.0}
"""The input's rms. At the higher, about two values saturate in each sample."""


def words(bits: int) -> dict[str, str]:
    """The benchmark's formats at another width; its accumulators keep up to 8 bits more."""
    wide = min(bits + 8, 32)
    formats = dict.fromkeys(["input", "desired", "tap", "output", "error"], f"Q1.{bits - 1}")
    formats |= dict.fromkeys(["sensitivity", "gradient"], f"Q4.{bits - 4}")
    formats |= {"weight": f"Q3.{wide - 3}", "weight_operand": f"Q3.{bits - 3}"}
    formats |= {"mu": f"UQ1.{wide - 1}", "mu_operand": f"UQ1.{bits - 1}"}
    return {f"formats.{name}": form for name, form in formats.items()}


def race(
    job: str, design: Design, *shape: int, record: list[str] | None, rms: float = 0.2
) -> Iterator[Row]:
    """Both sides are compiled before the clock starts, and must give the same bits.

    A batch has a second row, by the wall clock, in which gammahw gains from every idle core.
    """
    (u, d), rival = signals(*shape, rms=rms), c_loop(design)

    def ours() -> np.ndarray:
        return gammahw.simulate(design, u, d, engine="fixed", record=record)["output"]

    # The C loop takes the runs of a batch in turn, so a few show what all would take.
    few = slice(4 if u.ndim > 1 else None)
    theirs, scale = partial(rival, u[few], d[few]), len(u) / len(u[few])
    if not np.array_equal(ours()[few], theirs()):
        raise SystemExit(f"{job}: the C loop gives other bits")
    clocks = {job: time.process_time}
    if u.ndim > 1:
        clocks[f"{job}, wall clock"] = time.perf_counter
    for name, clock in clocks.items():
        seconds, rival_seconds = best_times(ours, theirs, clock=clock)
        yield Row(name, seconds, "C loop, output only", rival_seconds * scale)


def against_tuned(job: str, *shape: int, rms: float) -> Row:
    """Both sides take every core for a batch, and must give the same bits and overflows."""
    design, (u, d), rival = benchmark_design(), signals(*shape, rms=rms), tuned_code()

    def ours() -> Trace:
        return gammahw.simulate(design, u, d, engine="fixed", record=["output"])

    trace, (output, counts) = ours(), rival(u, d)
    counted = [trace.overflows[signal] for signal in COUNTED]
    if not (np.array_equal(trace["output"], output) and np.array_equal(counted, counts.T)):
        raise SystemExit(f"{job}: the tuned code gives other bits or counts")
    seconds, rival_seconds = best_times(
        ours, lambda: rival(u, d), repeats=9, clock=time.process_time
    )
    return Row(job, seconds, "Tuned AVX-512", rival_seconds)


def against_lfilter(order: int) -> Row:
    """A filter that does not adapt, in float, as a cascade of SciPy's first-order sections."""
    weights, (u, _) = np.linspace(-1, 1, order + 1), signals(SAMPLES)
    design = benchmark_design(order, adapt=None, **{"filter.weights": weights.tolist()})
    mu = design.filter.mu

    def ours() -> np.ndarray:
        return gammahw.simulate(design, u, engine="float", record=["output"])["output"]

    def rival() -> np.ndarray:
        tap, output = u, weights[0] * u
        for weight in weights[1:]:
            tap = lfilter([0, mu], [1, mu - 1], tap)
            output += weight * tap
        return output

    np.testing.assert_allclose(ours(), rival(), atol=1e-12)
    seconds, rival_seconds = best_times(ours, rival)
    return Row(f"10⁶ samples, K = {order}, float, not adaptive", seconds, "lfilter", rival_seconds)


def first_run() -> Iterator[Row]:
    """The wait for a design that this process has not run: compiled, or found in the cache."""
    u, d = signals(100)
    for state, steps in (("cold", range(7, 12)), ("warm", range(12, 17))):
        designs = [benchmark_design(**{"adapt.mu_step": 2.0**-n}) for n in steps]
        with scratch() as folder:
            os.environ["GAMMAHW_CACHE"] = str(folder)
            if state == "warm":
                with ProcessPoolExecutor(1, get_context("spawn")) as other:
                    list(other.map(partial(_run_once, u=u, d=d), designs))
            jobs = [partial(_run_once, design, u, d) for design in designs]
            seconds = min(best_times(*jobs, repeats=1, clock=time.process_time))
            os.environ["GAMMAHW_CACHE"] = "off"
        (building,) = best_times(lambda: c_loop.__wrapped__(benchmark_design()), repeats=2)
        yield Row(f"A design's first run, K = 8, cache {state}", seconds, "gcc", building)


def _run_once(design: Design, u: np.ndarray, d: np.ndarray) -> None:
    gammahw.simulate(design, u, d, record=["output"])


def measure() -> Iterator[Row]:
    if jit.target().lanes == 16:  # The tuned code needs AVX-512.
        for level, rms in LEVELS.items():
            yield against_tuned(f"10⁶ samples, K = 8{level}", SAMPLES, rms=rms)
            yield against_tuned(f"64 runs of 200,000, K = 8{level}", 64, 200_000, rms=rms)
    designs = {f"K = {order}": benchmark_design(order) for order in (8, 32)}
    for order, bits in ((8, 8), (8, 18), (8, 32), (1, 32), (64, 32)):
        designs[f"K = {order}, {bits}-bit words"] = benchmark_design(order, **words(bits))
    for mode in ("floor", "ceil", "toward-zero", "half-up", "half-away"):
        designs[f"K = 8, {mode}"] = benchmark_design(**{"formats.rounding": mode})
    for form in ("tap", "last-tap"):
        designs[f"K = 8, {form} gradient"] = benchmark_design(**{"adapt.gradient": form})
    for name, design in designs.items():
        yield from race(f"10⁶ samples, {name}", design, SAMPLES, record=["output"])
    for order, runs, samples in (
        (8, 64, 300_000),
        (32, 64, 300_000),
        (8, 3, SAMPLES),
        (8, 1000, 10_000),
    ):
        job = f"{runs:,} runs of {samples:,}, K = {order}"
        yield from race(job, benchmark_design(order), runs, samples, record=["output"])
    yield from race("100 samples, K = 8", benchmark_design(), 100, record=["output"])
    yield from race("10⁶ samples, K = 8, all 21 signals", benchmark_design(), SAMPLES, record=None)

    yield from map(against_lfilter, (1, 8))
    yield from first_run()
