"""The period of an input, as far as it bears on the held-out samples."""

import numpy as np
import pytest
from scipy.signal import lfilter

from gammahw.studies.records.record import Record
from gammahw.studies.structure.period import period

TIME = np.arange(9000)
NOISE = np.random.default_rng(0).normal(size=len(TIME))


@pytest.mark.parametrize(
    ("u", "expected"),
    [
        (np.resize(NOISE[:100], len(TIME)) + 5, 100),
        (np.resize(np.repeat(np.sign(NOISE[:63]), 20), len(TIME)) + 0.05 * NOISE, 1260),
        (np.resize(NOISE[:5000], len(TIME)), 5000),
        (TIME // 400 % 2 * 1.0, 800),
        (NOISE, None),
        (lfilter([1], [1, -0.999], NOISE), None),
        (np.sin(0.23 * TIME) + np.sin(0.7 * TIME), None),
    ],
)
def test_a_sequence_that_repeats_is_told_from_noise_and_tones(u, expected):
    assert period(Record(u, u)) == expected
