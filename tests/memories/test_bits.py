"""The new memories' bits: the specification, native code, fxpmath and RTL all agree."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gammahw
from gammahw.codegen.ports import Hardware
from gammahw.datapaths.gamma_filter import gamma_filter
from gammahw.engines.run import run
from gammahw.hwverify import patterns
from gammahw.hwverify.golden import Search
from gammahw.hwverify.target import load_target
from gammahw.hwverify.vectors import Vectors
from tests.engines.helpers import assert_same, expected_trace, noise, vector_design
from tests.hwverify.helpers import random_vectors, run_together
from tests.memories import specification

NAMES = ["laguerre", "laguerre-tap", "gamma2"]


def varied(name, seed, *, remedies=False):
    """A design of the vectors with another order and delay, and other modes for every signal."""
    design, rng = vector_design(name), np.random.default_rng(seed)
    order = int(rng.integers(1, 4)) * (2 if name == "gamma2" else 1)
    keys = {"filter.order": order, "filter.weights": rng.uniform(-1, 1, order + 1).tolist()}
    keys["filter.bulk_delay"] = int(rng.integers(0, 5))
    modes = [*specification.ROUNDINGS, *(["stochastic"] if remedies else [])]
    for signal, _ in design.formats.signals:
        keys[f"formats.{signal}.rounding"] = str(rng.choice(modes))
        keys[f"formats.{signal}.overflow"] = str(rng.choice(["saturate", "wrap"]))
        keys[f"formats.{signal}.error_feedback"] = bool(remedies and rng.random() < 0.3)
    if remedies:
        keys |= {"adapt.delay": seed % 3, "rtl.load": seed % 2 == 0, "rtl.freeze": seed % 2 == 1}
        keys |= {"adapt.normalize": True, "adapt.level_min": 2**-6, "formats.level": "UQ1.11"}
        keys["adapt.mu"] = ["lms", "sign-error", "sign-sign"][seed % 3]
    return design.updated(keys)


@pytest.mark.parametrize("name", NAMES)
def test_the_vectors_are_what_the_specification_gives(name):
    expected, design = expected_trace(name), vector_design(name)
    for column, values in specification.trace(design, expected["u"], expected["d"]).items():
        np.testing.assert_array_equal(values, expected[column], err_msg=column)
    assert len(set(expected["mu"])) > 20


@settings(max_examples=8)
@given(st.sampled_from(NAMES), st.integers(0, 2**32))
def test_native_code_is_the_specification(name, seed):
    design, inputs = varied(name, seed), noise(40, seed=seed, rms=0.5)
    found = run(gamma_filter(design), inputs)
    for column, values in specification.trace(design, inputs["u"], inputs["d"]).items():
        np.testing.assert_array_equal(found[column], values, err_msg=column)


@pytest.mark.parametrize("name", NAMES)
def test_native_code_equals_fxpmath_with_every_remedy(name):
    graph, inputs = gamma_filter(varied(name, 1, remedies=True)), noise(15, rms=0.5)
    assert_same(run(graph, inputs), run(graph, inputs, engine="fxpmath"))


@pytest.mark.parametrize("seeds", [1, pytest.param(12, marks=pytest.mark.long)])
def test_the_rtl_equals_native_code(seeds, tmp_path):
    designs = [varied(name, seed + 1, remedies=True) for name in NAMES for seed in range(seeds)]
    modules = [Hardware(gamma_filter(design)) for design in designs]
    run_together(tmp_path, [(each, random_vectors(each, 0)) for each in modules], "icarus")


@pytest.mark.parametrize("delay", [600, pytest.param(20_000, marks=pytest.mark.long)])
def test_golden_sequences_outlast_the_bulk_delay(delay):
    keys = {"filter.bulk_delay": delay, "filter.order": 1, "filter.weights": [0.5, 0.5]}
    design = vector_design("laguerre").updated(keys | {"adapt": None, "signal.samples": 2 * delay})
    hardware = load_target(design).hardware
    search = Search(hardware)
    sequences = search.find().sequences
    assert patterns.lag(hardware) == delay
    rows = search.coverage(Vectors.joined(sequences))
    assert {row.status for row in rows if row.signal == "tap_first"} <= {"hit", "cannot be hit"}
    wrong = [gamma_filter(design.updated({"filter.bulk_delay": delay + n})) for n in (-1, 0, 1)]
    assert search.survivors(wrong, sequences) == [wrong[1]]


def test_a_bulk_delay_is_the_same_filter_on_a_later_input():
    design, inputs = vector_design("gamma2"), noise(300)
    late = np.r_[np.zeros(70), inputs["u"][:-70]]
    found = gammahw.simulate(design.updated({"filter.bulk_delay": 70}), inputs["u"], inputs["d"])
    wanted = gammahw.simulate(design, late, inputs["d"])
    for column in ("output", "mu", "nu", "w"):
        np.testing.assert_array_equal(found[column], wanted[column])
