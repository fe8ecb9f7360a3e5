"""Which parts matter most, and how much tighter they would have to be."""

from dataclasses import dataclass

import numpy as np

from gammahw.analog.analysis.roots import last_passing
from gammahw.analog.montecarlo.runner import TrialRunner
from gammahw.analog.solver.transient import solve
from gammahw.analog.topologies.assembly import circuit_model
from gammahw.arrays import Floats


@dataclass(frozen=True)
class PartEffect:
    """How far one part, or one common spread, moves the signals when it alone is at its limit.

    `effect` is a fraction of the swing of the signal that moves most.
    """

    name: str
    group: str
    limit: float
    effect: float


@dataclass(frozen=True)
class GroupEffect:
    """One spread of the design. `effect` is the root sum of squares of its parts' effects, and
    `yield_without` the yield if those parts were exact.
    """

    group: str
    limit: float
    parts: int
    effect: float
    yield_without: float


@dataclass(frozen=True)
class Influence:
    """Both lists start with the largest effect. Yields are over the first `trials`.

    If those miss the target, `tightening` is the factor on every spread that meets it, or None.
    """

    parts: tuple[PartEffect, ...]
    groups: tuple[GroupEffect, ...]
    trials: int
    yield_with_all: float
    tightening: float | None


def influence(runner: TrialRunner, errors: Floats, limit: float, target: float) -> Influence:
    """The effect of each part and each spread on the yield.

    Args:
        runner: The circuit and its segment.
        errors: Those of all trials.
        limit: The largest error that passes.
        target: The least yield that passes.
    """
    drawn, count = runner.variables, runner.affordable(1024)
    centred = runner.built(np.zeros((1, len(drawn)))).trial(0)
    nominal = solve(circuit_model(centred), runner.wave)
    alone = np.eye(len(drawn))
    effects = runner.errors(np.vstack([alone, -alone]), "Moving each part", reference=nominal)
    effects = effects.reshape(2, len(drawn)).max(axis=0)
    deviates = runner.deviates(0, count)

    def yield_at(factors: Floats | float) -> float:
        return float(np.mean(runner.errors(deviates * factors, "Trying tighter parts") <= limit))

    groups = []
    for group, most in {variable.group: variable.limit for variable in drawn}.items():
        own = np.array([variable.group == group for variable in drawn])
        effect = float(np.linalg.norm(effects[own]))
        groups.append(GroupEffect(group, most, int(own.sum()), effect, yield_at(1.0 * ~own)))
    tightening, reached = None, float(np.mean(errors[:count] <= limit))
    if np.mean(errors <= limit) < target <= yield_at(2.0**-10):
        tightening = 2.0 ** last_passing(lambda power: yield_at(2.0**power) >= target, -10, 0, 7)
    parts = [PartEffect(s.name, s.group, s.limit, e) for s, e in zip(drawn, effects, strict=True)]
    return Influence(
        parts=tuple(sorted(parts, key=lambda part: -part.effect)),
        groups=tuple(sorted(groups, key=lambda group: -group.effect)),
        trials=count,
        yield_with_all=reached,
        tightening=tightening,
    )
