"""The hand-written C loop that the filter is timed against, and the benchmark's design."""

import ctypes
import math
from collections.abc import Callable

import numpy as np

import gammahw
from benchmarks.harness import ROOT, compile_c
from gammahw.arrays import Floats
from gammahw.design import Design

BENCHMARK = ROOT / "tests" / "vectors" / "benchmark.toml"


def benchmark_design(order: int = 8, **changes: object) -> Design:
    """The benchmark at some order, with dotted keys changed."""
    keys = {"filter.order": order, "filter.weights": [0] * (order + 1)}
    return gammahw.load_design(BENCHMARK).updated(keys | changes)


def signals(*shape: int) -> tuple[Floats, Floats]:
    """White input, and a desired signal that the filter can learn from it."""
    generator = np.random.default_rng(1)
    u = generator.normal(0, 0.2, shape)
    d = 0.2 * u + 0.5 * np.roll(u, 1, -1) - 0.3 * np.roll(u, 3, -1)
    return u, d + generator.normal(0, 0.002, shape)


def c_loop(design: Design) -> Callable[[Floats, Floats], Floats]:
    """The C loop built for a saturating LMS design whose weights start at 0. It takes the rows of
    a batch in turn, on one core."""
    formats = {name: q.format for name, q in design.formats.quantizers().items()}
    adapt, mu = design.adapt, formats["mu"]
    low, high = mu.codes_within(adapt.mu_min, adapt.mu_max)
    defines = {
        "K": design.filter.order,
        "WORD": "__int128" if formats["tap"].bits > 26 else "int64_t",
        "ROUNDING": design.formats.rounding.upper().replace("-", "_"),
        "FORM": "BY_" + adapt.gradient.upper().replace("-", "_"),
        "WEIGHT_SHIFT": f"({-round(math.log2(adapt.weight_step))})",
        "MU_SHIFT": f"({-round(math.log2(adapt.mu_step))})",
        "MU_START": int(mu.load(design.filter.mu)),
        "MU_LOW": low,
        "MU_HIGH": high,
    }
    for name, form in formats.items():
        for key, value in (("F", form.fraction), ("MIN", form.min_code), ("MAX", form.max_code)):
            defines[f"{name.upper()}_{key}"] = f"({value}LL)"
    function = compile_c("filter_rival.c", **defines).gamma_filter
    function.argtypes = [ctypes.c_void_p] * 3 + [ctypes.c_int64]

    def loop(u: Floats, d: Floats) -> Floats:
        out = np.empty_like(u)
        for rows in zip(*map(np.atleast_2d, (u, d, out)), strict=True):
            function(*(row.ctypes.data for row in rows), u.shape[-1])
        return out

    return loop
