"""Plants that no gamma filter learns: each design is derived on one record, and run on another."""

from itertools import product

import numpy as np
import pytest
from scipy.signal import fftconvolve, lfilter, unit_impulse

import gammahw
from gammahw.memories.least_squares import delayed
from gammahw.studies.records.sources import Pieces
from tests.corpus.signals import speech_like

TIME, IMPULSE = np.arange(3000), unit_impulse(3000)
THERMAL = sum((1 - np.exp(-1 / tau)) * np.exp(-TIME / tau) for tau in (4, 40, 300))
RESONANCE = lfilter([0, 0.005], [1, -2 * 0.99 * np.cos(0.1), 0.99**2], IMPULSE)
LATE_LAG = np.r_[np.zeros(200), lfilter([0, 0.002], [1, -1.9, 0.9024], IMPULSE)]


def record(response, samples, seed):
    rng = np.random.default_rng(seed)
    u = rng.normal(0, 0.2, samples)
    d = fftconvolve(u, response)[:samples]
    return u, d + rng.normal(0, 0.01 * d.std(), samples)


def fresh_error_db(response, table):
    result = gammahw.verify({"filter": table, "adapt": {}}, *record(response, 200_000, 0))
    assert result.passed, [check for check in result.checks if check.status != "pass"]
    u, d = record(response, 2_000_000, 1)
    error = d - gammahw.simulate(result.design, u, d, record=["output"])["output"]
    return 10 * np.log10(np.mean(error[-500_000:] ** 2) / d.var())


@pytest.mark.long
@pytest.mark.parametrize("mu", [0.02, 0.03, 0.06, 0.1, 0.2, 0.3, 0.5])
def test_laguerre_learns_a_thermal_plant_from_any_start(mu):
    assert fresh_error_db(THERMAL, {"memory": "laguerre", "order": 12, "mu": mu}) < -32.5


@pytest.mark.long
@pytest.mark.parametrize(("mu", "nu"), [*product((0.0105, 0.0195), (0.0693, 0.1287))])
def test_gamma2_learns_a_resonance_from_30_percent_off(mu, nu):
    assert fresh_error_db(RESONANCE, {"memory": "gamma2", "order": 2, "mu": mu, "nu": nu}) < -38


@pytest.mark.long
def test_laguerre_cancels_an_echo_of_speech():
    """The path is a ringing burst after a few samples, and then a slow tail."""
    path = lfilter([0, 0, 0, 0.3, -0.25], [1, -1.1, 0.6], IMPULSE) - 0.03 * 0.94**TIME

    def call(samples, seed):
        rng = np.random.default_rng(seed)
        u = 0.1 * speech_like(rng, samples)
        d = fftconvolve(u, path)[:samples]
        return u, d + rng.normal(0, 0.01 * d.std(), samples)

    design = {"filter": {"memory": "laguerre", "order": 24}, "adapt": {}}
    result = gammahw.verify(design | {"analog": {"topology": "none"}}, *call(240_000, 0))
    u, d = call(2_000_000, 1)
    error = d - gammahw.simulate(result.design, u, d, record=["output"])["output"]
    error_db = 10 * np.log10(np.mean(error[-500_000:] ** 2) / d.var())
    assert result.passed and error_db < -38


@pytest.mark.long
def test_the_longest_delay_changes_no_verdict():
    u, d = record(np.r_[np.zeros(65_536), lfilter([0, 0.3], [1, -0.6], IMPULSE)], 150_000, 0)
    table = {"memory": "laguerre", "order": 1, "bulk_delay": 65_536}
    result = gammahw.verify({"filter": table, "adapt": {}}, u, d)
    assert result.passed and result.check("performance").value < -35
    assert gammahw.optimize(result.design, u, d, seeds=2).passed


def test_a_delay_longer_than_the_record_is_refused():
    with pytest.raises(gammahw.InputError, match="lets none of the 500 samples"):
        gammahw.verify(
            {"filter": {"order": 2, "bulk_delay": 500}, "adapt": {}}, *record([1], 500, 0)
        )


def test_pieces_of_a_record_stay_aligned_through_a_delay():
    u = np.random.default_rng(0).normal(size=4000)
    pieces = Pieces.of((u, delayed(u, 1500)), None, hold=True, lag=1510, delay=1500)
    take = pieces.take(1, 12_000, unseen=False, plant_mu=None)
    judged = np.any(take.views, axis=0)
    assert np.count_nonzero(judged) > 1000 and take.d[judged].all()
    np.testing.assert_array_equal(delayed(take.u, 1500)[judged], take.d[judged])


@pytest.mark.long
def test_a_bulk_delay_covers_dead_time():
    assert fresh_error_db(LATE_LAG, {"memory": "laguerre", "order": 4, "bulk_delay": 200}) < -39
