"""The search for bits, on noise that has a closed form."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gammahw.studies.derive.widening import widened

NAMES = ("a", "b", "c")
LEAST = dict.fromkeys(NAMES, 5)


def strain_of(needs, stuck=0.0):
    def strain(options):
        bits = np.array([[option[name] for name in NAMES] for option in options])
        return stuck + (0.3 * 4.0 ** (np.array(needs) - bits)).sum(axis=1)

    return strain


@given(st.lists(st.integers(0, 18), min_size=3, max_size=3))
def test_each_signal_gets_about_the_bits_that_it_needs(needs):
    found = widened(LEAST, NAMES, strain_of(needs))
    assert strain_of(needs)([found])[0] <= 1
    for name, need in zip(NAMES, needs, strict=True):
        assert 5 <= found[name] <= max(need, 5) + 1


def test_noise_from_elsewhere_stops_the_widening():
    assert widened(LEAST, NAMES, strain_of([3, 3, 3], stuck=50)) == LEAST
