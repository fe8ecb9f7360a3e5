"""The hand-written C that the filter is timed against, and the benchmark's design."""

import ctypes
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import numpy as np

import gammahw
from benchmarks.harness import ROOT, compile_c
from gammahw.arrays import Floats, Ints
from gammahw.capacity import cores
from gammahw.design import Design
from gammahw.memories import memory_of

BENCHMARK = ROOT / "tests" / "vectors" / "benchmark.toml"
COUNTED = (
    "input", "desired", "tap", "sensitivity", "weight", "weight_operand", "output", "error",
    "gradient",
)  # fmt: skip
"""The benchmark's signals that can overflow, in the order of `filter_tuned.c`."""
TUNED_RUNS = 16

MEMORIES: dict[str, dict[str, object]] = {
    "gamma": {},
    "laguerre": {"filter.gain": 1.0, "formats.sensitivity": None},
    "gamma2": {
        "filter.nu": 0.25, "adapt.mu_min": 0.25, "adapt.nu_min": 0.0625, "adapt.nu_max": 0.5,
        "adapt.nu_step": 2.0**-6, "formats.nu": "UQ1.23", "formats.nu_operand": "UQ1.14",
    },
    "fir": dict.fromkeys([
        "filter.mu", "adapt.mu", "adapt.mu_step", "adapt.mu_min", "adapt.mu_max", "adapt.gradient",
        "formats.mu", "formats.mu_operand", "formats.sensitivity", "formats.gradient",
    ]),
}  # fmt: skip
"""What else changes in the benchmark's design when its memory does."""


def benchmark_design(order: int = 8, memory: str = "gamma", **changes: object) -> Design:
    """The benchmark at some order and on some memory, with dotted keys changed."""
    keys = {"filter.memory": memory, "filter.order": order, "filter.weights": [0] * (order + 1)}
    return gammahw.load_design(BENCHMARK).updated(keys | MEMORIES[memory] | changes)


def signals(*shape: int, rms: float = 0.2) -> tuple[Floats, Floats]:
    """White input, and a desired signal that the filter can learn from it."""
    generator = np.random.default_rng(1)
    u = generator.normal(0, rms, shape)
    d = 0.2 * u + 0.5 * np.roll(u, 1, -1) - 0.3 * np.roll(u, 3, -1)
    return u, d + generator.normal(0, 0.002, shape)


@lru_cache(maxsize=1)
def c_loop(design: Design) -> Callable[[Floats, Floats], Floats]:
    """The C loop built for a saturating LMS design whose weights start at 0. It takes the rows of
    a batch in turn, on one core."""
    # The C names every signal of the gamma memory, even where it uses fewer.
    quantizers = {**benchmark_design().formats.quantizers(), **design.formats.quantizers()}
    formats = {name: quantizer.format for name, quantizer in quantizers.items()}
    adapt, memory, mu = design.adapt, memory_of(design), formats["mu"]
    defines = {
        "MEMORY": memory.name.upper(),
        "K": design.filter.order,
        "WORD": "__int128" if formats["tap"].bits > 26 else "int64_t",
        "ROUNDING": design.formats.rounding.upper().replace("-", "_"),
        "FORM": "BY_" + memory.gradient_form(adapt).upper().replace("-", "_"),
        "WEIGHT_SHIFT": f"({-round(math.log2(adapt.weight_step))})",
        "MU_SHIFT": f"({-round(math.log2(adapt.mu_step or 1))})",
    }
    for name in ("mu", "nu"):
        low, high = mu.codes_within(*(limit or 0 for limit in adapt.limits(name)))
        start = int(mu.load(design.value(f"filter.{name}") or 0))
        for key, value in (("START", start), ("LOW", low), ("HIGH", high)):
            defines[f"{name.upper()}_{key}"] = value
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


def tuned_code() -> Callable[[Floats, Floats], tuple[Floats, Ints]]:
    """The benchmark at K = 8 in AVX-512, which gives its output and the overflows of `COUNTED`.

    A batch has a multiple of 16 runs and of 16 samples, and takes every core, as in gammahw.
    """
    library = compile_c("filter_tuned.c")
    for function in (library.one_run, library.sixteen_runs):
        function.argtypes = [ctypes.c_void_p] * 3 + [ctypes.c_int64, ctypes.c_void_p]

    def tuned(u: Floats, d: Floats) -> tuple[Floats, Ints]:
        out, counts = np.empty_like(u), np.zeros((*u.shape[:-1], len(COUNTED)), dtype=np.int64)

        def call(function: Callable[..., None], at: slice) -> None:
            rows = (array[at].ctypes.data for array in (u, d, out))
            function(*rows, u.shape[-1], counts[at].ctypes.data)

        if u.ndim == 1:
            call(library.one_run, slice(None))
            return out, counts
        if any(size % TUNED_RUNS for size in u.shape):
            raise ValueError(f"the tuned code cannot take a batch of the shape {u.shape}")
        with ThreadPoolExecutor(cores()) as pool:
            packs = (slice(first, None) for first in range(0, len(u), TUNED_RUNS))
            list(pool.map(lambda pack: call(library.sixteen_runs, pack), packs))
        return out, counts

    return tuned
