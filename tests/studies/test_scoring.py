"""Which samples count, and how errors are put on one scale."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from gammahw.studies.scoring import Scoring


def noise(samples, seed=0):
    return np.random.default_rng(seed).normal(size=samples)


@example(257, 1.0, 0.0)
@given(st.integers(12, 20_000), st.floats(1e-6, 1e6), st.floats(-100, 100))
def test_the_error_is_the_floored_relative_mean_square_of_the_last_third(samples, level, offset):
    d, errors = level * (noise(samples) + offset), 0.01 * level * noise(samples, 1)
    scoring = Scoring.of(d, d)
    first = np.argmax(scoring.mask)
    assert scoring.mask[first:].all() and abs(first - 2 * samples / 3) <= scoring.block
    expected = 10 * np.log10(np.mean(errors[first:] ** 2) / d[first:].var() + 1e-6)
    assert scoring.mse_db(scoring.score(errors)) == pytest.approx(expected)


def test_silence_is_not_scored_though_the_desired_signal_has_noise_there():
    u = np.r_[np.zeros(5120), noise(6144), np.zeros(50_000)]
    scoring = Scoring.of(u, u + 0.1 * noise(len(u), 1))
    scored = np.flatnonzero(scoring.mask)
    assert (scored[0], scored[-1]) == (5120 + 4096, 5120 + 6143)


def test_the_response_to_an_impulse_is_active_after_the_input_has_gone():
    u = np.r_[1.0, np.zeros(19_999)]
    scoring = Scoring.of(u, noise(20_000) * np.exp(-np.arange(20_000) / 1000))
    assert 2000 < np.flatnonzero(scoring.mask)[0] < np.flatnonzero(scoring.mask)[-1] < 5000


def test_the_floor_keeps_a_perfect_fit_comparable():
    d = noise(3000)
    scoring = Scoring.of(d, d)
    perfect = scoring.score(0 * d)
    assert scoring.mse_db(perfect) == pytest.approx(-60)
    assert scoring.loss_db(scoring.score(1e-4 * d), perfect) == pytest.approx(0.043, abs=0.002)


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e200])
def test_a_non_finite_value_anywhere_fails(bad):
    d = noise(3000)
    scoring = Scoring.of(d, d)
    good, broken = scoring.score([0.1 * d, np.r_[bad, 0.1 * d[1:]]])
    assert scoring.mse_db([good, broken]) == pytest.approx([-20, np.inf], abs=0.1)
    assert scoring.loss_db(good, broken) == scoring.loss_db(broken, broken) == np.inf
    assert not scoring.learns(broken)


def test_learning_means_beating_the_best_constant():
    d = 50 + noise(3000)
    scoring = Scoring.of(d, d)
    assert scoring.learns(scoring.score(0.85 * (d - 50)))
    assert not scoring.learns(scoring.score(0.92 * (d - 50)))


@pytest.mark.parametrize("level", [0.0, 0.1])
@pytest.mark.parametrize("samples", [1, 5, 5000])
def test_a_constant_has_nothing_to_learn(level, samples):
    d = np.full(samples, level)
    scoring = Scoring.of(d, d)
    assert scoring.mse_db(scoring.score(0 * d)) == pytest.approx(-60)
    assert not scoring.learns(scoring.score(0 * d))
