"""Native code equals the oracle on any design, however the work is cut up."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gammahw.datapaths.gamma_filter import gamma_filter
from gammahw.engines.native import execute
from gammahw.engines.run import run, run_variants
from tests.engines.helpers import (
    assert_same,
    designs,
    expect_overflows,
    force,
    noise,
    random_design,
    random_formats,
    vector_design,
)


@pytest.fixture
def threads(monkeypatch):
    """Small batches go through threads too, a few samples at a call."""
    monkeypatch.setattr(execute, "_THREAD_WORK", 0)
    monkeypatch.setattr(execute, "_CALL_WORK", 1 << 17)


def against_oracle(design):
    graph, inputs = gamma_filter(design), noise(60)
    assert_same(run(graph, inputs), run(graph, inputs, engine="fxpmath"))


@given(designs)
@settings(max_examples=40)
def test_native_equals_fxpmath(design):
    against_oracle(design)


@pytest.mark.long
@pytest.mark.parametrize("start", range(0, 1000, 250))
def test_native_equals_fxpmath_on_many_designs(start):
    for seed in range(start, start + 250):
        against_oracle(random_design(seed))


@given(designs, st.integers(1, 99), st.sampled_from(["fixed", "float", "fxpmath"]))
@settings(max_examples=15)
def test_a_run_continues_from_its_state(design, cut, engine):
    graph, inputs = gamma_filter(design), noise(100)
    native = "float" if engine == "float" else "fixed"
    whole = run(graph, inputs, engine=native)
    head = run(graph, {port: data[:cut] for port, data in inputs.items()}, engine=native)
    rest = {port: data[cut:] for port, data in inputs.items()}
    tail = run(graph, rest, engine=engine, state=head.state)
    for name in whole:
        np.testing.assert_array_equal(np.concatenate([head[name], tail[name]]), whole[name])
    for name, count in whole.overflows.items():
        assert head.overflows[name] + tail.overflows[name] == count
        assert np.maximum(head.peaks[name], tail.peaks[name]) == pytest.approx(
            whole.peaks[name], nan_ok=True
        )


def assert_batch_equals_its_rows(graph, runs, **options):
    inputs = noise(runs, 203)
    batch = run(graph, inputs, **options)
    for row in range(runs):
        alone = run(graph, {port: data[row] for port, data in inputs.items()}, **options)
        for field in ("columns", "state", "peaks", "overflows"):
            for name, wanted in getattr(alone, field).items():
                np.testing.assert_array_equal(getattr(batch, field)[name][row], wanted, name)
        np.testing.assert_array_equal(batch.score[row], alone.score)


@pytest.mark.parametrize(
    ("runs", "lanes", "every"), [(3, 2, 1), (7, 4, 10), (13, 8, 1), (37, 16, 64)]
)
@pytest.mark.parametrize("engine", ["fixed", "float"])
def test_a_batch_equals_its_rows(threads, monkeypatch, runs, lanes, every, engine):
    force(monkeypatch, "throughput", lanes)
    for seed in range(runs, runs + 2):
        graph = gamma_filter(random_design(seed))
        assert_batch_equals_its_rows(graph, runs, engine=engine, every=every, score=True)


@pytest.mark.parametrize("most_bits", [10, 18, 32])
@pytest.mark.parametrize("engine", ["fixed", "float"])
def test_variants_equal_single_runs(threads, monkeypatch, most_bits, engine):
    generator, inputs = np.random.default_rng(most_bits), noise(2, 300)
    graphs = []
    for _ in range(9):
        formats = random_formats(generator, most_bits=most_bits, remedies=False)
        for table in formats.values():
            table["format"] = table["format"].removeprefix("U")
        changes = {
            "formats": formats | {"mu": "UQ1.9"},
            "adapt.mu_step": 2.0 ** generator.integers(-9, -3),
            "filter.mu": generator.uniform(0.1, 0.9),
            "signal.offset": generator.choice([0, 0.01]),
        }
        graphs.append(gamma_filter(vector_design("default").updated(changes)))
    alone = [run(graph, inputs, engine=engine) for graph in graphs]
    batches = [(tuning, 16) for tuning in ("throughput", "search", "reuse")]
    for tuning, lanes in (*batches, ("reuse", 1), ("latency", 4)):
        force(monkeypatch, tuning, lanes)
        for trace, wanted in zip(run_variants(graphs, inputs, engine=engine), alone, strict=True):
            assert_same(trace, wanted)


@pytest.mark.parametrize(("order", "overflow"), [(1, "saturate"), (8, "saturate"), (4, "wrap")])
def test_a_long_run_that_overflows_gets_a_kernel_for_that(order, overflow, monkeypatch):
    keys = {"filter.order": order, "filter.weights": [0.5] * (order + 1)}
    graph = gamma_filter(vector_design("benchmark").updated(keys | {"formats.overflow": overflow}))
    inputs = noise(600_000, rms=4) | {"d": noise(600_000, rms=0.1)["d"]}
    expected, real = [], execute.compile_kernel
    monkeypatch.setattr(
        execute, "compile_kernel", lambda *args: expected.append(args[2].overflowing) or real(*args)
    )
    runs = [run(graph, inputs, record=["output"]) for _ in range(3)]
    assert len(expected) == 2 and not expected[0]
    assert "input" in expected[1] and "desired" not in expected[1]
    expect_overflows(monkeypatch, False)
    assert_same(runs[-1], run(graph, inputs, record=["output"]))


def test_a_batch_gives_the_same_if_it_expects_overflows(monkeypatch):
    force(monkeypatch, "throughput", 16)
    graph, inputs = gamma_filter(vector_design("benchmark")), noise(19, 100, rms=2)
    wanted = run(graph, inputs)
    expect_overflows(monkeypatch, True)
    assert_same(run(graph, inputs), wanted)
    assert wanted.overflows["output"].sum() > 0


def test_blocks_hold_their_last_sample_and_mean_square():
    graph, inputs = gamma_filter(vector_design("default")), noise(1003)
    full = run(graph, inputs)
    squares = (inputs["d"] - full["output"]) ** 2
    for engine in ("fixed", "fxpmath"):
        blocks = run(graph, inputs, engine=engine, record=["mu", "w2"], every=100, score=True)
        assert list(blocks) == ["mu", "w2"]
        np.testing.assert_array_equal(blocks["w2"], full["w2"][[*range(99, 1000, 100), 1002]])
        wanted = [squares[start : start + 100].mean() for start in range(0, 1003, 100)]
        np.testing.assert_allclose(blocks.score, wanted, rtol=1e-13)


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="these are x86 processors")
@pytest.mark.parametrize("cpu", ["x86-64", "haswell"])
def test_code_for_older_processors_is_right(cpu, tmp_path):
    script = """
from tests.engines.test_equivalence import *
force(pytest.MonkeyPatch(), "throughput", 16)
for seed in range(4):
    against_oracle(random_design(seed))
assert_batch_equals_its_rows(gamma_filter(vector_design("edge-2")), 19, score=True)
"""
    environment = os.environ | {"GAMMAHW_CPU": cpu, "GAMMAHW_DUMP": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
    assembly = "".join(path.read_text() for path in tmp_path.glob("*.s"))
    assert "%zmm" not in assembly
    assert ("%ymm" in assembly) == (cpu == "haswell")


def test_each_variant_continues_from_its_own_state():
    design, inputs = vector_design("default"), noise(2, 200)
    graphs = [gamma_filter(design.updated({"formats.tap": f"Q1.{bits}"})) for bits in (5, 9, 15)]
    head, rest = ({p: d[:, part] for p, d in inputs.items()} for part in np.split(np.r_[:200], 2))
    states = [trace.state for trace in run_variants(graphs, head)]
    *tails, afresh = run_variants([*graphs, graphs[0]], rest, state=[*states, {}])
    for graph, tail in zip(graphs, tails, strict=True):
        np.testing.assert_array_equal(tail["w"], run(graph, inputs)["w"][:, 100:])
    assert_same(afresh, run(graphs[0], rest))
