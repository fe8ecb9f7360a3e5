"""The closed forms against the datapath, and limit cycles against a replay."""

import numpy as np
import pytest

import gammahw
from gammahw.memories.least_squares import Fit
from gammahw.reference import discrete, quantization
from gammahw.reference.wiener import PlantProblem
from gammahw.signals.stimulus import load_stimulus
from gammahw.studies.filters.limit_cycles import limit_cycles
from tests.studies.wordlength.helpers import roomy

WEIGHTS = np.array([0.1, 0.5, -0.6, 0.4, 0.7])


def test_the_profile_has_the_closed_form_curvature():
    problem = PlantProblem(4, WEIGHTS @ discrete.kernels(4, 0.3, 400))
    closed = quantization.matched_curvature(4, 0.3, 0.7, 1.0)
    assert quantization.curvature(problem, 0.3) == pytest.approx(closed, rel=1e-3)


@pytest.mark.parametrize("bits", [18, 19, 20])
def test_a_floor_biases_mu_as_predicted(bits):
    signals = load_stimulus(roomy())
    design = roomy({"formats.mu": {"format": f"UQ1.{bits}", "rounding": "floor"}})
    fixed, ideal = (
        gammahw.simulate(design, signals.u, signals.d, engine=engine, record=["mu"])["mu"]
        for engine in ("fixed", "float")
    )
    bend = quantization.matched_curvature(4, 0.3, 0.7, 0.04)
    predicted = quantization.floor_bias(2.0**-bits, 2.0**-4, bend)
    assert (fixed - ideal)[200_000:].mean() == pytest.approx(predicted, rel=0.15)


@pytest.mark.parametrize(
    ("rounding", "feedback"),
    [("floor", False), ("ceil", False), ("half-up", False), ("floor", True)],
)
def test_the_taps_have_the_predicted_bias_and_noise(rounding, feedback):
    mu, lsb = 0.2893, 2.0**-12
    tap = {"format": "Q2.12", "rounding": rounding, "error_feedback": feedback}
    design = roomy({"adapt": None, "filter.mu": mu, "formats.tap": tap})
    u = np.random.default_rng(2).normal(0, 0.2, 50_000)
    errors = (gammahw.simulate(design, u, record=["x"])["x"].T - discrete.taps(u, 4, mu)) / lsb
    bias = np.zeros(5) if feedback else quantization.tap_bias(4, mu, rounding)
    noise = quantization.tap_noise(4, mu, rounding, feedback=feedback)
    assert errors.mean(axis=1) == pytest.approx(bias, abs=0.05)
    assert errors.std(axis=1)[1:] == pytest.approx(noise[1:], rel=0.06)


def frozen(mu, rounding):
    keys = {"adapt": None, "filter.mu": mu, "formats.tap": {"format": "Q2.8", "rounding": rounding}}
    return roomy(keys | {"filter.weights": WEIGHTS.tolist()})


@pytest.mark.parametrize("rounding", ["half-even", "toward-zero", "floor"])
def test_the_search_finds_the_whole_dead_band_and_no_oscillation_below_1(rounding):
    (cycle,) = limit_cycles(frozen(0.07, rounding), Fit({"mu": 0.07}, 0.0, WEIGHTS))
    assert (cycle.period, cycle.amplitude) == (1, quantization.dead_band(4, 0.07, rounding)[-1])


@pytest.mark.parametrize(
    "design",
    [frozen(1.7, "half-even"), roomy({"adapt.mu_max": 1.75, "signal.offset": 0.25})],
    ids=["frozen", "adaptive"],
)
def test_each_cycle_comes_with_a_state_that_reproduces_it(design):
    cycles = limit_cycles(design, Fit({"mu": design.filter.mu}, 0.0, WEIGHTS))
    assert cycles[0].period == 2
    assert cycles[0].mu > 1.5
    for cycle in cycles:
        u = np.full(600, design.signal.offset or 0.0)
        taps = gammahw.simulate(design, u, np.zeros(600), state=cycle.state)["x"]
        assert np.abs(taps).max() == cycle.amplitude * design.formats["tap"].format.lsb
        assert np.array_equal(taps[cycle.period :], taps[: -cycle.period])
        assert np.array_equal(taps[1:], taps[:-1]) == (cycle.period == 1)


def test_error_feedback_leaves_no_dead_band():
    design = frozen(0.07, "half-even").updated({"formats.tap.error_feedback": True})
    assert limit_cycles(design, Fit({"mu": 0.07}, 0.0, WEIGHTS)) == []
