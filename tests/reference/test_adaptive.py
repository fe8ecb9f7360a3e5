"""The NumPy filter against closed forms, and the float engine against the NumPy filter."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gammahw.datapaths.gamma_filter import gamma_filter
from gammahw.design import load_design
from gammahw.engines.run import run
from gammahw.errors import InputError
from gammahw.reference import discrete
from gammahw.reference.adaptive import adaptive_filter

WEIGHTS = np.array([0.1, 0.5, -0.6, 0.4, 0.7])
U = np.random.default_rng(0).normal(0, 0.3, 600)
D = WEIGHTS @ discrete.taps(U, 4, 0.3)


def design(mu=0.4, **adapt):
    steps = {"weight_step": 2**-5, "mu_step": 2**-6, "mu_min": 0.35, "mu_max": 0.5}
    return load_design(
        {"filter": {"order": 4, "mu": mu, "weights": list(WEIGHTS / 2)}, "adapt": steps | adapt}
    )


def test_frozen_it_is_the_gamma_memory_and_its_gradients_are_derivatives():
    frozen = design(weights="off").updated({"adapt.mu": "off"})
    ladder = adaptive_filter(frozen, U)
    assert_allclose(ladder["x"].T, discrete.taps(U, 4, 0.4), atol=1e-14)
    above, below = (discrete.taps(U, 4, 0.4 + h) for h in (1e-6, -1e-6))
    slopes = WEIGHTS[:, None] / 2 * (above - below) / 2e-6
    assert_allclose(ladder["gradient"], slopes.sum(axis=0), atol=1e-8)
    for form, expected in (("tap", slopes.sum(axis=0)), ("last-tap", slopes[-1])):
        found = adaptive_filter(frozen.updated({"adapt.gradient": form}), U)["gradient"]
        assert_allclose(found, 0.4 * expected, atol=1e-8)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"adapt.weights": "sign-error", "adapt.mu": "sign-sign", "adapt.gradient": "tap"},
        {"adapt.weights": "sign-sign", "adapt.mu": "sign-error", "adapt.delay": 3},
        {"adapt.weights": "off", "adapt.gradient": "last-tap", "signal.offset": 0.01},
        {"adapt.mu": "off", "signal.desired_offset": -0.2},
        {"adapt.normalize": True, "adapt.level_min": 2**-4, "adapt.mu": "sign-error"},
        {"adapt.normalize": True, "adapt.level_min": 2**-8, "adapt.delay": 2},
    ],
)
def test_the_float_engine_follows_it(changes):
    changed = design().updated(changes)
    expected = adaptive_filter(changed, U, D)
    trace = run(gamma_filter(changed), {"u": U, "d": D}, engine="float")
    for name in ("output", "error", "mu", "x", "w"):
        assert_allclose(trace[name], expected[name], atol=1e-10, err_msg=name)
    assert np.ptp(expected["mu"]) + np.ptp(expected["w"][:, 1]) > 0.001


def test_an_incomplete_design_is_refused():
    with pytest.raises(InputError, match=r"needs filter\.mu, filter\.weights and the steps"):
        adaptive_filter(design().updated({"adapt.mu_step": None}), U, D)
