"""Choosing the integrators' rates by running candidates in the built-in solver."""

import math
from dataclasses import dataclass, replace
from itertools import compress, pairwise, product

import numpy as np

from gammahw.analog.learning.averages import Averages
from gammahw.analog.learning.equations import Integrators, Learner
from gammahw.analog.learning.paths import Ensemble
from gammahw.arrays import Floats
from gammahw.design.learning import AnalogLearning
from gammahw.errors import InputError

MOST_PACE = 20.0
"""How many times the fastest rate that is tried a design may ask for."""

_TIE_DB = 0.1
_SNAPSHOTS = 32
_MOST_SENSITIVITY = 3.0
_NUDGE = 1e-5


@dataclass(frozen=True, eq=False)
class Rated:
    """A circuit with its rates, and how it does without offsets and leaks.

    `fastest_mu` is about the most that μ reaches. At the end, its MSE is `excess_db` above that
    of the minimum which it is heading for, and μ is off by the fraction `mu_miss`.
    """

    learner: Learner
    fastest_mu: float
    excess_db: float
    mu_miss: float


def choose_rates(learner: Learner, spec: AnalogLearning) -> Rated:
    """The rates whose filter is best when frozen at times in the run's second half.

    `learner` has a rate of 1 for whatever adapts. Offsets and leaks do not change the choice.
    """
    averages = Averages(learner)
    if not averages.desired_power > 0:
        raise InputError("the desired signal is 0, so a learning circuit has nothing to learn")
    candidates = _candidates(learner, averages, spec)
    calm = _sensitivities(learner, candidates) <= _MOST_SENSITIVITY
    candidates = list(compress(candidates, calm)) or candidates
    ensemble, snapshots = Ensemble(learner, candidates), []
    for start, stop in pairwise(
        np.linspace(0, len(learner.u), _SNAPSHOTS + 1).astype(int).tolist()
    ):
        ensemble.advance(start, stop)
        snapshots.append(ensemble.values)

    def error(values: Floats) -> float:
        sane = np.abs(values).max() < 1e100 and values[-1] > 0
        return averages.decibels(averages.mse(values[-1], values[:-1])) if sane else math.inf

    paths = np.swapaxes(snapshots, 0, 1)
    errors = np.array([np.mean([error(values) for values in path[19::2]]) for path in paths])
    if not np.isfinite(errors.min()):
        raise InputError("the learning circuit blows up: lower analog.learning.mu_rate")
    # Of those that tie, the first has the slowest weights, and so the least jitter.
    best = int(np.argmax(errors <= errors.min() + _TIE_DB))
    end = paths[best, -_SNAPSHOTS // 8 :].mean(axis=0)
    resting = averages.resting_mu(float(end[-1]), averages.ideal)
    chosen = Integrators(*candidates[best][:2], *learner.integrators[2:])
    return Rated(
        replace(learner, integrators=chosen),
        min(float(f"{max(learner.mu, *paths[best, :, -1]):.2g}"), learner.mu_limits[1]),
        error(end) - averages.decibels(averages.mse(resting)),
        abs(end[-1] / resting - 1),
    )


def _sensitivities(learner: Learner, candidates: list[Integrators]) -> Floats:
    """How many times a change in the rates shows in μ, at most, while the error is still large.

    Where μ is flung about, the path magnifies every fault of the parts, and of a solver.
    """
    nudged = [Integrators(c[0] * (1 - _NUDGE), c[1] * (1 + _NUDGE)) for c in candidates]
    ensemble, most = Ensemble(learner, candidates + nudged), np.zeros(len(candidates))
    edges = np.linspace(0, min(len(learner.u), 400 / learner.mu), 257).astype(int)
    for start, stop in pairwise(np.unique(edges).tolist()):
        ensemble.advance(start, stop)
        first, second = ensemble.values[:, -1].reshape(2, -1)
        with np.errstate(all="ignore"):
            most = np.maximum(most, np.abs(second / first - 1))
    return most / _NUDGE


def _candidates(learner: Learner, averages: Averages, spec: AnalogLearning) -> list[Integrators]:
    """Eight values of each rate that the design leaves out, slowest first.

    A faster μ than these leaps between minima, on a path that no two solvers agree on.
    """
    taps_power = np.trace(averages.moments(learner.mu)[0][:-1, :-1])
    tried = {
        "weight_rate": 1 / taps_power / 2.0 ** np.arange(8)[::-1],
        "mu_rate": learner.mu**2 / 2 / averages.desired_power / 2.5 ** np.arange(8)[::-1],
    }
    choices = []
    for key, values in tried.items():
        given, hertz = getattr(spec, key), learner.sample_rate
        rates = [given] if given else [float(f"{value * hertz:.2g}") for value in values]
        if given and given / hertz > MOST_PACE * values[-1]:
            raise InputError(
                f"analog.learning.{key} = {given:g} would learn within a fraction of a sample: "
                f"keep it below {MOST_PACE * values[-1] * hertz:.2g} for this signal"
            )
        choices.append([r / hertz for r in rates] if getattr(learner.integrators, key) else [0.0])
    return [Integrators(*rates) for rates in product(*choices)]
