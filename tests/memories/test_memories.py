"""Every memory's graph, state space and least squares agree with SciPy and with each other."""

import numpy as np
import pytest
from scipy import signal

import gammahw
from gammahw.datapaths.gamma_filter import gamma_filter
from gammahw.engines.run import run
from gammahw.graph.cost import cost
from gammahw.graph.graph import Graph
from gammahw.memories import Memory, memory_of, memory_type
from gammahw.memories.least_squares import LeastSquares
from gammahw.reference import continuous, discrete

U = np.random.default_rng(0).normal(0, 0.2, 3000)
D = signal.lfilter([0.1, 0.3], [1, -0.8], U) + np.random.default_rng(1).normal(0, 0.01, 3000)
ACTIVE = np.arange(3000) % 1000 > 300
MEMORIES = [
    ("gamma", {"mu": 0.23}),
    ("gamma", {"mu": 1.3}),
    ("laguerre", {"mu": 0.23}),
    ("laguerre", {"mu": 1.3}),
    ("gamma2", {"mu": 0.2, "nu": 0.35}),
    ("fir", {}),
]


def scipy_taps(memory, values, u=U):
    a, b = memory.state_space(values)
    _, states, _ = signal.dlsim((a, b[:, None], np.eye(len(a)), np.zeros((len(a), 1)), 1), u)
    return np.column_stack([u, states[:, : memory.order]])


@pytest.mark.parametrize("stages", [1, 3])
@pytest.mark.parametrize(("name", "values"), MEMORIES)
def test_the_graph_is_the_state_space(name, values, stages):
    order = stages * memory_type(name).taps_per_stage
    design = {"filter": {"memory": name, "order": order, **values}, "signal": {"offset": 0}}
    taps = gammahw.simulate(design, U, engine="float")["x"]
    memory = memory_of(gammahw.load_design(design))
    np.testing.assert_allclose(taps, scipy_taps(memory, values), atol=1e-12)
    impulse = scipy_taps(memory, values, signal.unit_impulse(200)).T
    np.testing.assert_allclose(memory.kernels(values, 200), impulse, atol=1e-12)
    np.testing.assert_allclose(memory.dc_gains(values), impulse.sum(axis=1), atol=1e-6)


@pytest.mark.parametrize("channels", [(), (2,)])
def test_the_gradient_is_that_of_finite_differences(channels):
    memory, weights = memory_type("gamma")(3), np.array([0.5, -0.2, 0.7])
    graph = Graph("gradient", {})
    u = graph.input("u", "input", channels)
    taps = memory.build(u, {"mu": graph.constant(np.full(channels, 0.3))})
    graph.output(
        "output", taps.gradient("mu", graph.constant(weights.reshape(3, *[1] * len(channels))))
    )
    found = run(graph, {"u": np.column_stack([U, U]) if channels else U}, engine="float")["output"]
    above, below = (scipy_taps(memory, {"mu": 0.3 + h})[:, 1:] @ weights for h in (1e-6, -1e-6))
    np.testing.assert_allclose(found.reshape(len(U), -1)[:, -1], (above - below) / 2e-6, atol=1e-7)


@pytest.mark.parametrize("closed_form", [True, False])
@pytest.mark.parametrize(("name", "values"), MEMORIES)
def test_least_squares_is_that_of_the_filtered_record(name, values, closed_form):
    memory = memory_type(name)(4)
    problem = (
        memory.least_squares(U, D, ACTIVE) if closed_form else LeastSquares(memory, U, D, ACTIVE)
    )
    taps = scipy_taps(memory, values)[ACTIVE]
    weights, (squares,), *_ = np.linalg.lstsq(taps, D[ACTIVE])
    fit = problem.solve(values)
    np.testing.assert_allclose(fit.weights, weights, rtol=1e-5)
    assert fit.mse == pytest.approx(squares / len(taps), rel=1e-6) == problem.mse(values, weights)
    np.testing.assert_allclose(problem.variances(values), taps.var(axis=0), rtol=1e-6)
    for parameter, value in values.items():
        above, below = (
            scipy_taps(memory, values | {parameter: value + h})[ACTIVE] @ weights
            for h in (1e-6, -1e-6)
        )
        expected = np.mean(((above - below) / 2e-6) ** 2)
        assert problem.gradient_power(values, weights, parameter) == pytest.approx(
            expected, rel=1e-4
        )


def test_the_general_search_finds_the_minimum_of_gammas_closed_form():
    memory = memory_type("gamma")(2)
    general, closed = LeastSquares(memory, U, D).minima[0], memory.least_squares(U, D).minima[0]
    assert general.mse == pytest.approx(closed.mse, rel=3e-3)


def test_gammas_closed_forms_are_what_its_state_space_gives():
    memory, values = memory_type("gamma")(5), {"mu": 0.17}
    np.testing.assert_allclose(
        Memory.kernels(memory, values, 90), discrete.kernels(5, 0.17, 90), atol=1e-14
    )
    general = Memory.sensitivity_kernels(memory, values, "mu", 90)
    np.testing.assert_allclose(general, discrete.sensitivity_kernels(5, 0.17, 90), atol=1e-8)
    assert Memory.decay(memory, values) == pytest.approx(memory.decay(values))
    a, b = memory.continuous(values, 1000.0)
    response = np.linalg.solve(2j * np.pi * 30 * np.eye(5) - a, b)
    np.testing.assert_allclose(response, continuous.frequency_response(5, 170.0, [30.0])[1:, 0])


def test_a_delay_line_has_no_multiplier_in_its_taps_and_learns_an_fir():
    plant = {"b": [0.2, -0.5, 0.3, 0.1]}
    signals = {"plant": plant, "snr_db": 40, "samples": 20_000}
    result = gammahw.verify(
        {"filter": {"memory": "fir", "order": 3}, "adapt": {}, "signal": signals}
    )
    assert result.passed and result.circuits is None
    assert result.learned.filter.weights == pytest.approx(plant["b"], abs=0.005)
    assert cost(gamma_filter(result.learned)).multipliers == 4
    assert cost(gamma_filter(result.design)).multipliers == 8
    assert "Adaptive FIR filter" in gammahw.render_html(result)


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"filter": {"memory": "gama"}}, "did you mean 'gamma'"),
        ({"filter": {"memory": "fir", "mu": 0.5}}, "filter.mu does not apply to the FIR memory"),
        ({"filter": {"memory": "fir", "depth": 1}}, "filter.depth does not apply"),
    ],
)
def test_what_a_memory_does_not_have_is_refused(tables, message):
    with pytest.raises(gammahw.InputError, match=message):
        gammahw.load_design({"filter": {"order": 3} | tables["filter"]})
