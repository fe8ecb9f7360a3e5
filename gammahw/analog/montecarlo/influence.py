"""Which parts matter most, and how much tighter they would have to be."""

from dataclasses import dataclass

import numpy as np

from gammahw.analog.analysis.roots import last_passing
from gammahw.analog.montecarlo.figures import FIGURES, passes
from gammahw.analog.montecarlo.runner import TrialRunner
from gammahw.analog.solver.linear import respond
from gammahw.analog.topologies.assembly import circuit_model
from gammahw.arrays import Floats


@dataclass(frozen=True)
class PartEffect:
    """How far one part, or one common spread, moves the signals when it alone is at its limit.

    `effect` is a fraction of the swing of the signal that moves most. It is in the `figure`,
    "circuit" or "offset", of whose limit it has `used` the larger fraction.
    """

    name: str
    group: str
    limit: float
    effect: float
    figure: str
    used: float


@dataclass(frozen=True)
class GroupEffect:
    """One spread of the design. Its effect is the root sum of squares of its parts' effects, and
    `yield_without` the yield if those parts were exact.
    """

    group: str
    limit: float
    parts: int
    effect: float
    figure: str
    used: float
    yield_without: float


@dataclass(frozen=True)
class Influence:
    """Both lists start with what uses most of a limit. Yields are over the first `trials`.

    If those miss the target, `tightening` is the factor on every spread that meets it, or None.
    """

    parts: tuple[PartEffect, ...]
    groups: tuple[GroupEffect, ...]
    trials: int
    yield_with_all: float
    tightening: float | None


def influence(runner: TrialRunner, figures: Floats, limits: Floats, target: float) -> Influence:
    """The effect of each part and each spread on the yield.

    Args:
        runner: The circuit and its segment.
        figures: Those of all trials, shaped (trials, `FIGURES`).
        limits: The largest of each that passes.
        target: The least yield that passes.
    """
    drawn, count = runner.variables, runner.affordable(1024)
    centred = runner.built(np.zeros((1, len(drawn)))).trial(0)
    nominal = respond(circuit_model(centred), runner.wave.samples, runner.wave.period)
    alone = np.eye(len(drawn))
    moves = runner.worst(np.vstack([alone, -alone]), "Moving each part", reference=nominal)
    # Distortion is left out: it is the whole circuit's, and no change from `nominal`.
    effects = np.maximum(*np.split(moves[:, :2], 2))
    deviates = runner.deviates(0, count)

    def largest(effect: Floats) -> tuple[float, str, float]:
        at = int(np.argmax(effect / limits[:2]))
        return float(effect[at]), FIGURES[at], float(effect[at] / limits[at])

    def yield_at(factors: Floats | float) -> float:
        worst = runner.worst(deviates * factors, "Trying tighter parts")
        return float(passes(worst, limits).mean())

    groups = []
    for group, most in {variable.group: variable.limit for variable in drawn}.items():
        own = np.array([variable.group == group for variable in drawn])
        effect = largest(np.linalg.norm(effects[own], axis=0))
        groups.append(GroupEffect(group, most, int(own.sum()), *effect, yield_at(1.0 * ~own)))
    tightening, passed = None, passes(figures, limits)
    if passed.mean() < target <= yield_at(2.0**-10):
        tightening = 2.0 ** last_passing(lambda power: yield_at(2.0**power) >= target, -10, 0, 7)
    parts = [
        PartEffect(variable.name, variable.group, variable.limit, *largest(effect))
        for variable, effect in zip(drawn, effects, strict=True)
    ]
    return Influence(
        parts=tuple(sorted(parts, key=lambda part: -part.used)),
        groups=tuple(sorted(groups, key=lambda group: -group.used)),
        trials=count,
        yield_with_all=float(passed[:count].mean()),
        tightening=tightening,
    )
