import numpy as np
import pytest
from scipy.signal import butter, chirp, max_len_seq, sosfilt

import gammahw
from gammahw.studies.structure.slow_lag import slow_lag_power
from tests.studies.structure.plants import lag, record, resonance


def lag_gain(time_constant):
    pole = np.exp(-1 / time_constant)
    return lambda cycles: (1 - pole) / (np.exp(2j * np.pi * cycles) - pole)


@pytest.mark.parametrize("samples", [3000, 50_000])
@pytest.mark.parametrize("records", [1 / 8, 1, 4])
def test_a_lag_that_the_filter_lacks_gets_its_variance_and_that_of_its_mean(samples, records):
    """On white noise of variance 1, a lag of τ samples has a variance of 1 / (2τ)."""
    random = np.random.default_rng(0)
    phases = np.exp(2j * np.pi * random.random(samples // 2))
    u = np.fft.irfft(np.r_[0, phases]) * np.sqrt(samples)  # Exactly white, with a mean of 0.
    output, start = lag(20, u), 0.05 * np.exp(-np.arange(samples) / (records * samples))
    d = output + 3 * lag(records * samples, u) + start + random.normal(0, 1e-6, samples)
    below_six_cycles = 2 / np.pi * np.arctan(2 * np.pi * 6 * records)
    expected = 3**2 / (2 * records * samples) * below_six_cycles + 3**2 / samples
    assert slow_lag_power(u, d, output, lag_gain(20)) == pytest.approx(expected, rel=0.05)


def test_a_plant_that_is_still_warming_up_gets_the_square_of_what_is_to_come():
    u, noise = np.random.default_rng(0).normal(size=(2, 4000))
    output, warming = lag(20, u + 7), 0.5 * -np.expm1(-np.arange(4000) / 8000)
    d = output + warming - warming.mean() + 1e-5 * noise
    found = slow_lag_power(u + 7, d, output, lag_gain(20))
    assert found == pytest.approx((0.5 - warming.mean()) ** 2, rel=0.1)


@pytest.mark.parametrize("hum", [0.0, 1.0])
def test_an_input_that_moves_only_near_the_end_has_its_slow_part(hum):
    def signals(samples, seed):
        time = np.arange(samples)
        steps = np.repeat(np.random.default_rng(seed).uniform(-1, 1, samples // 10), 10)
        u = steps * (time % 6000 > 4800) + hum * np.sin(time)
        return u, lag(8, u) + 4 * lag(12_000, u), lag(8, u)

    _, d, output = signals(3_000_000, 100)
    found = [slow_lag_power(*signals(6000, seed), lag_gain(8)) for seed in range(4)]
    assert min(found) > np.var(d - output)


def test_ringing_that_the_filter_lacks_is_no_slow_lag():
    u, d = record(resonance(0.95, 0.2), 4000, 0)
    result = gammahw.fit(None, u[3000:], d[3000:], target_db=-20)
    assert result.verdict == "PASSED" and result.chosen.frozen_margin_db < 3


def test_noise_seldom_looks_like_a_lag_and_a_lag_that_the_filter_has_does_not():
    found = []
    for u, noise in np.random.default_rng(0).normal(size=(50, 2, 2000)):
        output = lag(300, u)
        found.append(slow_lag_power(u, output + 1e-3 * noise, output, lag_gain(300)))
    shares = np.array(found) / 1e-3**2
    assert np.median(shares) < 0.02 and np.quantile(shares, 0.9) < 0.5


TIME, LINES = np.arange(6000), np.arange(1, 100)
WITHOUT_SLOW_PARTS = {
    "repeating sequence": np.resize(2.0 * max_len_seq(7)[0] - 1, len(TIME)),
    "tones": np.sin(np.outer(TIME, [0.071, 0.183, 0.451])).sum(axis=1),
    "square wave": np.sign(np.sin(np.pi * (TIME + 0.5) / 150)),
    "chirp": chirp((TIME - 2000) % 4000, 0.01, 4000, 0.2),
    "multisine": np.sin(2 * np.pi / 256 * np.outer(TIME, LINES) + LINES**2).mean(axis=1) * 14,
    "band": sosfilt(
        butter(4, [0.04, 0.4], "band", output="sos"), np.random.default_rng(0).normal(size=6000)
    ),
}


@pytest.mark.parametrize("name", WITHOUT_SLOW_PARTS)
def test_an_input_without_slow_parts_makes_no_lag_out_of_noise(name):
    u = WITHOUT_SLOW_PARTS[name]
    u, output = u[2000:], lag(8, u)[2000:]
    shares = [
        slow_lag_power(u, output + 0.01 * noise, output, lag_gain(8)) / 0.01**2
        for noise in np.random.default_rng(1).normal(size=(5, 4000))
    ]
    assert np.median(shares) < 0.02 and max(shares) < 10


@pytest.mark.parametrize("time_constant", [30, 100])
def test_coloured_noise_seldom_looks_like_a_lag(time_constant):
    shares = []
    for u, noise in np.random.default_rng(0).normal(size=(15, 2, 4000)):
        output, noise = lag(8, u), 0.01 * lag(time_constant, noise)
        shares.append(slow_lag_power(u, output + noise, output, lag_gain(8)) / noise.var())
    assert np.quantile(shares, 0.8) < 0.2


@pytest.mark.parametrize("name", ["repeating sequence", "chirp", "multisine"])
def test_fit_passes_a_quick_plant_on_an_input_without_slow_parts(name):
    u = WITHOUT_SLOW_PARTS[name]
    d = lag(4, u) + np.random.default_rng(0).normal(0, 0.003, len(u))
    result = gammahw.fit(None, u[2000:], d[2000:], target_db=-30, memories=["laguerre"])
    assert result.verdict == "PASSED" and result.chosen.frozen_margin_db < 2


@pytest.mark.parametrize("samples", [100, 1000])
def test_constant_signals_have_no_slow_lag(samples):
    assert slow_lag_power(*np.ones((3, samples)), lag_gain(20)) == 0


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
