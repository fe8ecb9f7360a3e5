"""Every memory's graph, state space and least squares agree with SciPy and with each other."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

import gammahw
from gammahw.datapaths.gamma_filter import gamma_filter
from gammahw.engines.run import run
from gammahw.graph.cost import cost
from gammahw.graph.graph import Graph
from gammahw.memories import Memory, memory_of, memory_type
from gammahw.memories.clamps import stable_limits
from gammahw.memories.laguerre import Laguerre
from gammahw.memories.least_squares import LeastSquares
from gammahw.reference import continuous, discrete

U = np.random.default_rng(0).normal(0, 0.2, 3000)
D = signal.lfilter([0.1, 0.3], [1, -0.8], U) + np.random.default_rng(1).normal(0, 0.01, 3000)
ACTIVE = np.arange(3000) % 1000 > 300
PAIR = {"memory": "gamma2", "order": 2, "mu": 0.1, "nu": 0.3}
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
    cycles = np.array([0.0, 1e-3, 0.07, 0.5])
    spectrum = impulse @ np.exp(-2j * np.pi * np.outer(np.arange(impulse.shape[1]), cycles))
    np.testing.assert_allclose(memory.gains(values, cycles), spectrum, atol=1e-6)


def built_gradient(memory, values, parameter, weights, form, channels=()):
    graph = Graph("gradient", {})
    u = graph.input("u", "input", channels)
    operands = {name: graph.constant(np.full(channels, value)) for name, value in values.items()}
    taps = memory.build(u, operands, gradient=form)
    shaped = graph.constant(weights.reshape(-1, *[1] * len(channels)))
    graph.output("output", taps.gradient(parameter, shaped))
    found = run(graph, {"u": np.column_stack([U, U]) if channels else U}, engine="float")["output"]
    return found.reshape(len(U), -1)[:, -1]


@pytest.mark.parametrize("channels", [(), (2,)])
@pytest.mark.parametrize(("name", "values"), MEMORIES[0:5:2])
def test_the_gradient_is_that_of_finite_differences(name, values, channels):
    memory, weights = memory_type(name)(4), np.array([0.5, -0.2, 0.7, 0.3])
    form = memory.gradients[0]
    for parameter, value in values.items():
        above, below = (
            scipy_taps(memory, values | {parameter: value + h})[:, 1:] @ weights
            for h in (1e-6, -1e-6)
        )
        found = built_gradient(memory, values, parameter, weights, form, channels)
        wanted = memory.gradient_scale(values, form) * (above - below) / 2e-6
        np.testing.assert_allclose(found, wanted, atol=1e-7)


def test_laguerres_last_tap_gives_the_slope_of_the_least_error():
    memory, values = Laguerre(3, gain=2.0), {"mu": 0.6}
    problem = memory.least_squares(U, D)
    weights = problem.solve(values).weights
    gradient = built_gradient(memory, values, "mu", weights[1:], "last-tap")
    error = D - scipy_taps(memory, values) @ weights
    above, below = (problem.solve({"mu": 0.6 + h}).mse for h in (1e-5, -1e-5))
    wanted = memory.gradient_scale(values, "last-tap") * (above - below) / 2e-5
    assert -2 * np.mean(error * gradient) == pytest.approx(wanted, rel=1e-5)
    kernel = memory.gradient_kernel(values, weights, "mu", "last-tap", 200)
    np.testing.assert_allclose(signal.lfilter(kernel, 1, U), gradient, atol=1e-12)


def test_the_new_memories_are_their_transfer_functions():
    def taps(**table):
        design = {"filter": {"order": 4, **table}, "signal": {"offset": 0}}
        return gammahw.simulate(design, U, engine="float")["x"][:, 1:].T

    chain = [signal.lfilter([0, 4 * 0.2], [1, -0.8], U)]
    for _ in range(3):
        chain.append(signal.lfilter([-0.8, 1], [1, -0.8], chain[-1]))
    np.testing.assert_allclose(taps(memory="laguerre", mu=0.2, gain=4), chain, atol=1e-12)
    poles, pairs = np.poly([0.8 + 0.3j, 0.8 - 0.3j]).real, [U]
    for _ in range(2):
        pairs += [signal.lfilter(b, poles, pairs[-1]) for b in ([0, 0.2, -0.16], [0, 0, 0.06])]
    np.testing.assert_allclose(taps(memory="gamma2", mu=0.2, nu=0.3), pairs[1:], atol=1e-12)


@given(st.integers(1, 8), st.floats(0.02, 1.5), st.sampled_from([0.5, 1.0, 8.0]))
def test_weights_convert_between_gamma_and_laguerre(order, mu, gain):
    memory, values = Laguerre(order, gain), {"mu": mu}
    weights = np.random.default_rng(order).normal(size=order + 1)
    converted = memory.from_gamma(weights, mu)
    wanted = weights @ discrete.kernels(order, mu, 300)
    np.testing.assert_allclose(converted @ memory.kernels(values, 300), wanted, atol=1e-9)
    np.testing.assert_allclose(memory.to_gamma(converted, mu), weights, atol=1e-8)


def test_a_design_converts_to_the_other_memory_and_back():
    table = {"order": 3, "mu": 0.1, "bulk_delay": 5, "weights": [0.1, 0.5, -0.6, 0.4]}
    gamma = gammahw.load_design({"filter": table, "signal": {"offset": 0}})
    laguerre = gammahw.convert_memory(gamma, "laguerre")
    assert (laguerre.filter.memory, laguerre.filter.gain) == ("laguerre", 4)
    outputs = [gammahw.simulate(each, U, engine="float")["output"] for each in (gamma, laguerre)]
    np.testing.assert_allclose(*outputs, atol=1e-13)
    back = gammahw.convert_memory(laguerre, "gamma").filter
    assert back.gain is None and back.weights == pytest.approx(table["weights"], abs=1e-13)
    with pytest.raises(gammahw.InputError, match="only between"):
        gammahw.convert_memory(gamma, "fir")


def test_least_squares_and_filling_count_the_bulk_delay():
    plain, late = Laguerre(3), Laguerre(3, bulk_delay=40)
    d, values = np.r_[np.zeros(40), D[:-40]], {"mu": 0.3}
    taps = scipy_taps(plain, values, np.r_[np.zeros(40), U[:-40]])
    fit = late.least_squares(U, d).solve(values)
    np.testing.assert_allclose(fit.weights, np.linalg.lstsq(taps, d)[0], rtol=1e-6)
    assert late.filling_samples(values) == plain.filling_samples(values) + 40


@pytest.mark.parametrize(("radius", "angle"), [(0.99, 0.1), (0.998, 1.0), (0.9, 2.5)])
def test_the_search_finds_a_sharp_resonance(radius, angle):
    u, pole = np.random.default_rng(2).normal(size=20_000), radius * np.exp(1j * angle)
    d = signal.lfilter([0, 1], np.poly([pole, pole.conjugate()]).real, u)
    best = memory_type("gamma2")(2).least_squares(u, d).minima[0].values
    assert abs(1 - best["mu"] + 1j * best["nu"] - pole) < 0.003 * (1 - radius)


@given(st.floats(0.5, 0.999), st.floats(0.01, 3.1), st.floats(-0.9, 0.9))
def test_derived_clamps_are_stable_and_hold_the_start(radius, angle, away):
    memory = memory_type("gamma2")(2)
    start = {"mu": 1 - radius * np.cos(angle), "nu": radius * np.sin(angle)}
    other = memory.moved(start, away)
    alone = {name: (value, value) for name, value in start.items()}
    both = {name: tuple(sorted((start[name], other[name]))) for name in start}
    wide = {p.name: memory.limits_around(p, *both[p.name]) for p in memory.parameters}
    limits = stable_limits(memory, [alone, both, wide])
    assert all(low <= start[name] <= high for name, (low, high) in limits.items())
    assert all((1 - mu) ** 2 + nu**2 < 1 for mu in limits["mu"] for nu in limits["nu"])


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


def test_a_twin_follows_from_a_memorys_own_continuous_form():
    memory, values = memory_type("gamma2")(2), {"mu": 0.02, "nu": 0.1}
    pole, general = np.log(0.98 + 0.1j), Memory.twin(memory, values)
    assert (general.rate, general.pitch) == pytest.approx((-pole.real, -pole.imag / pole.real))
    assert general.exact_rate is None
    with pytest.raises(gammahw.InputError, match="no continuous twin"):
        memory_type("fir")(2).twin({})


@pytest.mark.parametrize("feedback", [False, True])
def test_the_general_tap_errors_are_gammas_closed_forms(feedback):
    memory, values = memory_type("gamma")(3), {"mu": 0.17}
    general = memory.linear_tap_errors(values, "floor", np.eye(3), feedback=feedback)
    closed = memory.tap_errors(values, "floor", feedback=feedback)
    assert (general.bias, general.noise) == pytest.approx((closed.bias, closed.noise), rel=1e-6)


@pytest.mark.long
@pytest.mark.parametrize("name", ["gamma", "laguerre", "gamma2"])
def test_a_study_measures_what_theory_predicts(name):
    design = Path(__file__).parents[2] / f"circuits/mu-{name}.toml"
    found = gammahw.study(design, signals="mu", roundings="floor", seeds=4, rank=False).insights
    floor = found.parameter_bits[0].floor
    assert floor.measured == pytest.approx(floor.predicted + 0.5, abs=1)
    floored = found.taps[0]
    assert floored.bias.measured == pytest.approx(floored.bias.predicted, rel=0.02)
    assert floored.noise.measured == pytest.approx(floored.noise.predicted, rel=0.1)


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
        ({"filter": {"nu": 0.1}}, "filter.nu does not apply to the gamma memory"),
        ({"filter": {"gain": 2}}, "filter.gain does not apply"),
        ({"filter": {"memory": "laguerre", "gain": 3}}, "power of two"),
        ({"filter": {"memory": "laguerre"}, "adapt": {"nu_step": 1}}, "nu_step = 1.0 does not"),
        ({"filter": {"bulk_delay": 65_537}}, "65,?536"),
        ({"filter": {"memory": "gamma2"}}, "order is even"),
        ({"filter": PAIR | {"nu": 0.5}}, "not stable at mu = 0.1 and nu = 0.5"),
        ({"filter": PAIR, "adapt": {"mu_min": 0.01}}, "which the limits in"),
        (
            {"filter": PAIR, "adapt": {"nu_max": 0.4}, "formats": {"nu_operand": "UQ0.2"}},
            "can round the limits",
        ),
    ],
)
def test_what_a_memory_does_not_have_is_refused(tables, message):
    with pytest.raises(gammahw.InputError, match=message):
        gammahw.load_design(tables | {"filter": {"order": 3} | tables["filter"]})
