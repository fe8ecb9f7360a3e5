"""What a multiplier's offset and an integrator's leak do to μ: theory beside simulation."""

from dataclasses import dataclass, replace

import numpy as np

from gammahw import progress
from gammahw.analog.analysis.roots import unit_crossing
from gammahw.analog.learning.averages import Averages
from gammahw.analog.learning.equations import Integrators, Learner
from gammahw.analog.learning.paths import Ensemble
from gammahw.arrays import Floats

SHIFT = 0.01

_SAMPLES = 1 << 21
_MOST_PASSES = 64
_MULTIPLES = {
    "offset": np.array([-6, -3, -1, 1, 3, 6.0]),
    "leak": np.array([0.5, 1, 2, 4, 6, 8]),
}
KEYS = ("mu_offset", "weight_offset", "mu_leak", "weight_leak")


@dataclass(frozen=True, eq=False)
class Fault:
    """One key of `[analog.learning]` at several `values`, with the other faults absent.

    Shifts are fractions of the μ at which the faultless circuit rests. `budget` is the value that
    in theory moves μ by `SHIFT`. The theory is that of slow integrators, so the circuit is
    `simulated` at its own rates and again `slowed` down. A shift is NaN if μ has not come to rest.
    """

    key: str
    budget: float
    values: Floats
    theory: Floats
    simulated: Floats
    slowed: Floats


def slowing(learner: Learner) -> int:
    """How many times slower the slowed runs are. They make four times as many passes."""
    return max(min(_SAMPLES // len(learner.u), _MOST_PASSES) // 4, 2)


def sweep_faults(averages: Averages, resting: float) -> tuple[Fault, ...]:
    """Each fault that can move μ from `resting`, where the faultless circuit comes to rest."""
    learner, ideal, slower = averages.learner, averages.ideal, slowing(averages.learner)

    def shift(key: str, value: float) -> float:
        return averages.resting_mu(resting, ideal._replace(**{key: value})) / resting - 1

    def budget_of(key: str) -> float | None:
        def ratio(value: float) -> float:
            return abs(shift(key, value)) / SHIFT

        value = unit_crossing(ratio, 1e-7 * averages.desired_power, 1e-4)
        # Where μ jumps to another minimum, no value moves it by just `SHIFT`.
        return value if value and abs(ratio(value) - 1) < 0.05 else None

    budgets = {key: budget for key in KEYS if (budget := budget_of(key))}
    if not budgets:
        return ()
    values = {key: budget * _MULTIPLES[key.split("_")[1]] for key, budget in budgets.items()}
    settings = [
        setting
        for base in (ideal, Integrators(ideal.weight_rate / slower, ideal.mu_rate / slower))
        for setting in [base, *(base._replace(**{k: v}) for k in values for v in values[k])]
    ]
    at_rest = replace(learner, mu=resting, weights=tuple(averages.weights(resting, ideal)))
    ensemble, means = Ensemble(at_rest, settings), []
    with progress.task("Trying offsets and leaks", 4 * slower) as advance:
        for _ in range(4 * slower):
            means.append(ensemble.advance(0, len(learner.u)).reshape(2, -1))
            advance(1)
    # Against a faultless run, since integrators of finite speed have a small bias of their own.
    early, last = (mean[:, 1:] / mean[:, :1] - 1 for mean in means[-1 - slower :: slower])
    last[~(np.abs(last - early) <= 0.02 * np.abs(last) + 1e-5)] = np.nan
    simulated, slowed = last.reshape(2, len(values), -1)
    return tuple(
        Fault(key, budgets[key], tried, np.array([shift(key, v) for v in tried]), *measured)
        for (key, tried), *measured in zip(values.items(), simulated, slowed, strict=True)
    )
