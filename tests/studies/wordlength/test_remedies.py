"""The remedies do what they are for."""

import numpy as np
import pytest

import gammahw
from gammahw.datapaths.gamma_filter import gamma_filter
from gammahw.engines.run import run
from gammahw.signals.stimulus import load_stimulus
from tests.studies.wordlength.helpers import example, roomy

LSB, MU = 2.0**-10, 0.0537


def last_tap(u, **modes):
    keys = {"adapt": None, "filter.mu": MU, "formats.tap": {"format": "Q2.10", **modes}}
    graph = gamma_filter(roomy(keys))
    fixed, ideal = (run(graph, {"u": u}, engine=e, record=["x4"])["x4"] for e in ("fixed", "float"))
    return (fixed - ideal) / LSB


@pytest.mark.parametrize(
    "remedy",
    [
        {"rounding": "stochastic"},
        {"rounding": "floor", "error_feedback": True},
        {"rounding": "half-even", "error_feedback": True},
    ],
)
def test_bias_and_dead_band_are_gone(remedy):
    noise = np.random.default_rng(1).normal(0, 0.2, 40_000)
    step = np.r_[np.full(2000, 0.5), np.zeros(4000)]
    assert last_tap(noise, rounding="floor").mean() == pytest.approx(-4 / (2 * MU), rel=0.03)
    assert last_tap(step, rounding="half-even")[-1] == pytest.approx(4 * 9)
    assert abs(last_tap(noise, **remedy).mean()) < 0.3
    assert last_tap(step, **remedy)[-1] == pytest.approx(0, abs=1e-9)


def test_stochastic_rounding_keeps_mu_learning_where_it_would_stall():
    signals = load_stimulus(roomy())
    ends = {}
    for mode in ("half-even", "stochastic"):
        design = roomy({"formats.mu": {"format": "UQ1.11", "rounding": mode}})
        ends[mode] = gammahw.simulate(design, signals.u, signals.d, record=["mu"])["mu"][-50_000:]
    assert abs(ends["half-even"].mean() - 0.3) > 0.004
    assert abs(ends["stochastic"].mean() - 0.3) < 0.001


def error_after_level_change(gains, *, normalize):
    """The level changes by 40 dB at mid-record, and the plant with it. All else is derived."""
    halves = []
    for seed, (gain, mu) in enumerate(zip(gains, (0.3, 0.36), strict=True)):
        keys = {"signal.seed": seed, "signal.plant.mu": mu, "signal.rms": 0.2 * gain}
        halves.append(load_stimulus(example(changes=keys)))
    u, d = (np.concatenate([getattr(half, name) for half in halves]) for name in "ud")
    design = {"filter": {"order": 4, "mu": 0.4}, "adapt": {"normalize": normalize}}
    output = gammahw.simulate(design, u, d, record=["output"])["output"]
    ends = (slice(250_000, 300_000), slice(550_000, None))
    return [10 * np.log10(np.mean((d - output)[end] ** 2) / d[end].var()) for end in ends]


@pytest.mark.parametrize("gains", [(1, 0.01), (0.01, 1)], ids=["falls", "rises"])
def test_the_normalised_update_converges_on_both_sides_of_a_40_db_change(gains):
    # The noise on the desired signal is 40 dB down.
    assert max(error_after_level_change(gains, normalize=True)) < -37


@pytest.mark.long
@pytest.mark.parametrize("gains", [(1, 0.01), (0.01, 1)], ids=["falls", "rises"])
def test_the_plain_update_does_not(gains):
    assert max(error_after_level_change(gains, normalize=False)) > -25
