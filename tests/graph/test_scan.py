"""A scan, as the all-pass chain of a Laguerre memory: on every engine, in cost and as RTL."""

import subprocess

import numpy as np
import pytest
from scipy.signal import lfilter

from gammahw.codegen.ports import Hardware
from gammahw.codegen.printer import print_module
from gammahw.codegen.timing import critical_path
from gammahw.engines.native import execute
from gammahw.engines.run import run
from gammahw.graph.cost import cost
from gammahw.graph.formats import Format, Quantizer
from gammahw.graph.graph import Graph
from gammahw.graph.nodes import concatenate
from gammahw.hwverify import simulators
from gammahw.hwverify.golden import Search
from gammahw.hwverify.vectors import Vectors
from tests.engines.helpers import assert_same
from tests.hwverify.helpers import random_vectors, run_together

MU = 0.3125


def laguerre(order, *, channels=(), unrolled=False, **modes):
    """x′₁ = x₁ + μ (u − x₁), then x′ₖ = xₖ₋₁ + v − μ v with v = xₖ − x′ₖ₋₁."""
    formats = {"input": Quantizer(Format(1, 11)), "mu": Quantizer(Format(0, 8, signed=False))}
    graph = Graph("laguerre", formats | {"tap": Quantizer(Format(0, 12), **modes)})
    u = graph.input("u", "input", channels)
    mu = graph.parameter("mu", "mu", MU, variable=True)
    taps = graph.register("tap", "tap", np.zeros((order, *channels)))
    first = graph.cast("tap", taps[0] + mu * (u - taps[0]), name="low_pass")

    def all_pass(previous, before=taps[:-1], own=taps[1:], name="all_pass"):
        v = own - previous
        return graph.cast("tap", before + v - mu * v, name=name)

    stages = [first.reshape(1, *channels)]
    if unrolled:
        for k in range(1, order):
            stages.append(all_pass(stages[-1], taps[k - 1], taps[k], f"all_pass{k}"))
    else:
        stages.append(graph.scan("chain", "tap", first, order - 1, all_pass))
    graph.assign(taps, concatenate(stages))
    graph.output("x", taps)
    return graph


def noise(*shape):
    return {"u": np.random.default_rng(0).uniform(-1, 1, shape)}


@pytest.mark.parametrize("order", [2, 5, 24])
def test_the_chain_in_float_equals_scipy(order):
    inputs, pole = noise(300), 1 - MU
    wanted = [lfilter([0, MU], [1, -pole], inputs["u"])]
    while len(wanted) < order:
        wanted.append(lfilter([-pole, 1], [1, -pole], wanted[-1]))
    found = run(laguerre(order), inputs, engine="float")["x"]
    np.testing.assert_allclose(found, np.transpose(wanted), rtol=0, atol=1e-13)


@pytest.mark.parametrize(
    "modes", [{}, {"rounding": "stochastic", "overflow": "wrap"}, {"error_feedback": True}]
)
def test_the_chain_equals_fxpmath_alone_and_in_lanes(modes, monkeypatch):
    monkeypatch.setattr(execute, "_LANE_WORK", 0)
    graph = laguerre(6, **modes)
    for inputs in (noise(60), noise(3, 20)):
        found = run(graph, inputs)
        assert np.sum(found.overflows["tap"]) > 0
        assert_same(found, run(graph, inputs, engine="fxpmath"))


def test_a_scan_gives_and_costs_what_the_unrolled_chain_does():
    scanned, unrolled = laguerre(7, channels=(2,)), laguerre(7, channels=(2,), unrolled=True)
    assert_same(run(scanned, noise(200, 2)), run(unrolled, noise(200, 2)))
    assert cost(scanned).multipliers == cost(unrolled).multipliers == 14
    assert cost(scanned).area == cost(unrolled).area
    paths = [critical_path(Hardware(graph)) for graph in (scanned, unrolled)]
    assert [(path.multipliers, path.adders) for path in paths] == [(7, paths[1].adders)] * 2


def test_the_rtl_is_a_loop():
    lines = [print_module(Hardware(laguerre(order))).count("\n") for order in (4, 16)]
    assert lines[0] == lines[1]


def test_the_rtl_is_clean_and_equals_the_engine_through_yosys_too(tmp_path):
    modules = [Hardware(laguerre(5, error_feedback=True)), Hardware(laguerre(3, channels=(2,)))]
    cases = [(each, random_vectors(each, 0)) for each in modules]
    for each in modules:
        (tmp_path / "laguerre.sv").write_text(print_module(each))
        assert simulators.lint(tmp_path / "laguerre.sv") == []

    def through_yosys(source):
        (tmp_path / "in.txt").write_text(source)
        steps = "read_verilog -sv in.txt; proc; opt; write_verilog -noattr out.txt"
        subprocess.run(["yosys", "-q", "-p", steps], cwd=tmp_path, check=True)
        return (tmp_path / "out.txt").read_text()

    run_together(tmp_path / "plain", cases, "icarus")
    run_together(tmp_path / "yosys", cases, "icarus", rewrite=through_yosys)


def test_golden_vectors_reach_the_casts_inside_a_scan():
    search = Search(Hardware(laguerre(4)))
    rows = search.coverage(Vectors.joined(search.find().sequences))
    assert {row.status for row in rows if row.signal == "all_pass"} == {"hit"}


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda previous: previous[::-1], "not elementwise"),
        (lambda previous: previous.graph.constant(1), "not the shape"),
        (lambda previous: previous.graph.scan("inner", "s", previous, 2, abs), "inside another"),
        (lambda previous: previous + previous, "cast that first"),
    ],
)
def test_a_step_that_cannot_be_a_loop_is_refused(step, message):
    graph = Graph("bad", {"s": Quantizer(Format(1, 7))})
    with pytest.raises(ValueError, match=message):
        graph.output("y", graph.scan("chain", "s", graph.input("u", "s"), 3, step))
        run(graph, noise(2))
