"""A whole Monte Carlo run of a design's circuit in the built-in solver, and its checks."""

from dataclasses import dataclass
from typing import Any

from gammahw.analog.analysis.advice import margins
from gammahw.analog.analysis.checks import accuracy_checks
from gammahw.analog.analysis.deviations import modelled_deviations
from gammahw.analog.analysis.export import sampled_deck
from gammahw.analog.analysis.scaling import fitted_circuit
from gammahw.analog.analysis.segments import solver_segment
from gammahw.analog.montecarlo.confirmation import WorstTrial, check_worst, worst_trials
from gammahw.analog.montecarlo.figures import figure_limits, passes
from gammahw.analog.montecarlo.influence import Influence, influence
from gammahw.analog.montecarlo.population import Population, Yield, run_population
from gammahw.analog.montecarlo.recovery import STAGES, Recovery, recovery
from gammahw.analog.montecarlo.runner import TrialRunner
from gammahw.analog.montecarlo.segments import trial_runners
from gammahw.analog.spice.ngspice import Deck
from gammahw.analog.topologies.assembly import circuit_netlist
from gammahw.analog.topologies.circuit import Circuit
from gammahw.analog.topologies.draws import trial_circuit
from gammahw.arrays import Floats
from gammahw.design import Design
from gammahw.results import Check


@dataclass(frozen=True, kw_only=True, eq=False)
class MonteCarloOutcome:
    """A Monte Carlo run. Trials are counted from 0, and errors are fractions of a signal's swing.

    Attributes:
        design: The design, with its capacitance, scale and spreads filled in.
        runner: The circuit on the segment of the trials.
        spice: The same on the segment of the decks, which may be shorter.
        recovery: None if all weights are 0, so that there is no y to win back.
    """

    design: Design
    checks: tuple[Check, ...]
    runner: TrialRunner
    spice: TrialRunner
    yield_: Yield
    population: Population
    influence: Influence
    recovery: Recovery | None
    worst: tuple[WorstTrial, ...]

    @property
    def circuit(self) -> Circuit:
        return self.runner.circuit

    def deck(self, index: int, signal_label: str) -> Deck:
        """Trial `index` as a transient deck, whose comments call its input `signal_label`."""
        memory = circuit_netlist(trial_circuit(self.runner.circuit, index))
        notes = [
            f"Monte Carlo trial {index} of seed {self.runner.spec.seed}.",
            f"Input: {signal_label}, {self.spice.segment}.",
        ]
        return sampled_deck(memory, self.spice.wave, notes)

    def data(self) -> dict[str, Any]:
        """What `report.json` has of the run."""
        population, won = self.population, self.recovery
        return {
            "yield": self.yield_,
            "stretch": str(self.runner.segment),
            "signals": population.signals_data(),
            "worst": self.worst,
            "influence": self.influence,
            "recovery": won
            and {
                "trials": len(won.tuning),
                "rms_error": dict(zip(STAGES, won.typical, strict=True)),
                "won_back": dict(zip(STAGES[1:], won.won_back[1:], strict=True)),
            },
            "envelopes": {"signal": population.shown, **population.envelopes},
        }


def run_monte_carlo(design: Design, u: Floats) -> MonteCarloOutcome:
    """Draw the circuit's parts for many trials, and compare each with the ideal memory.

    Args:
        design: A filter with a sample rate, and μ or a depth.
        u: The signal, less its offset.

    Raises:
        InputError: If the circuit cannot be built or has no model, or a spread varies no part.
        ToolError: If a run of ngspice fails.
    """
    circuit, limits = fitted_circuit(design, u), design.limits
    most = figure_limits(limits)
    runner, spice = trial_runners(circuit, u, most)
    population = run_population(runner, most)
    passed = Yield.of(int(passes(population.figures, most).sum()), runner.trials)
    matters = influence(runner, population.figures, most, limits.tolerance)
    advice, misses = _advice(circuit, matters, limits.tolerance), population.figures > most
    worst = worst_trials(runner, spice, population.figures, limits)
    agreement = check_worst(worst, spice, limits.ngspice)
    # The trials see one segment, so the nominal circuit is also checked on the rest of the record.
    whole = modelled_deviations(circuit, u, solver_segment(circuit, u))
    room = margins(circuit, u, spice.segment, limits)
    nominal = accuracy_checks(circuit, u, whole, limits, room)
    filled = {
        "analog.capacitance": circuit.capacitance,
        "analog.scale": circuit.scale,
        "analog.tolerance": runner.spec.model_dump(exclude_none=True) | {"trials": runner.trials},
    }
    return MonteCarloOutcome(
        design=design.updated(filled),
        checks=(agreement, *nominal, passed.check(limits.tolerance, advice, misses.sum(axis=0))),
        runner=runner,
        spice=spice,
        yield_=passed,
        population=population,
        influence=matters,
        recovery=recovery(runner) if circuit.weights.any() else None,
        worst=worst,
    )


def _advice(circuit: Circuit, matters: Influence, target: float) -> str:
    advice = "Tighter parts would not be enough: the nominal circuit uses up a limit."
    if matters.tightening is not None:
        advice = (
            f"The spread that matters most is analog.tolerance.{matters.groups[0].group}. A "
            f"yield of {100 * target:g}% takes about {matters.tightening:.2g} times every spread."
        )
    if matters.groups and matters.groups[0].figure == "offset":
        remedy = circuit.topology.larger_signal_advice()
        advice += f" Offsets count for less in a larger signal: {remedy}."
    return advice
