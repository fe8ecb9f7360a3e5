"""The worst trials again, in ngspice."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gammahw.analog.analysis.compare import magnitudes, relative_errors
from gammahw.analog.montecarlo.figures import figure_limits, nearest, used
from gammahw.analog.montecarlo.runner import TrialRunner
from gammahw.analog.solver.linear import respond
from gammahw.analog.spice.ngspice import missing_ngspice
from gammahw.analog.spice.runs import REFINEMENTS, run_transient, worth_refining
from gammahw.analog.topologies.assembly import circuit_model, circuit_netlist
from gammahw.analog.topologies.circuit import signal_names
from gammahw.arrays import Floats
from gammahw.design.limits import Limits
from gammahw.results import Check

WORST = 3


@dataclass(frozen=True)
class WorstTrial:
    """A trial's `error` of gain and delay, `offset` and `distortion`, each on its worst signal.

    `signal` is the one that is nearest to a limit, or furthest past it. `disagreement` is ngspice
    against the built-in solver, and `ngspice_error` is `error` with that difference. It is None
    unless both ran the trial's whole segment.
    """

    trial: int
    signal: str
    error: float
    offset: float
    distortion: float
    ngspice_error: float | None = None
    disagreement: float | None = None

    @classmethod
    def of(cls, trial: int, figures: Floats, names: Sequence[str], limits: Floats) -> "WorstTrial":
        """From its figures, shaped (`FIGURES`, signals)."""
        return cls(trial, names[nearest(figures, limits)[1]], *figures.max(axis=1).tolist())


def worst_numbers(figures: Floats, limits: Floats) -> list[int]:
    """The trials that use most of a limit, worst first, by figures shaped (trials, `FIGURES`)."""
    fractions, count = used(figures, limits), min(WORST, len(figures))
    chosen = np.argpartition(-fractions, count - 1)[:count].tolist()
    return sorted(chosen, key=lambda trial: (-fractions[trial], trial))


def worst_trials(
    runner: TrialRunner, spice: TrialRunner, figures: Floats, limits: Limits
) -> tuple[WorstTrial, ...]:
    """The worst trials, worst first, run again in ngspice.

    Args:
        runner: The circuit and its segment.
        spice: The same on the segment that ngspice gets.
        figures: Those of all trials, shaped (trials, `FIGURES`).
        limits: The design's.

    Raises:
        ToolError: If a run of ngspice fails.
    """
    chosen = worst_numbers(figures, figure_limits(limits))
    return tuple(_confirmed(runner, spice, trial, limits) for trial in chosen)


def _confirmed(runner: TrialRunner, spice: TrialRunner, trial: int, limits: Limits) -> WorstTrial:
    batch, weights = runner.built(runner.deviates(trial, trial + 1)), runner.circuit.weights
    names, limit = signal_names(batch.order), limits.ngspice
    found = WorstTrial.of(trial, runner.figures(batch)[0], names, figure_limits(limits))
    if missing_ngspice():
        return found
    modelled = spice.solve(batch, keep=range(len(names))).kept[0]
    # Only ngspice's steps are refined: the solver's answer has to stand as the yield counted it.
    for finer in REFINEMENTS:
        simulated = run_transient(circuit_netlist(batch.trial(0)), spice.wave, finer=finer)
        apart = float(relative_errors(simulated, modelled, weights).max())
        if not worth_refining(apart, limit, finer):
            break
    if spice is not runner:
        return replace(found, disagreement=apart)
    linear = respond(circuit_model(batch.trial(0)), runner.wave.samples, runner.wave.period)
    misses = linear + simulated - modelled - runner.ideal
    error = float((magnitudes(misses - misses[:, :1]) / runner.swings).max())
    return replace(found, ngspice_error=error, disagreement=apart)


def check_worst(worst: tuple[WorstTrial, ...], spice: TrialRunner, limit: float) -> Check:
    apart = [trial.disagreement for trial in worst if trial.disagreement is not None]
    if not apart:
        return Check("ngspice", "not-run", None, limit, detail=missing_ngspice() or "")
    numbers = ", ".join(str(trial.trial) for trial in worst)
    return Check.at_most(
        "ngspice",
        max(apart),
        limit,
        detail=f"against the built-in solver, on the worst trials ({numbers}) and {spice.segment}",
        advice="The two solvers disagree, so do not rely on the yield. If parts are driven hard "
        "against their limits, lower analog.scale.",
    )
