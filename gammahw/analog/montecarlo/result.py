"""What `tolerance` returns."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gammahw.analog.montecarlo.confirmation import WorstTrial
from gammahw.analog.montecarlo.draws import trial_circuit
from gammahw.analog.montecarlo.influence import Influence
from gammahw.analog.montecarlo.population import Population, Yield
from gammahw.analog.montecarlo.recovery import STAGES, Recovery
from gammahw.analog.montecarlo.runner import Bench
from gammahw.analog.spice import decks, measures
from gammahw.analog.spice.ngspice import Deck
from gammahw.analog.spice.runs import applied, time_step
from gammahw.analog.topologies import circuit_netlist
from gammahw.analog.topologies.circuit import Circuit, signal_names
from gammahw.arrays import Floats
from gammahw.files import Content
from gammahw.results import Result
from gammahw.signals.stimulus import Stimulus

TRIALS_FILE = "trials.csv"
_ROWS = 1 << 16


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ToleranceResult(Result):
    """A Monte Carlo run. Trials are counted from 0, and errors are shares of a signal's swing."""

    kind = "tolerance"

    stimulus: Stimulus
    bench: Bench
    spice: Bench
    """The bench of the decks, whose stretch may be shorter."""
    yield_: Yield
    population: Population
    influence: Influence
    recovery: Recovery | None
    """None if all weights are 0, so that there is no y to win back."""
    worst: tuple[WorstTrial, ...]
    exported: tuple[int, ...] = ()
    """Trials whose decks the report holds, beside those of the worst."""

    @property
    def errors(self) -> Floats:
        """For each trial, the error of its worst signal against the ideal memory."""
        return self.population.errors

    def trial(self, index: int) -> Circuit:
        """The circuit of a trial. Its `parts` have the values that were drawn."""
        return trial_circuit(self.bench.circuit, index)

    def deck(self, index: int) -> Deck:
        """A trial as a transient deck, driven by the stretch that ngspice gets."""
        memory, wave = circuit_netlist(self.trial(index)), self.spice.wave
        notes = [
            f"Monte Carlo trial {index} of seed {self.bench.spec.seed}.",
            f"Input: {self.stimulus.label}, {self.spice.stretch}.",
        ]
        return decks.transient_deck(
            memory,
            applied(memory, wave)[0],
            step=time_step(memory, wave.period),
            notes=notes,
            measures=measures.signal_measures(memory),
        )

    def attachments(self, folder: Path) -> dict[str, Content]:
        files = self.stimulus.attachments() | {TRIALS_FILE: self._write_errors}
        for index in {*self.exported, *(trial.trial for trial in self.worst)}:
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
        population, won = self.population, self.recovery
        names = signal_names(self.bench.circuit.order)
        signals = zip(names, population.signal_yields, population.signal_worst, strict=True)
        return {
            "yield": self.yield_,
            "stretch": str(self.bench.stretch),
            "signals": {name: {"yield": share, "worst": worst} for name, share, worst in signals},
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
