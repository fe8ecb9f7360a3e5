"""Every fixed-point engine reproduces the expected traces exactly."""

import numpy as np
import pytest

from gammahw.datapaths.gamma_filter import gamma_filter
from gammahw.engines.run import run, run_variants
from tests.engines.helpers import TRACED, expected_trace, vector_design


def differing(trace, expected):
    assert list(trace) == list(expected.dtype.names[2:])
    return [name for name in trace if not np.array_equal(trace[name], expected[name])]


@pytest.mark.parametrize("engine", ["fixed", "fxpmath"])
@pytest.mark.parametrize("name", TRACED)
def test_engine_matches_vector(name, engine):
    expected = expected_trace(name)
    graph = gamma_filter(vector_design(name))
    trace = run(graph, {"u": expected["u"], "d": expected["d"]}, engine=engine)
    assert differing(trace, expected) == []


@pytest.mark.parametrize("name", TRACED)
def test_run_time_formats_match_vector_and_a_wrong_mode_does_not(name):
    expected, design = expected_trace(name), vector_design(name)
    wrong = design.updated({"formats.tap.rounding": "ceil"})
    graphs = [gamma_filter(design), gamma_filter(wrong)]
    right, other = run_variants(graphs, {"u": expected["u"], "d": expected["d"]})
    assert differing(right, expected) == []
    assert "x1" in differing(other, expected)
