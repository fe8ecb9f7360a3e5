"""The closed forms of the search, against SciPy's filters and plain least squares."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import dlsim, lfilter

from gammahw.memories import memory_names, memory_type
from gammahw.studies.records.record import Record
from gammahw.studies.structure.candidate import Candidate, Structure
from gammahw.studies.structure.goal import Goal
from gammahw.studies.structure.holdout import Holdout, margin_db
from gammahw.studies.structure.search import search
from gammahw.studies.structure.template import load_template
from gammahw.studies.structure.window import Window
from tests.studies.structure.plants import IMPULSE, lag, record, resonance

TEMPLATE = load_template({})


def best_of(u, d, names=None, target_db=None):
    holdout = Holdout(Record(u, d), 1 << 16, intercept=True)
    goal = Goal(target_db, holdout.training.count)
    kinds = [memory_type(name) for name in names or memory_names()]
    return goal.preferred(search(holdout, TEMPLATE, kinds, goal))


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("name", memory_names())
def test_a_window_equals_least_squares_on_filtered_taps(name, intercept):
    u, d = record(np.r_[np.zeros(9), lag(8)], 700, 0, colour=0.5)
    u, d, memory = u + 0.1, d - 0.3, memory_type(name)(4)
    values = {p.name: 0.2 for p in memory.parameters}
    a, b = memory.state_space(values)
    taps = np.column_stack([u, dlsim((a, b[:, None], np.eye(4), np.zeros((4, 1)), 1), u)[1]])
    delays = [0, 9, 40]
    moments = Window(u, d, 50, 650, intercept=intercept).moments(memory, values, delays)
    weights = np.linalg.solve(moments.gram, moments.cross.T).T
    columns = np.column_stack([taps, np.ones(700)] if intercept else [taps])[50:650]
    for delay, found, error in zip(delays, weights, moments.errors(weights), strict=True):
        expected, (squares,), *_ = np.linalg.lstsq(columns, d[50 + delay : 650 + delay])
        np.testing.assert_allclose(found, expected[:5], rtol=1e-5, atol=1e-7)
        assert error == pytest.approx(squares / 600, rel=1e-6)


def test_the_counts_of_multiplications_are_those_of_the_equations():
    counts = {
        name: Structure(name, 6, 100, {}).multipliers(TEMPLATE)
        for name in ("fir", "gamma", "laguerre", "gamma2")
    }
    assert counts == {"fir": 14, "gamma": 6 + 14, "laguerre": 6 + 14, "gamma2": 12 + 14}


def test_a_resonance_behind_a_delay_is_found():
    u, d = record(np.r_[np.zeros(60), resonance(0.99, 1.2)], 12_000, 0)
    found = best_of(u, d, ["gamma2"], -30).structure
    assert (found.order, found.bulk_delay) in {(2, 59), (2, 60), (2, 61)}
    pole = complex(1 - found.values["mu"], found.values["nu"])
    assert pole == pytest.approx(0.99 * np.exp(1.2j), abs=2e-4)


def test_a_few_hundred_noisy_samples_get_a_small_filter():
    u, d = record(lfilter([0.3], [1, -0.7], IMPULSE), 300, 0, snr_db=10)
    found = best_of(u, d)
    assert found.multipliers <= 11 and found.frozen_db < -8


@pytest.mark.parametrize("taps", [9, 99], ids=["truncated", "noise alone"])
def test_the_margin_covers_other_records(taps):
    errors, margins = [], []
    for seed in range(60):
        u, d = record(lag(4), 6000, seed)
        own = Record(u, d)
        score = own.scoring.score(d - lfilter(lag(4)[:taps], 1, u))
        errors.append(own.scoring.mse_db(score))
        margins.append(margin_db(own, score))
    assert np.mean(np.add(errors, margins) > np.mean(errors)) > 0.9
    if taps == 99:  # An error that lags the signal makes the margin err on the safe side.
        assert np.mean(margins) == pytest.approx(2.5 * np.std(errors), rel=0.25)


def test_a_tail_that_is_longer_than_the_record_widens_the_margin():
    tail = np.exp(-np.arange(200_000) / 20_000) / 800
    response = tail + np.pad(lag(5), (0, len(tail) - len(IMPULSE)))
    found = best_of(*record(response, 10_000, 0), ["gamma"], -15)
    whole = 10 * np.log10(tail @ tail / (response @ response))
    assert found.mse_db < whole < found.mse_db + found.margin_db


def test_what_a_goal_prefers():
    def candidate(multipliers, error_db):
        return Candidate(Structure("fir", 1, 0, {}), multipliers, error_db, error_db, error_db, 0.5)

    small, near, enough, knee, large = (
        candidate(*pair) for pair in [(4, -10), (8, -30.2), (10, -31), (20, -39.9), (80, -40)]
    )
    pool, goal = [large, knee, enough, near, small], Goal(-30, 10**6)
    assert goal.preferred(pool) is enough
    assert goal.preferred([small, near]) is near and not goal.is_met(near)
    assert replace(goal, target_db=None).preferred(pool) is knee
    assert replace(goal, target_db=-50).preferred(pool) is knee
    unsure = replace(enough, frozen_margin_db=0.9)
    assert goal.is_met(unsure) and not replace(goal, frozen_loss_db=0.2).is_met(unsure)
