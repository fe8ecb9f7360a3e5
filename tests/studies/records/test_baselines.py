"""The dead time of a response, and the long FIR filter behind it."""

import numpy as np
import pytest

from gammahw.signals.delays import likely_delays
from gammahw.studies.records.baselines import long_filter
from gammahw.studies.records.record import Record
from tests.studies.structure.plants import lag, record


@pytest.mark.parametrize("colour", [0.0, 0.95])
@pytest.mark.parametrize("delay", [0, 7, 900])
def test_the_start_of_a_response_is_among_the_likely_delays(delay, colour):
    u, d = record(np.r_[np.zeros(delay), 1.0, -0.5, 0.3], 8000, delay, colour=colour)
    assert {0, delay} <= {*likely_delays(u, d, 2000)}
    assert max(likely_delays(u, d, 5)) <= 5


def test_a_response_that_starts_just_past_the_longest_delay_gets_that_delay():
    u, d = record(np.r_[np.zeros(200), lag(8)], 8000, 0)
    assert likely_delays(u, d, 180) == [0, 180]


def test_a_periodic_input_gives_the_first_of_its_delays_and_noise_gives_none():
    u = np.tile(np.random.default_rng(0).normal(size=255), 30)
    assert 20 <= max(likely_delays(u, np.roll(u, 20), 3000)) < 30
    assert likely_delays(*np.random.default_rng(1).normal(size=(2, 8000)), 3000) == [0]


@pytest.mark.parametrize(("delay", "samples"), [(0, 8000), (2000, 8000), (65_536, 150_000)])
def test_the_long_filter_reaches_the_noise_behind_any_dead_time(delay, samples):
    found = long_filter(Record(*record(np.r_[np.zeros(delay), lag(8)], samples, 0)))
    noise_db = -40 + 10 * np.log10(1 - delay / samples)  # It is set by the whole record.
    assert found.error_db == pytest.approx(noise_db, abs=1) and found.taps == 128
    assert delay - 64 < found.bulk_delay <= delay
    assert ("behind a delay" in str(found)) == bool(delay)


def test_a_designs_own_delay_is_tried_where_the_record_is_too_short_to_show_it():
    short = Record(*record(np.r_[np.zeros(20_000), lag(8)], 24_000, 0))
    assert long_filter(short).error_db > -1 and long_filter(short, 20_000).error_db < -38
