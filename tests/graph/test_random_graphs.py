"""On random graphs, native code, the oracle and the RTL agree on every bit."""

from typing import get_args

import numpy as np
import pytest

from gammahw.codegen.ports import Hardware
from gammahw.engines.run import run, run_variants
from gammahw.graph import nodes
from gammahw.graph.cost import cost, costs
from gammahw.graph.equations import equations
from tests.engines.helpers import TUNINGS, assert_same, expect_overflows, force
from tests.graph.random_graphs import RandomGraph
from tests.hwverify.helpers import random_vectors, run_together

QUICK = range(12)
LONG = [pytest.param(range(n, n + 100), marks=pytest.mark.long) for n in range(100, 600, 100)]


def test_the_quick_graphs_have_every_kind_of_node():
    kinds = {type(node) for seed in QUICK for node in RandomGraph(seed).graph.nodes}
    assert kinds == {*get_args(nodes.AnyNode), nodes.Enabled, nodes.Strobe}


def check_engines(seed):
    case = RandomGraph(seed)
    graph, other, inputs = case.graph, case.variant(seed), case.inputs(3, 10)
    first = {port: samples[0] for port, samples in inputs.items()}
    wanted = run(graph, first, engine="fxpmath")
    assert_same(run(graph, first), wanted)

    # The same samples again, from the state that they left.
    again = run(graph, first, state=wanted.state)
    assert_same(again, run(graph, first, engine="fxpmath", state=wanted.state))

    assert graph.structure(fixed=True) == other.structure(fixed=True)
    together = run_variants([other, graph], inputs)
    assert_same(together[0], run(other, inputs, engine="fxpmath"))
    for name, column in wanted.columns.items():
        np.testing.assert_array_equal(together[1][name][0], column)
    assert costs([other, graph]) == [cost(other), cost(graph)]
    assert equations(graph)


@pytest.mark.parametrize("seeds", [QUICK, *LONG])
def test_native_code_equals_the_oracle(seeds, monkeypatch):
    for seed in seeds:
        force(monkeypatch, TUNINGS[seed % len(TUNINGS)], (16, 4, 1, 8)[seed % 4])
        expect_overflows(monkeypatch, seed % 3 == 0)
        try:
            check_engines(seed)
        except Exception as error:
            error.add_note(f"with the seed {seed}")
            raise


@pytest.mark.parametrize("seeds", [[*range(30), 67, 141], *LONG])
def test_the_rtl_equals_native_code(seeds, tmp_path):
    modules = [Hardware(RandomGraph(seed).graph) for seed in seeds]
    cases = [(each, random_vectors(each, 0, sequences=3, samples=16)) for each in modules]
    # Built together with others, a module can be left unknown by Icarus 11, though not by 13.
    for at, case in enumerate(cases):
        run_together(tmp_path / str(at), [case], "icarus", timeout=120)
