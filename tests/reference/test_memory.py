"""The closed forms of both memories, against SciPy and finite differences."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, signal, stats

from gammahw.errors import InputError
from gammahw.reference import continuous, discrete

orders = st.integers(1, 12)
mus = st.floats(0.02, 1.6) | st.just(1.0)


def stage_power(order, mu):
    """Numerator and denominator of G(z)^order."""
    return np.r_[np.zeros(order), mu**order], np.poly(np.full(order, 1 - mu))


@given(orders, mus)
def test_kernels_and_steps_are_those_of_the_recursion(order, mu):
    scale = discrete.peak_gains(order, mu)[-1]
    impulses = discrete.taps(signal.unit_impulse(300), order, mu)
    assert_allclose(discrete.kernels(order, mu, 300), impulses, atol=1e-11 * scale)
    steps = discrete.taps(np.ones(300), order, mu)
    assert_allclose(discrete.step_responses(order, mu, 300), steps, atol=1e-10 * scale)


def test_kernels_shorter_than_the_order():
    assert_allclose(discrete.kernels(3, 0.5, 2), [[1, 0], [0, 0.5], [0, 0], [0, 0]])


@given(st.integers(1, 64), mus)
def test_gains_and_depth_are_sums_over_the_kernels(order, mu):
    samples = discrete.settling_samples(order, mu)
    kernels = discrete.kernels(order, mu, samples)
    assert_allclose(np.abs(kernels).sum(axis=1), discrete.peak_gains(order, mu), rtol=2e-9)
    assert_allclose((kernels**2).sum(axis=1), discrete.noise_gains(order, mu), rtol=1e-8)
    if mu <= 1:
        assert kernels[-1] @ np.arange(samples) == pytest.approx(discrete.depth(order, mu))
    assert discrete.depth(order, mu) * discrete.resolution(order, mu) == pytest.approx(order)


@pytest.mark.parametrize("mu", [0.3, 1.0, 1.5])
def test_discrete_frequency_response_and_group_delay(mu):
    frequencies = np.linspace(0, 0.5, 21)
    system = stage_power(3, mu)
    gain = signal.freqz(*system, worN=frequencies, fs=1)[1]
    assert_allclose(discrete.frequency_response(3, mu, frequencies)[3], gain)
    delay = signal.group_delay(system, w=frequencies, fs=1)[1]
    assert_allclose(discrete.group_delay(3, mu, frequencies)[3], delay)
    assert np.abs(gain).max() == pytest.approx(discrete.peak_gains(3, mu)[3])


@given(orders, mus)
def test_sensitivities_are_derivatives_by_mu(order, mu):
    above, below = (discrete.kernels(order, mu + h, 200) for h in (1e-6, -1e-6))
    exact = discrete.sensitivity_kernels(order, mu, 200)
    assert_allclose(exact, (above - below) / 2e-6, atol=1e-5 * np.abs(exact).max())


def test_the_first_sensitivity_is_bounded_by_two_over_e_mu():
    assert discrete.sensitivity_gains(1, 0.001)[1] == pytest.approx(2 / np.e / 0.001, rel=2e-3)


@pytest.mark.parametrize("mu", [-0.1, 0.0, 2.0, float("nan")])
def test_unstable_memories_are_refused(mu):
    assert not discrete.is_stable(mu)
    with pytest.raises(InputError, match="stable only for 0 < mu < 2"):
        discrete.kernels(2, mu, 10)


@given(st.integers(1, 200), st.floats(1e-3, 1e9))
def test_continuous_kernels_are_gamma_densities(order, rate):
    times = np.linspace(-1, 3 * order, 50) / rate
    law = stats.gamma(order, scale=1 / rate)
    assert_allclose(continuous.kernels(order, rate, times)[-1], law.pdf(times), atol=1e-11 * rate)
    assert_allclose(continuous.step_responses(order, rate, times)[-1], law.cdf(times), atol=1e-11)
    assert continuous.depth(order, rate) == pytest.approx(law.mean())


def test_continuous_frequency_response_delay_and_bandwidths():
    rate, frequencies = 500.0, np.geomspace(1, 1e4, 30)
    expected = signal.freqs_zpk([], [-rate] * 3, rate**3, 2 * np.pi * frequencies)[1]

    def gain(at):
        return continuous.frequency_response(3, rate, at)[3]

    assert_allclose(gain(frequencies), expected)
    turned = np.angle(gain(frequencies - 1e-3) / gain(frequencies + 1e-3))
    delay = continuous.group_delay(3, rate, frequencies)[3]
    assert_allclose(delay, turned / (4e-3 * np.pi), rtol=1e-6)
    assert abs(gain(continuous.bandwidths(3, rate)[3])) ** 2 == pytest.approx(0.5)
    power = integrate.quad(lambda at: abs(gain(at)) ** 2, 0, np.inf)[0]
    assert continuous.noise_bandwidths(3, rate)[3] == pytest.approx(power)
    assert continuous.is_stable(rate) and not continuous.is_stable(0.0)
