import numpy as np
import pytest

import gammahw
from gammahw.studies.structure.slow_lag import slow_lag_power
from tests.studies.structure.plants import lag


@pytest.mark.parametrize("samples", [3000, 50_000])
def test_a_lag_of_four_records_is_given_twice_its_variance(samples):
    """On white noise of variance 1, a lag of τ samples has a variance of 1 / (2τ)."""
    found = []
    for seed in range(20):
        u, noise = np.random.default_rng(seed).normal(size=(2, samples))
        output, start = lag(20, u), 0.05 * np.exp(-np.arange(samples) / (4 * samples))
        d = output + 3 * lag(4 * samples, u) + start + 1e-5 * noise
        found.append(slow_lag_power(u, d, output))
    assert np.mean(found) == pytest.approx(2 * 3**2 / (8 * samples), rel=0.25)


def test_noise_seldom_looks_like_a_lag_and_a_lag_that_the_filter_has_does_not():
    records = np.random.default_rng(0).normal(size=(100, 2, 2000))
    outputs = [lag(1500, u) for u, _ in records]
    found = [slow_lag_power(u, y + 1e-3 * n, y) for (u, n), y in zip(records, outputs, strict=True)]
    assert np.count_nonzero(found) <= 10
    assert slow_lag_power(*np.ones((3, 100))) == slow_lag_power(*np.ones((3, 1000))) == 0


def heater(samples, seed, slow_gain):
    random = np.random.default_rng(seed)
    levels, holds = random.uniform(-30, 30, samples // 50), random.integers(20, 200, samples // 50)
    u = np.repeat(levels, holds)[:samples]
    d = 0.4 * lag(20, u) + 0.3 * lag(150, u) + slow_gain * lag(12_000, u)
    return u + 30, d + 50 + random.normal(0, 0.03, samples)


@pytest.mark.parametrize(
    ("seed", "slow_gain", "verdict"),
    [
        (1, 0.6, "INCOMPLETE"),
        pytest.param(5, 0.6, "INCOMPLETE", marks=pytest.mark.long),
        pytest.param(1, 0.0, "PASSED", marks=pytest.mark.long),
    ],
)
def test_fit_passes_no_filter_that_a_slow_lag_will_spoil(seed, slow_gain, verdict):
    result = gammahw.fit(None, *heater(6000, seed, slow_gain), target_db=-22, memories=["laguerre"])
    assert result.check("frozen").value < -28 and result.verdict == verdict
    u, d = heater(1_000_000, 9, slow_gain)
    output = gammahw.simulate(result.learned, u, record=["output"])["output"]
    errors = (d - output - result.learned.signal.desired_offset)[3000:]
    assert (10 * np.log10(np.mean(errors**2) / d.var()) < -22) == (verdict == "PASSED")
