"""Which parts matter most, and how much tighter they would have to be."""

from dataclasses import dataclass

import numpy as np

from gammahw.analog.montecarlo.runner import Bench
from gammahw.analog.solver.transient import solve
from gammahw.analog.topologies import circuit_model
from gammahw.arrays import Floats


@dataclass(frozen=True)
class PartEffect:
    """How far one part, or one common spread, moves the signals when it alone is at its limit.

    `effect` is a share of the swing of the signal that moves most.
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


def influence(bench: Bench, errors: Floats, limit: float, target: float) -> Influence:
    """`errors` are those of the trials, `limit` the most that passes, `target` the least yield."""
    drawn, count = bench.sources, bench.affordable(1024)
    centred = bench.built(np.zeros((1, len(drawn)))).trial(0)
    nominal = solve(circuit_model(centred), bench.wave)
    alone = np.eye(len(drawn))
    effects = bench.errors(np.vstack([alone, -alone]), "Moving each part", reference=nominal)
    effects = effects.reshape(2, len(drawn)).max(axis=0)
    shares = bench.shares(0, count)

    def yield_at(factors: Floats | float) -> float:
        return float(np.mean(bench.errors(shares * factors, "Trying tighter parts") <= limit))

    groups = []
    for group, most in {source.group: source.limit for source in drawn}.items():
        own = np.array([source.group == group for source in drawn])
        effect = float(np.linalg.norm(effects[own]))
        groups.append(GroupEffect(group, most, int(own.sum()), effect, yield_at(1.0 * ~own)))
    tightening, reached = None, float(np.mean(errors[:count] <= limit))
    if np.mean(errors <= limit) < target <= yield_at(2.0**-10):
        low, high = -10.0, 0.0
        for _ in range(7):
            middle = (low + high) / 2
            low, high = (middle, high) if yield_at(2.0**middle) >= target else (low, middle)
        tightening = 2.0**low
    parts = [PartEffect(s.name, s.group, s.limit, e) for s, e in zip(drawn, effects, strict=True)]
    return Influence(
        parts=tuple(sorted(parts, key=lambda part: -part.effect)),
        groups=tuple(sorted(groups, key=lambda group: -group.effect)),
        trials=count,
        yield_with_all=reached,
        tightening=tightening,
    )
