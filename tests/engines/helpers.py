"""Designs and signals for the tests of the engines."""

import math
from pathlib import Path

import numpy as np
from hypothesis import strategies as st

import gammahw
from gammahw.engines import programs
from gammahw.engines.native import jit
from gammahw.engines.native.forecast import Forecast
from gammahw.engines.native.workload import Workload
from gammahw.graph.formats import ROUNDINGS, Format

FILTER_SIGNALS = (
    "input", "desired", "tap", "sensitivity", "weight", "weight_operand", "mu", "mu_operand",
    "output", "error", "gradient", "level",
)  # fmt: skip
VECTORS = Path(__file__).parent.parent / "vectors"
TRACED = sorted(path.stem for path in VECTORS.glob("*.csv"))
TUNINGS = ("throughput", "search", "reuse", "latency", "scalar")
RULES = ["lms", "sign-error", "sign-sign", "off"]


def vector_design(name):
    """A design of `vectors/`, with the starting weights that it leaves to the default."""
    design = gammahw.load_design(VECTORS / f"{name}.toml")
    weights = design.filter.weights or [0] * (design.filter.order + 1)
    return design.updated({"filter.weights": weights})


def expected_trace(name):
    return np.genfromtxt(VECTORS / f"{name}.csv", delimiter=",", names=True)


def noise(*shape, seed=0, rms=0.3):
    generator = np.random.default_rng(seed)
    return {port: generator.normal(0, rms, shape) for port in ("u", "d")}


def force(monkeypatch, tuning, lanes):
    """Have every job, however short, run in a kernel of this kind, with at most so many lanes."""

    def chosen(workload, jobs, threads, compiling):
        return 1 if jobs == 1 or workload.wide else min(lanes, jit.target().lanes)

    programs.programs_of.cache_clear()
    monkeypatch.setattr(Workload, "lanes", chosen)
    monkeypatch.setattr(programs, "_SHORT_WORK", math.inf if tuning == "reuse" else 0)
    monkeypatch.setattr(programs, "_SEARCH_WORK", math.inf if tuning == "search" else 0)
    batches = tuning in ("throughput", "search")
    monkeypatch.setattr(programs, "_FEW_JOBS", 1 if batches else math.inf)
    monkeypatch.setattr(programs, "_is_tiny", lambda graph, fixed: tuning == "scalar")


def expect_overflows(monkeypatch, expected):
    """Have kernels treat every signal as one that overflows often, or none."""

    class Every(frozenset):
        def __contains__(self, signal):
            return True

    signals = Every(["every"]) if expected else frozenset()
    monkeypatch.setattr(Forecast, "overflowing", lambda forecast, samples, lanes: signals)


def assert_same(got, wanted):
    """Two traces agree in every column, counter and register."""
    for field in ("columns", "overflows", "state", "peaks"):
        ours, theirs = getattr(got, field), getattr(wanted, field)
        assert set(ours) == set(theirs)
        for name in theirs:
            if field == "peaks":  # past 53 bits a peak is rounded
                np.testing.assert_allclose(ours[name], theirs[name], rtol=1e-15, err_msg=name)
            else:
                np.testing.assert_array_equal(ours[name], theirs[name], err_msg=f"{field} {name}")


def random_formats(generator, *, most_bits=32, remedies=True):
    formats = {}
    for name in FILTER_SIGNALS:
        bits = int(generator.integers(4 if name == "mu" else 2, most_bits + 1))
        integer = int(generator.integers(0, 2) if name == "mu" else generator.integers(-2, 5))
        signed = generator.random() > (0.7 if name in ("mu", "mu_operand", "level") else 0.05)
        formats[name] = {
            "format": str(Format(integer, bits - integer, bool(signed))),
            "rounding": str(generator.choice(ROUNDINGS if remedies else ROUNDINGS[:-1])),
            "overflow": str(generator.choice(["saturate", "wrap"])) if remedies else "saturate",
            "error_feedback": bool(remedies and generator.random() < 0.2),
        }
    return formats


def random_design(seed):
    """Any filter at all: every format, mode, rule and option, sensible or not."""
    generator = np.random.default_rng(seed)
    order = int(generator.choice([1, 2, 3, 5, 8, 17], p=[0.2, 0.2, 0.25, 0.2, 0.1, 0.05]))
    adapt = {
        "weights": str(generator.choice(RULES)),
        "mu": str(generator.choice(RULES)),
        "gradient": str(generator.choice(["ladder", "tap", "last-tap"])),
        "weight_step": 2.0 ** int(generator.integers(-12, 3)),
        "mu_step": 2.0 ** int(generator.integers(-40, 3)),
        "mu_min": 0.07,
        "mu_max": float(generator.choice([0.6, 1.0, 1.7])),
        "delay": int(generator.choice([0, 0, 1, 3])),
        "normalize": bool(generator.random() < 0.3),
        "level_min": 2.0 ** int(generator.integers(-12, -2)),
    }
    weights = generator.uniform(-1, 1, order + 1).tolist()
    return gammahw.load_design(
        {
            "filter": {"order": order, "mu": generator.uniform(0.1, 0.6), "weights": weights},
            "adapt": adapt,
            "formats": random_formats(generator, most_bits=int(generator.choice([8, 18, 32]))),
            "signal": {"offset": float(generator.choice([0, 0.1]))},
        }
    )


designs = st.integers(0, 2**32).map(random_design)
