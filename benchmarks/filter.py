"""The adaptive fixed-point filter through `gammahw.simulate`, against the C loop."""

import itertools
from collections.abc import Iterator

import numpy as np
from scipy.signal import lfilter

import gammahw
from benchmarks.filter_rival import benchmark_design, c_loop, signals
from benchmarks.harness import Row, best_times
from gammahw.design import Design

SAMPLES = 1_000_000


def words(bits: int) -> dict[str, str]:
    """The benchmark's formats at another width; its accumulators keep up to 8 bits more."""
    wide = min(bits + 8, 32)
    formats = dict.fromkeys(["input", "desired", "tap", "output", "error"], f"Q1.{bits - 1}")
    formats |= dict.fromkeys(["sensitivity", "gradient"], f"Q4.{bits - 4}")
    formats |= {"weight": f"Q3.{wide - 3}", "weight_operand": f"Q3.{bits - 3}"}
    formats |= {"mu": f"UQ1.{wide - 1}", "mu_operand": f"UQ1.{bits - 1}"}
    return {f"formats.{name}": form for name, form in formats.items()}


def race(job: str, design: Design, *shape: int, record: list[str] | None) -> Row:
    """Both sides are compiled before the clock starts, and must give the same bits."""
    (u, d), rival = signals(*shape), c_loop(design)

    def ours() -> np.ndarray:
        return gammahw.simulate(design, u, d, engine="fixed", record=record)["output"]

    if not np.array_equal(ours(), rival(u, d)):
        raise SystemExit(f"{job}: the C loop gives other bits")
    seconds, rival_seconds = best_times(ours, lambda: rival(u, d))
    return Row(job, seconds, "C loop, output only", rival_seconds)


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


def measure() -> Iterator[Row]:
    designs = {f"K = {order}": benchmark_design(order) for order in (8, 32, 1, 5, 13, 64)}
    for order, bits in ((8, 8), (8, 18), (8, 32), (1, 32), (64, 32)):
        designs[f"K = {order}, {bits}-bit words"] = benchmark_design(order, **words(bits))
    for mode in ("floor", "ceil", "toward-zero", "half-up", "half-away"):
        designs[f"K = 8, {mode}"] = benchmark_design(**{"formats.rounding": mode})
    for form in ("tap", "last-tap"):
        designs[f"K = 8, {form} gradient"] = benchmark_design(**{"adapt.gradient": form})
    for name, design in designs.items():
        yield race(f"10⁶ samples, {name}", design, SAMPLES, record=["output"])
    for order, runs, samples in (
        (8, 64, 300_000),
        (32, 64, 300_000),
        (8, 3, SAMPLES),
        (8, 1000, 10_000),
    ):
        job = f"{runs:,} runs of {samples:,}, K = {order}"
        yield race(job, benchmark_design(order), runs, samples, record=["output"])
    yield race("100 samples, K = 8", benchmark_design(), 100, record=["output"])
    yield race("10⁶ samples, K = 8, all 21 signals", benchmark_design(), SAMPLES, record=None)

    yield from map(against_lfilter, (1, 8))

    u, d = signals(100)
    unseen = (benchmark_design(**{"adapt.mu_step": 2.0**-n}) for n in itertools.count(7))
    first_run, building = best_times(
        lambda: gammahw.simulate(next(unseen), u, d, record=["output"]),
        lambda: c_loop(benchmark_design()),
    )
    yield Row("Compiling a new design, K = 8", first_run, "gcc", building)
