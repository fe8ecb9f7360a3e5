"""Corners and Monte Carlo: how many built circuits meet the limits."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gammahw.analog.fitting.circuit_design import CircuitJob, circuit_job, circuit_notes
from gammahw.analog.montecarlo.figures import figure_limits, passes
from gammahw.analog.montecarlo.outcome import MonteCarloOutcome, run_monte_carlo
from gammahw.analog.montecarlo.population import Yield
from gammahw.analog.montecarlo.simulated import (
    SimulatedOutcome,
    require_control,
    run_variants,
    simulate_tolerance,
)
from gammahw.analog.montecarlo.variants import UserVariants
from gammahw.analog.spice.ngspice import Deck
from gammahw.analog.topologies.assembly import circuit_libraries
from gammahw.analog.topologies.circuit import Circuit
from gammahw.analog.topologies.draws import trial_circuit
from gammahw.analog.topologies.registry import topology_of
from gammahw.analog.topologies.sizing import size_circuit
from gammahw.arguments import checked
from gammahw.arrays import Floats
from gammahw.commands.loading import load_design
from gammahw.commands.options import levels_and_currents
from gammahw.design import DesignLike
from gammahw.design.analog import Dialect
from gammahw.design.tolerance import NGSPICE_TRIALS, SOLVER_TRIALS, Tolerance
from gammahw.errors import InputError
from gammahw.files import Content, PathLike
from gammahw.hwverify.subcircuit import CircuitVerdict, check_subcircuit
from gammahw.results import Result
from gammahw.signals.selection import SignalLike
from gammahw.signals.signal import Column
from gammahw.signals.stimulus import Stimulus

TRIALS_FILE, CORNER_FILE = "trials.csv", "worst-corner.cir"
_ROWS = 1 << 16


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ToleranceResult(Result):
    """What `tolerance` returns. Trials are counted from 0."""

    kind = "tolerance"

    stimulus: Stimulus
    monte_carlo: MonteCarloOutcome | SimulatedOutcome
    """From the built-in solver, or from ngspice."""
    exported: tuple[int, ...] = ()
    """Trials whose decks go into the report, beside those of the worst."""

    @property
    def yield_(self) -> Yield:
        return self.monte_carlo.yield_

    @property
    def errors(self) -> Floats:
        """Each trial's largest error of gain and delay, as a fraction of a signal's swing."""
        return self.monte_carlo.population.errors

    @property
    def offsets(self) -> Floats:
        """The same for its offset."""
        return self.monte_carlo.population.figures[:, 1]

    @property
    def distortion(self) -> Floats:
        """The same for its distortion."""
        return self.monte_carlo.population.figures[:, 2]

    def trial(self, index: int) -> Circuit:
        """The circuit of a trial. Its `parts` have the values that gammahw drew.

        Args:
            index: The trial's number.

        Raises:
            InputError: If that is negative, or the circuit is a user's.
        """
        run = self.monte_carlo
        if isinstance(run, SimulatedOutcome) and isinstance(run.variants, UserVariants):
            raise InputError("ngspice draws the parts of your subcircuit: see the trial's deck")
        return trial_circuit(run.circuit, index)

    def deck(self, index: int) -> Deck:
        """A trial as a transient deck, driven by the segment that ngspice gets.

        Args:
            index: The trial's number.

        Raises:
            InputError: If that is negative.
        """
        return self.monte_carlo.deck(index, self.stimulus.label)

    def attachments(self, folder: Path) -> dict[str, Content]:
        files = self.stimulus.attachments() | {TRIALS_FILE: self._write_errors}
        for index in {*self.exported, *(trial.trial for trial in self.monte_carlo.worst)}:
            deck = self.deck(index)
            files |= {f"trial-{index}.cir": deck.text, **deck.files}
        if isinstance(self.monte_carlo, SimulatedOutcome) and self.monte_carlo.corners:
            deck = self.monte_carlo.corner_deck(self.stimulus.label)
            files |= {CORNER_FILE: deck.text, **deck.files}
        return files

    def _write_errors(self, path: Path) -> None:
        figures, limits = self.monte_carlo.population.figures, figure_limits(self.design.limits)
        with path.open("w", encoding="utf-8") as file:
            file.write("trial,error,passed,offset,distortion\n")
            for start in range(0, len(figures), _ROWS):
                piece = figures[start : start + _ROWS]
                rows = zip(piece.tolist(), passes(piece, limits).tolist(), strict=True)
                file.writelines(
                    f"{trial},{error:.9g},{passed:d},{offset:.6g},{distortion:.6g}\n"
                    for trial, ((error, offset, distortion), passed) in enumerate(rows, start)
                )

    def data(self) -> dict[str, Any]:
        return self.monte_carlo.data()


@checked
def tolerance(
    design: DesignLike,
    input: SignalLike | None = None,
    desired: SignalLike | None = None,
    *,
    trials: int | None = None,
    seed: int | None = None,
    export: Iterable[int] = (),
    input_column: Column = None,
    desired_column: Column = None,
    netlist: PathLike | None = None,
    top: str | None = None,
    ports: Mapping[str, str] | None = None,
    ties: Mapping[str, float | str] | None = None,
    bias: float = 0.0,
    dialect: Dialect | None = None,
) -> ToleranceResult:
    """Draw the circuit's parts for many trials, and compare each with the ideal memory.

    An adaptive design first learns its weights and μ, and the result's design has them frozen.
    A circuit with no built-in model, a user's subcircuit, and a design that lists temperatures run
    in ngspice, at their corners and temperatures too.

    Args:
        design: A design, its tables, or the path of its file.
        input: A path, `Signal` or array to use in place of the design's input.
        desired: The same for its desired signal.
        trials: How many circuits to draw, in place of `analog.tolerance.trials`.
        seed: The seed of the draws, in place of `analog.tolerance.seed`.
        export: Trials whose decks go into a saved report.
        input_column: The name or number of the input's column, in a file that has several.
        desired_column: The same for the desired signal.
        netlist: A SPICE file with your subcircuit, to test in place of the design's circuit.
        top: That subcircuit, if the file has several.
        ports: Your name for each of our pins.
        ties: A voltage for each supply pin. Text such as "3nA" is a current into a pin.
        bias: The voltage that its signals ride on.
        dialect: That of the SPICE file. By default "pspice" if it uses what only PSpice has.

    Raises:
        InputError: If the design, a signal, a file or an option is wrong, or the design has no
            circuit, or one that is unstable.
        ToolError: If a run of ngspice fails.
    """
    given, exported = load_design(design), tuple(export)
    options = {"analog.tolerance.trials": trials, "analog.tolerance.seed": seed}
    given = given.updated({key: value for key, value in options.items() if value is not None})
    topology_of(given)  # refuses a design with no circuit before the work
    wiring = {"top": top, "port": ports, "tie": ties, "bias": bias, "dialect": dialect}
    for option in (name for name, value in wiring.items() if value and netlist is None):
        raise InputError(f"--{option} is for --netlist")
    supplies, currents = levels_and_currents(ties or {})
    if not math.isfinite(bias):
        raise InputError("--bias takes finite numbers")
    job = circuit_job(
        given, input, desired, input_column=input_column, desired_column=desired_column
    )
    spec = job.design.analog.tolerance or Tolerance()
    in_ngspice = (
        netlist or spec.corners or spec.temperatures or not size_circuit(job.design).modelled
    )
    count = spec.trials or (NGSPICE_TRIALS if in_ngspice else SOLVER_TRIALS)
    for index in (each for each in exported if not 0 <= each < count):
        raise InputError(f"there is no trial {index} to export: they run 0 to {count - 1}")

    outcome: MonteCarloOutcome | SimulatedOutcome
    if netlist is not None:
        verdict = check_subcircuit(
            job,
            Path(netlist).expanduser(),
            name=top,
            ports=ports or {},
            supplies=supplies,
            currents=currents,
            bias=bias,
            dialect=dialect,
        )
        outcome, files = _subcircuit_outcome(job, verdict), verdict.files
    else:
        require_control(spec, topology_of(given).control)
        outcome = (simulate_tolerance if in_ngspice else run_monte_carlo)(job.design, job.u)
        files = tuple(path for each in circuit_libraries(outcome.circuit) for path in each.files)
    notes = circuit_notes(job.design, outcome.circuit, job.fit)
    unjudged = "noise or the error on their job" if job.fit else "noise"
    notes += (f"The trials are not judged for {unjudged}: see gammahw circuit.",)
    if isinstance(outcome, SimulatedOutcome):
        notes += tuple(outcome.notes)
    return ToleranceResult(
        design=outcome.design,
        checks=outcome.checks,
        inputs=(*given.input_files(), *files),
        stimulus=job.stimulus,
        monte_carlo=outcome,
        exported=exported,
        verdict_notes=notes,
    )


def _subcircuit_outcome(job: CircuitJob, verdict: CircuitVerdict) -> SimulatedOutcome:
    if verdict.deviations is None:
        raise InputError(f"{verdict.memory.name} latches or oscillates: see `gammahw check`")
    variants = UserVariants(verdict.circuit, verdict.source, verdict.memory)
    return run_variants(job.design, variants, verdict.deviations, job.u, verdict.checks)
