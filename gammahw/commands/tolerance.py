"""Monte Carlo over a circuit's parts: how many built circuits meet the `circuit` limit."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gammahw.analog.fitting.circuit_design import circuit_job, circuit_notes
from gammahw.analog.montecarlo.outcome import MonteCarloOutcome, require_model, run_monte_carlo
from gammahw.analog.montecarlo.population import Yield
from gammahw.analog.spice.ngspice import Deck
from gammahw.analog.topologies.circuit import Circuit
from gammahw.analog.topologies.draws import trial_circuit
from gammahw.arguments import checked
from gammahw.arrays import Floats
from gammahw.commands.loading import load_design
from gammahw.design import Design, DesignLike
from gammahw.design.tolerance import Tolerance
from gammahw.errors import InputError
from gammahw.files import Content
from gammahw.results import Result
from gammahw.signals.selection import SignalLike
from gammahw.signals.signal import Column
from gammahw.signals.stimulus import Stimulus

TRIALS_FILE = "trials.csv"
_ROWS = 1 << 16


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ToleranceResult(Result):
    """What `tolerance` returns. Trials are counted from 0."""

    kind = "tolerance"

    stimulus: Stimulus
    monte_carlo: MonteCarloOutcome
    exported: tuple[int, ...] = ()
    """Trials whose decks go into the report, beside those of the worst."""

    @property
    def yield_(self) -> Yield:
        return self.monte_carlo.yield_

    @property
    def errors(self) -> Floats:
        """For each trial, the error of its worst signal, as a fraction of that signal's swing."""
        return self.monte_carlo.population.errors

    def trial(self, index: int) -> Circuit:
        """The circuit of a trial. Its `parts` have the values that were drawn.

        Args:
            index: The trial's number.

        Raises:
            InputError: If that is negative.
        """
        return trial_circuit(self.monte_carlo.runner.circuit, index)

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
        return files

    def _write_errors(self, path: Path) -> None:
        limit = self.design.limits.circuit
        with path.open("w", encoding="utf-8") as file:
            file.write("trial,error,passed\n")
            for start in range(0, len(self.errors), _ROWS):
                rows = enumerate(self.errors[start : start + _ROWS].tolist(), start)
                file.write("".join(f"{n},{error:.9g},{error <= limit:d}\n" for n, error in rows))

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
) -> ToleranceResult:
    """Draw the circuit's parts for many trials, and compare each with the ideal memory.

    An adaptive design first learns its weights and μ, and the result's design has them frozen.

    Args:
        design: A design, its tables, or the path of its file.
        input: A path, `Signal` or array to use in place of the design's input.
        desired: The same for its desired signal.
        trials: How many circuits to draw, in place of `analog.tolerance.trials`.
        seed: The seed of the draws, in place of `analog.tolerance.seed`.
        export: Trials whose decks go into a saved report.
        input_column: The name or number of the input's column, in a file that has several.
        desired_column: The same for the desired signal.

    Raises:
        InputError: If the design, a signal or an option is wrong, or the design has no circuit
            that the built-in solver can run.
        ToolError: If a run of ngspice fails.
    """
    given, exported = load_design(design), tuple(export)
    options = {"analog.tolerance.trials": trials, "analog.tolerance.seed": seed}
    given = given.updated({key: value for key, value in options.items() if value is not None})
    require_model(given)
    _require_trials(given, exported)
    job = circuit_job(
        given, input, desired, input_column=input_column, desired_column=desired_column
    )
    outcome = run_monte_carlo(job.design, job.u)
    return ToleranceResult(
        design=outcome.design,
        checks=outcome.checks,
        inputs=given.input_files(),
        stimulus=job.stimulus,
        monte_carlo=outcome,
        exported=exported,
        verdict_notes=circuit_notes(job.design, outcome.runner.circuit, job.fit),
    )


def _require_trials(design: Design, exported: tuple[int, ...]) -> None:
    trials = (design.analog.tolerance or Tolerance()).trials
    for index in exported:
        if not 0 <= index < trials:
            raise InputError(f"there is no trial {index} to export: they run 0 to {trials - 1}")
