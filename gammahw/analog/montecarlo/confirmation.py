"""The worst trials again, in ngspice."""

from dataclasses import dataclass, replace

import numpy as np

from gammahw.analog.analysis.compare import relative_errors
from gammahw.analog.montecarlo.runner import TrialRunner
from gammahw.analog.spice.ngspice import missing_ngspice
from gammahw.analog.spice.runs import run_transient
from gammahw.analog.topologies.assembly import circuit_netlist
from gammahw.analog.topologies.circuit import signal_names
from gammahw.arrays import Floats
from gammahw.results import Check

WORST = 3


@dataclass(frozen=True)
class WorstTrial:
    """`error` is that of its worst `signal`. `disagreement` is ngspice against the
    built-in solver. `ngspice_error` is None unless ngspice ran the trial's whole segment.
    """

    trial: int
    signal: str
    error: float
    ngspice_error: float | None = None
    disagreement: float | None = None


def worst_trials(
    runner: TrialRunner, spice: TrialRunner, errors: Floats, limit: float
) -> tuple[WorstTrial, ...]:
    """The trials of the largest errors, worst first, run again in ngspice.

    Args:
        runner: The circuit and its segment.
        spice: The same on the segment that ngspice gets.
        errors: Those of all trials.
        limit: That of the `ngspice` check.

    Raises:
        ToolError: If a run of ngspice fails.
    """
    count = min(WORST, len(errors))
    chosen = sorted(np.argpartition(-errors, count - 1)[:count].tolist(), key=lambda i: -errors[i])
    return tuple(_confirmed(runner, spice, trial, limit) for trial in chosen)


def _confirmed(runner: TrialRunner, spice: TrialRunner, trial: int, limit: float) -> WorstTrial:
    batch, weights = runner.built(runner.deviates(trial, trial + 1)), runner.circuit.weights
    names, rows = signal_names(batch.order), range(len(runner.ideal))
    modelled = runner.solve(batch, keep=rows).kept[0]
    errors = relative_errors(modelled, runner.ideal, weights)
    found = WorstTrial(trial, names[int(errors.argmax())], float(errors.max()))
    if missing_ngspice():
        return found
    if spice is not runner:
        modelled = spice.solve(batch, keep=rows).kept[0]
    # Only ngspice's steps are refined: the solver's answer has to stand as the yield counted it.
    for finer in (1, 4, 16):
        simulated = run_transient(circuit_netlist(batch.trial(0)), spice.wave, finer=finer)
        apart = float(relative_errors(simulated, modelled, weights).max())
        if not limit < apart <= limit * (16 / finer) ** 2:
            break
    error = (
        float(relative_errors(simulated, runner.ideal, weights).max()) if spice is runner else None
    )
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
