"""The draws, and the native solvers of many trials against the NumPy solver and SciPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.linalg import expm

from gammahw.analog.analysis.scaling import fitted_circuit
from gammahw.analog.montecarlo.spectrum import trial_gains
from gammahw.analog.montecarlo.transient import solve_trials
from gammahw.analog.solver.linear import exponential, frequency_response
from gammahw.analog.solver.transient import Waveform, overdrive, solve, stays_linear, substeps
from gammahw.analog.topologies.assembly import circuit_model, circuit_netlist
from gammahw.analog.topologies.draws import (
    complete_tolerance,
    draw,
    random_variables,
    trial_circuit,
    varied,
)
from gammahw.engines.native.vectors import LANES, compile_kernel
from tests.analog.helpers import RATE, TOPOLOGIES, WEIGHTS, circuit, design, noise


def batch(built, trials, start=0):
    spec = complete_tolerance(built)
    drawn = random_variables(built, spec)
    return varied(built, drawn, draw(spec, drawn, start, start + trials))


def assert_solves(model, wave, count):
    expected = solve(model, wave)
    reference, close = expected[0], {"rtol": 0, "atol": 1e-7 * np.ptp(wave.samples)}
    found = solve_trials(model, wave, reference, keep=range(len(reference)), substeps=count)
    np.testing.assert_allclose(found.kept, expected, **close)
    np.testing.assert_allclose(found.peaks, np.abs(expected - reference).max(axis=-1), **close)


@pytest.mark.parametrize("summing", ["ideal", "opamp"])
@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_native_trials_match_the_numpy_solver(topology, summing):
    u = noise(100) + 0.5
    built = fitted_circuit(design(weights=WEIGHTS, topology=topology, summing=summing), u)
    wave = Waveform(u * built.scale, 1 / RATE)
    model = circuit_model(batch(built, LANES + 3))
    assert_solves(model, wave, substeps(model, wave))
    hertz = np.geomspace(1, 2e4, 13)
    np.testing.assert_allclose(trial_gains(model, hertz), frequency_response(model, hertz), 1e-11)


@pytest.mark.parametrize("topology", ["opamp", "passive"])
def test_only_the_trials_near_a_rail_are_stepped(topology):
    built = circuit(weights=WEIGHTS, topology=topology, summing="opamp", tolerance={"offset": 1})
    u = np.sin(np.arange(100) / 10)
    wave = Waveform(
        0.8 * u / overdrive(circuit_model(built), Waveform(u, 1 / RATE)).max(), 1 / RATE
    )
    model = circuit_model(batch(built, 12))
    assert {stays_linear(model.trial(i), wave) for i in range(12)} == {True, False}
    found = solve_trials(model, wave, np.zeros((6, 100)), keep=range(6), substeps=32)
    expected = [solve(model.trial(i), wave) for i in range(12)]
    np.testing.assert_allclose(found.kept, expected, rtol=0, atol=2e-3)
    assert np.abs(found.kept[:, -1]).max() <= 5.0


def test_an_overdriven_transconductor_matches():
    built, wave = circuit(topology="gm-c", tolerance={"gain": 0}), Waveform(noise(60), 1 / RATE)
    model = circuit_model(batch(built, 2))
    assert_solves(model, wave, substeps(model, wave))


def test_the_vector_tanh():
    def body(code, values):
        values[0] = values[0].tanh()

    x = np.linspace(-12, 12, LANES)
    expected = np.tanh(x)
    compile_kernel(body)(x)
    np.testing.assert_allclose(x, expected, atol=1e-7)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(1, 12), st.floats(1e-6, 20), st.integers(0, 999))
def test_the_batched_exponential_matches_scipy(size, norm, seed):
    matrices = np.random.default_rng(seed).uniform(-1, 1, (3, size, size)) * norm / size
    expected = expm(matrices)
    np.testing.assert_allclose(exponential(matrices), expected, atol=1e-11 * max(expected.max(), 1))


def test_a_slow_mode_keeps_its_digits_beside_a_fast_one():
    slow = exponential(np.array([[-1e-6, 0.0], [1e9, -1e9]]))[0, 0]
    assert slow == pytest.approx(np.exp(-1e-6), abs=1e-15)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(0, 3000), st.integers(1, 1500))
def test_a_trial_does_not_depend_on_its_batch(start, count):
    built = circuit(weights=WEIGHTS, topology="opamp", summing="opamp")
    last, alone = (
        batch(built, count, start).trial(count - 1),
        trial_circuit(built, start + count - 1),
    )
    for name, values in alone.parts.items():
        np.testing.assert_array_equal(last.parts[name], values)


def test_the_seed_matters_and_another_spread_does_not():
    first, wider, reseeded = (
        trial_circuit(circuit(tolerance=table), 5).parts["resistance"]
        for table in ({}, {"capacitance": {"common": "9%"}}, {"seed": 2})
    )
    assert (first == wider).all() and (first != reseeded).all()


@pytest.mark.parametrize(
    ("distribution", "law"),
    [("normal", stats.truncnorm(-3, 3, scale=0.05 / 3)), ("uniform", stats.uniform(-0.05, 0.1))],
)
def test_spreads_follow_their_stated_law(distribution, law):
    table = {"distribution": distribution, "resistance": {"common": "5%"}, "offset": "±50mV"}
    built = circuit(tolerance=table)
    parts = batch(built, 20_000).parts
    resistors, capacitors = (parts[k] / built.parts[k] - 1 for k in ("resistance", "capacitance"))
    for values in (resistors[:, 0], capacitors[:, 2], parts["offset"][:, 1]):
        assert np.abs(values).max() <= 0.05
        assert stats.kstest(values, law.cdf).pvalue > 1e-3
    assert not np.ptp(resistors, axis=1).any()
    assert np.abs(np.corrcoef(np.c_[capacitors, resistors[:, 0]].T) - np.eye(5)).max() < 0.03


@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_each_source_moves_the_netlist_line_of_its_name(topology):
    built = circuit(weights=[0.1, 0, -0.6, 0.4, 0], topology=topology, summing="opamp")
    drawn = [s for s in random_variables(built, complete_tolerance(built)) if not s.common]
    nominal = set(circuit_netlist(built).text.splitlines())
    for source in drawn:
        moved = circuit_netlist(varied(built, [source], -np.ones((1, 1))).trial(0)).text
        assert source.name.split()[0] in {r.split()[0] for r in set(moved.splitlines()) - nominal}
