"""The built-in solver against closed forms and SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, signal, stats

from gammahw.analog.analysis.compare import relative_errors
from gammahw.analog.analysis.noise import noise_rms
from gammahw.analog.solver import linear
from gammahw.analog.solver.transient import Waveform, solve, stays_linear
from gammahw.analog.topologies.assembly import circuit_model, ideal_model
from tests.analog.helpers import RATE, TOPOLOGIES, WEIGHTS, circuit, noise

KT = 1.380649e-23 * 300.15


@given(st.integers(1, 12), st.floats(1e-4, 1.99), st.integers(1, 200))
def test_a_ramp_gives_the_integral_of_the_gamma_distribution(order, mu, samples):
    time = np.arange(samples, dtype=float)
    taps = solve(circuit_model(circuit(order, mu)), Waveform(3 + time, 1 / RATE))
    for tap in range(1, order + 1):
        cdf = [stats.gamma.cdf(mu * time, shape) for shape in (tap, tap + 1)]
        assert taps[tap] == pytest.approx(3 + time * cdf[0] - tap / mu * cdf[1], abs=1e-10)


@pytest.mark.parametrize("topology", ["buffered", "passive", "opamp"])
def test_it_matches_lsim_across_the_joins_of_its_pieces(topology, monkeypatch):
    monkeypatch.setattr(linear, "_CHUNK_VALUES", 1)
    model = circuit_model(circuit(4, 0.01, WEIGHTS, topology=topology)).unbiased()
    wave = Waveform(np.r_[0.0, noise(700)], 1 / RATE)
    system = (model.a, model.b[:, None], model.c, model.d[:, None])
    expected = signal.lsim(system, wave.samples, wave.times)[1].T
    assert solve(model, wave) == pytest.approx(expected, abs=1e-11)


def test_switched_capacitors_give_the_discrete_memory():
    u = np.r_[0.0, noise()]
    built = circuit(3, 0.4, topology="switched-cap")
    for model in (circuit_model(built), ideal_model(built)):
        taps, expected = solve(model, Waveform(u, 1 / RATE)), u
        for tap in (1, 2, 3):
            expected = signal.lfilter([0, 0.4], [1, -0.6], expected)
            assert taps[tap] == pytest.approx(expected, abs=1e-12)


def test_a_switched_model_can_stride_over_many_clocks():
    model, coarse = ideal_model(circuit(3, 0.02, topology="switched-cap")), noise(40)
    fine = np.interp(np.arange(39 * 7 + 1) / 7, np.arange(40), coarse)
    expected = solve(model, Waveform(fine, 1 / RATE))[:, ::7]
    assert solve(model, Waveform(coarse, 7 / RATE)) == pytest.approx(expected, abs=1e-12)


def _integrated(slopes, start, wave):
    def slope(time, states):
        return slopes(np.interp(time, wave.times, wave.samples), states)

    return integrate.odeint(
        slope, start, wave.times, tfirst=True, rtol=1e-9, atol=1e-10, hmax=wave.period / 4,
        mxstep=10**5,
    ).T  # fmt: skip


@pytest.mark.parametrize("volts", [0.005, 0.2])
def test_the_tanh_ladder_matches_scipy(volts):
    knee, wave = 2 * KT / 1.602176634e-19, Waveform(volts * noise(40), 1 / RATE)

    def slopes(u, x):
        return 0.3 * RATE * knee * np.tanh((np.r_[u, x[:-1]] - x) / knee)

    expected = _integrated(slopes, np.full(3, wave.samples[0]), wave)
    taps = solve(circuit_model(circuit(3, 0.3, topology="gm-c")), wave)[1:-1]
    assert (np.abs(taps - expected).max(axis=1) < 2e-4 * np.ptp(expected, axis=1)).all()


def test_a_slewing_and_clipping_follower_matches_scipy():
    opamp = {"gbw": 1e5, "slew": 2e4, "rails": [-1, 2], "offset": 0, "gain": 1e12}
    model = circuit_model(circuit(1, 0.5, topology="opamp", opamp=opamp))
    wave = Waveform(4 * np.sin(np.arange(60) / 4), 1 / RATE)

    def slopes(u, states):
        held, out = states
        moving = np.clip(2e5 * np.pi * (held - out), -2e4, 2e4)
        return [0.5 * RATE * (u - held), np.clip(moving, 1e8 * (-1 - out), 1e8 * (2 - out))]

    tap = solve(model, wave)[1]
    assert not stays_linear(model, wave)
    assert (tap.min(), tap.max()) == (-1, 2)
    assert np.abs(np.diff(tap)).max() == pytest.approx(2e4 / RATE)
    assert tap == pytest.approx(_integrated(slopes, [0, 0], wave)[1], abs=1e-3)


@pytest.mark.parametrize("topology", TOPOLOGIES)
@pytest.mark.parametrize("volts", [0.01, 20])
def test_a_batch_gives_what_its_trials_give_alone(topology, volts):
    one = circuit(4, 0.3, WEIGHTS, topology=topology, summing="opamp")
    rng = np.random.default_rng(1)
    batch = one.with_parts(
        **{name: part * rng.normal(1, 0.03, (3, len(part))) for name, part in one.parts.items()}
    )
    wave, hertz = Waveform(volts * noise(80), 1 / RATE), np.geomspace(10, 2e4, 7)
    together = solve(circuit_model(batch), wave)
    gains = linear.frequency_response(circuit_model(batch), hertz)
    for index in range(3):
        alone = circuit_model(batch.trial(index))
        assert relative_errors(together[index], solve(alone, wave), one.weights).max() < 2e-4
        assert gains[index] == pytest.approx(linear.frequency_response(alone, hertz))
    assert relative_errors(together[0], together[1], one.weights).max() > 1e-3


def test_frequency_response_keeps_its_accuracy_far_down():
    hertz = np.geomspace(1, 1e7, 30)
    gains = linear.frequency_response(circuit_model(circuit(32, 0.3)), hertz)
    expected = (1 + 2j * np.pi * hertz / (0.3 * RATE)) ** -np.arange(33.0)[:, None]
    assert np.abs(gains[:-1] / expected - 1).max() < 1e-12


def test_a_passive_ladder_has_elmore_delays():
    delays = linear.mean_delays(circuit_model(circuit(8, 0.3, topology="passive")))
    tap = np.arange(9)
    assert delays[:-1] == pytest.approx(tap * (2 * 8 - tap + 1) / (2 * 0.3 * RATE))


def test_noise_has_its_closed_forms():
    def variances(topology):
        built = circuit(4, 0.3, topology=topology, capacitance="1n")
        return noise_rms(circuit_model(built))[1:-1] ** 2 / (KT / 1e-9)

    assert variances("buffered") == pytest.approx([1, 1.5, 1.875, 2.1875])
    assert variances("gm-c") == pytest.approx(4 * variances("buffered"))  # a pair, three mirrors
    assert variances("passive") == pytest.approx([1, 1, 1, 1])
    # The first stage's noise passes through the second: μ²·(1 + a²) / (1 − a²)², with a = 1 − μ.
    assert variances("switched-cap")[:2] == pytest.approx([1, 1 + 0.09 * 1.49 / 0.51**2])
