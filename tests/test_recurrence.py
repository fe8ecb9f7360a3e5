"""The prefix scan against the recurrence taken a sample at a time."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from gammahw.recurrence import prefix_scan, squarings


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(1, 70), st.integers(1, 4), st.booleans(), st.integers(0, 999))
def test_it_equals_the_plain_loop(samples, size, poles, seed):
    rng = np.random.default_rng(seed)
    product = np.multiply if poles else np.matmul
    step = rng.uniform(-1, 1, size) if poles else rng.uniform(-1, 1, (size, size)) / size
    states = rng.normal(size=(2, samples, size))
    expected = states.copy()
    for n in range(1, samples):
        expected[:, n] += product(expected[:, n - 1], step)
    prefix_scan(states, squarings(step, product=product), product=product)
    np.testing.assert_allclose(states, expected, atol=1e-12)


def test_the_powers_end_once_they_are_negligible():
    powers = squarings(np.array([[0.5]]), negligible=1e-3)
    assert [power.item() for power in powers] == [0.5, 0.25, 0.5**4, 0.5**8]
