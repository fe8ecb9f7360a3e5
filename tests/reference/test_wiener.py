"""Wiener solutions against direct least squares, and profiles against known tables."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import signal

from gammahw.errors import InputError
from gammahw.reference import discrete
from gammahw.reference.profile import wiener_profile
from gammahw.reference.wiener import DataProblem, PlantProblem

ELLIPTIC = [0.0563, -0.0009, -0.0009, 0.0563], [1, -2.1291, 1.7834, -0.5435]
WEIGHTS = np.array([0.1, 0.5, -0.6, 0.4, 0.7])


def coloured_record(samples, seed=0):
    rng = np.random.default_rng(seed)
    u = signal.lfilter([1], [1, -0.7], rng.normal(size=samples)) + 0.5
    return u, signal.lfilter(*ELLIPTIC, u) + 0.01 * rng.normal(size=samples)


def laguerre_taps(u, order, mu):
    pole = 1 - mu
    rows = [u, signal.lfilter([0, np.sqrt(1 - pole**2)], [1, -pole], u)]
    while len(rows) <= order:
        rows.append(signal.lfilter([-pole, 1], [1, -pole], rows[-1]))
    return np.array(rows)


def least_squares(taps, d):
    weights = np.linalg.lstsq(taps.T, d)[0]
    return weights, np.mean((weights @ taps - d) ** 2)


@pytest.mark.parametrize(
    ("order", "best_mu", "best", "delay_line"),
    [
        (1, 0.1871, 0.35655, 0.9121),
        (2, 0.4273, 0.19919, 0.7948),
        (3, 0.6145, 0.13431, 0.5952),
        (4, 0.4631, 0.09268, 0.3586),
        (5, 0.5807, 0.06612, 0.1783),
        (6, 0.4722, 0.04239, 0.1000),
    ],
)
def test_the_elliptic_plant(order, best_mu, best, delay_line):
    problem = PlantProblem(order, *ELLIPTIC)
    profile = wiener_profile(problem)
    assert profile.best.mu == pytest.approx(best_mu, abs=5e-5)
    assert profile.best.mse / problem.power == pytest.approx(best, abs=5e-6)
    assert problem.solve(1.0).mse / problem.power == pytest.approx(delay_line, abs=5e-5)
    assert len(profile.minima) == order


@pytest.mark.parametrize(
    ("mu", "errors"),
    [(0.1, [0.216, 0.213, 0.213, 0.212, 0.210]), (1.0, [0.280, 0.267, 0.265, 0.243, 0.203])],
)
def test_predicting_the_sinusoids_of_the_thesis(mu, errors):
    t = np.arange(400_001)
    tones = [(1, 0.06, 0.1), (3, 0.12, 0.45), (1.5, 0.2, 0.34), (1, 0.4, 0.67)]
    clean = sum(size * np.sin(np.pi * (rate * t + phase)) for size, rate, phase in tones)
    noisy = clean + np.random.default_rng(1).normal(0, np.sqrt(clean.var() / 10), len(t))
    found = [DataProblem(k, noisy[:-1], clean[1:]).solve(mu).mse for k in range(1, 6)]
    assert_allclose(found / clean.var(), errors, atol=0.002)


@given(
    st.integers(1, 5),
    st.floats(0.02, 1.7),
    st.integers(300, 3000),
    st.lists(st.floats(0, 1), max_size=9),
)
def test_masked_records_give_the_least_squares_fit(order, mu, samples, cuts):
    u, d = coloured_record(samples)
    active = np.searchsorted(np.sort(cuts), np.linspace(0, 1, samples)) % 2 == 0
    active[100:250] = True
    taps = discrete.taps(u, order + 1, mu)[:, active]
    weights, mse = least_squares(taps[:-1], d[active])
    problem = DataProblem(order, u, d, active)
    solution = problem.solve(mu)
    assert solution.mse == pytest.approx(mse, rel=1e-8)
    assert_allclose(solution.weights, weights, atol=1e-6 * np.abs(weights).max())
    frozen = np.mean((taps[:-1].sum(axis=0) - d[active]) ** 2)
    assert problem.mse(mu, np.ones(order + 1)) == pytest.approx(frozen, rel=1e-9)
    products = taps @ taps.T / active.sum()
    assert_allclose(problem.tap_moments(mu)[0], products, atol=1e-10 * products.max())
    means = laguerre_taps(u, order, mu)[:, active].mean(axis=1)
    assert_allclose(problem.means(mu), means, atol=1e-9)
    slope = (problem.solve(mu + 1e-6).mse - problem.solve(mu - 1e-6).mse) / 2e-6
    assert solution.slope == pytest.approx(slope, rel=1e-4, abs=1e-6)


@pytest.mark.parametrize(("order", "mu"), [(16, 0.1), (64, 0.05), (128, 1.5), (3, 1e-5)])
def test_high_orders_and_long_gapped_records(order, mu):
    u, d = coloured_record(300_000 if order < 64 else 20_000)
    active = np.arange(len(u)) // 7001 % 3 == 1
    _, mse = least_squares(laguerre_taps(u, order, mu)[:, active], d[active])
    assert DataProblem(order, u, d, active).solve(mu).mse == pytest.approx(mse, rel=1e-6)


@pytest.mark.parametrize("mu", [0.02, 0.3, 1.4])
def test_a_gamma_plant_is_found_exactly(mu):
    problem = PlantProblem(4, WEIGHTS @ discrete.kernels(4, mu, 4000), noise=1e-6)
    best = wiener_profile(problem).best
    assert (best.mu, best.mse) == pytest.approx((mu, 1e-6))
    assert_allclose(best.weights, WEIGHTS, atol=1e-5)


@pytest.mark.parametrize("order", [3, 12])
def test_no_minimum_of_a_dense_scan_is_missed(order):
    problem = DataProblem(order, *coloured_record(2000))
    profile = wiener_profile(problem, low=0.02, high=1.8)
    mus = np.geomspace(0.02, 1.8, 1500)
    mses = np.array([problem.solve(mu).mse for mu in mus])
    dips = mus[signal.argrelmin(np.r_[np.inf, mses, np.inf])[0] - 1]
    assert_allclose(sorted(at.mu for at in profile.minima), dips, rtol=4e-3)


def test_basins_and_limits():
    profile = wiener_profile(PlantProblem(4, *ELLIPTIC))
    low, high = profile.basin(0.5)
    assert [low < at.mu < high for at in profile.minima] == [True, False, False, False]
    assert profile.best_within(0.7, 1.0) is profile.minima[1]
    assert profile.best_within(0.9, 1.0).mu == 0.9


def test_silence_has_a_flat_profile():
    profile = wiener_profile(DataProblem(4, np.zeros(50), np.ones(50)))
    assert len(profile.minima) == 1
    assert_allclose(profile.mses, 1.0)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: DataProblem(2, [1, 2], [1]), "rows of one length"),
        (lambda: DataProblem(2, [1, 2], [1, 2], [False, False]), "no sample is active"),
        (lambda: DataProblem(2, [1, np.nan], [1, 2]), "not finite"),
        (lambda: PlantProblem(2, [1], [1, -1]), "pole of radius 1,"),
        (lambda: wiener_profile(PlantProblem(2, [1]), low=1, high=0.5), "0 < low < high < 2"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(InputError, match=message):
        make()
