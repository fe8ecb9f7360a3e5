"""The continuous net: SciPy against closed forms, and ngspice against SciPy."""

import subprocess

import numpy as np
import pytest
from scipy.signal import lsim

from gammahw import InputError
from gammahw.analog.gamma_net import net_deck, run_net
from gammahw.reference import continuous
from gammahw.reference.continuous_net import ContinuousNet, integrate

RNG = np.random.default_rng(4)
WEIGHT, INPUTS = RNG.normal(0, 0.4, (2, 3, 2)), RNG.normal(size=(30, 2))


@pytest.mark.parametrize("rate", [0.7, 400.0])
def test_a_lone_neuron_is_one_more_gamma_stage(rate):
    net = ContinuousNet(np.zeros((1, 4, 1)), mu=rate, decay=rate)
    states = integrate(net, np.full((20, 1), rate), 0.5)
    expected = continuous.step_responses(4, rate, 0.5 * np.arange(20))[1:]
    np.testing.assert_allclose(states[..., 0].T, expected, atol=1e-7)


def test_linear_feedback_has_its_transfer_function():
    net = ContinuousNet([[[0.2], [-1.5]]], mu=0.8, decay=1.0, activation="linear")
    poles = np.polyadd(np.polymul([1, 1 - 0.2], [1, 0.8]), [1.5 * 0.8])
    expected = lsim(([1, 0.8], poles), INPUTS[:, 0], 0.3 * np.arange(30))[1]
    np.testing.assert_allclose(integrate(net, INPUTS[:, :1], 0.3)[:, 0, 0], expected, atol=1e-8)


@pytest.mark.parametrize("activation", ["tanh", "logistic", "relu", "linear"])
def test_the_deck_agrees_with_scipy(activation):
    net = ContinuousNet(WEIGHT, mu=[0.5, 2.0], decay=[1.0, 1.5], activation=activation)
    found, expected = run_net(net, INPUTS, 0.4), integrate(net, INPUTS, 0.4)
    assert (np.abs(found - expected).max(axis=0) < 1e-3 * np.ptp(expected, axis=0)).all()
    other = ContinuousNet(WEIGHT, mu=[0.55, 2.0], decay=[1.0, 1.5], activation=activation)
    assert np.abs(found - integrate(other, INPUTS, 0.4)).max() > 1e-2 * np.ptp(expected[:, 1, 0])


def test_the_deck_runs_by_itself(tmp_path):
    net = ContinuousNet(WEIGHT, mu=1.0)
    (tmp_path / "net.cir").write_text(net_deck(net, INPUTS, 0.4).text)
    done = subprocess.run(
        ["ngspice", "-b", "net.cir"], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    peak = next(line for line in done.stdout.splitlines() if line.startswith("peak")).split()[2]
    assert float(peak) == pytest.approx(integrate(net, INPUTS, 0.4)[:, 0, 1].max(), rel=0.2)


def test_bad_nets_and_inputs_are_refused():
    with pytest.raises(InputError, match=r"\(neurons, order \+ 1, neurons\)"):
        ContinuousNet(np.zeros((2, 3)), mu=1)
    with pytest.raises(InputError, match="mu should be 1 or 2 rates above 0"):
        ContinuousNet(WEIGHT, mu=[1, -1])
    with pytest.raises(InputError, match="2 or more samples, 2"):
        integrate(ContinuousNet(WEIGHT, mu=1), INPUTS[:, 0], 1)
    with pytest.raises(InputError, match="unstable"):
        integrate(ContinuousNet([[[30.0]]], mu=1, activation="linear"), np.ones((30, 1)), 1)
