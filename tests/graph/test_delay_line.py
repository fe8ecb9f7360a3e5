"""A long delay line: a ring in native code, and a RAM in hardware."""

import subprocess

import numpy as np
import pytest

from gammahw.codegen.ports import Hardware
from gammahw.codegen.printer import print_module
from gammahw.engines.native import execute
from gammahw.engines.run import run
from gammahw.errors import InputError
from gammahw.graph.cost import cost
from gammahw.graph.formats import Format, Quantizer
from gammahw.graph.graph import MAX_DELAY, Graph
from gammahw.hwverify import simulators
from tests.hwverify.helpers import random_vectors, run_together


def line(samples, shape=()):
    graph = Graph("line", {"input": Quantizer(Format(1, 15))})
    graph.output("output", graph.delay_line("bulk", graph.input("u", "input", shape), samples))
    return graph


def codes(*shape):
    return np.random.default_rng(0).integers(-(1 << 15), 1 << 15, shape) / (1 << 15)


@pytest.mark.parametrize(
    ("engine", "samples"),
    [("fixed", 0), ("fixed", 1), ("fixed", MAX_DELAY), ("float", 1000), ("fxpmath", 5)],
)
def test_it_delays_across_runs(engine, samples):
    graph, u = line(samples), codes(2 * samples + 30)
    state, found = None, []
    for piece in np.split(u, [3, samples + 11]):
        trace = run(graph, {"u": piece}, engine=engine, state=state)
        state = trace.state
        found.append(trace["output"])
    np.testing.assert_array_equal(np.concatenate(found), np.r_[np.zeros(samples), u][: len(u)])
    if samples > 1:
        np.testing.assert_array_equal(state["bulk"], u[-samples:])


def test_each_run_of_a_batch_has_its_own_line(monkeypatch):
    monkeypatch.setattr(execute, "_LANE_WORK", 0)
    u = codes(5, 700, 3)
    trace = run(line(300, (3,)), {"u": u})
    np.testing.assert_array_equal(trace["output"][:, 300:], u[:, :400])
    np.testing.assert_array_equal(trace.state["bulk"], u[:, 400:])


def test_it_costs_ram_and_a_pointer():
    found = cost(line(1000, (2,)))
    assert (found.ram_bits, found.register_bits) == (1000 * 2 * 16, 10 + 1)


def test_the_rtl_forgets_on_a_reset(tmp_path):
    modules = [Hardware(line(samples, shape)) for samples, shape in ((2, ()), (16, ()), (25, (2,)))]
    for each in modules:
        (tmp_path / "line.sv").write_text(print_module(each))
        assert simulators.lint(tmp_path / "line.sv") == []
    cases = [(each, random_vectors(each, 0, samples=60)) for each in modules]
    run_together(tmp_path / "run", cases, "icarus")


def test_yosys_maps_it_to_block_ram(tmp_path):
    (tmp_path / "line.sv").write_text(print_module(Hardware(line(1024))))
    steps = "read_verilog -sv line.sv; synth_ice40 -run :map_ffram; "
    steps += "select -assert-count 4 t:SB_RAM40_4K"
    subprocess.run(["yosys", "-q", "-p", steps], cwd=tmp_path, check=True)


@pytest.mark.parametrize("samples", [-1, MAX_DELAY + 1])
def test_a_delay_out_of_range_is_refused(samples):
    with pytest.raises(InputError, match="0 to 65,536 samples"):
        line(samples)
