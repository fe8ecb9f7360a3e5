"""Plants that no gamma filter learns: each design is derived on one record, and run on another."""

from itertools import product

import numpy as np
import pytest
from scipy.signal import fftconvolve, lfilter, unit_impulse

import gammahw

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
def test_a_bulk_delay_covers_dead_time():
    assert fresh_error_db(LATE_LAG, {"memory": "laguerre", "order": 4, "bulk_delay": 200}) < -39
