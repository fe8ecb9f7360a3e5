"""The searches for a limit, on functions whose roots are known."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gammahw.analog.analysis.roots import last_passing, unit_crossing


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.floats(-10, 0))
def test_bisection_ends_just_on_the_passing_side(edge):
    tested = []
    found = last_passing(lambda value: tested.append(value) or value <= edge, -10, 0, 7)
    assert edge - 10 / 2**7 <= found <= edge and len(tested) == 7


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.floats(-8, 8), st.floats(0.95, 3))
def test_the_crossing_of_a_power_law(decades, power):
    root = 10**decades
    found = unit_crossing(lambda value: (value / root) ** power, 1.0, 1e-4)
    assert found == pytest.approx(root, rel=2e-4)


@pytest.mark.parametrize("level", [0.0, 0.5, 2.0])
def test_a_ratio_that_never_reaches_one_has_no_crossing(level):
    assert unit_crossing(lambda value: level, 1.0, 1e-4) is None
