"""Deriving `analog.rate` and `analog.weights` from the circuit's job."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gammahw.analog.fitting.ladder import Ladder, Ladders
from gammahw.analog.fitting.lag import compensated_weights, measured_figures
from gammahw.analog.fitting.objectives import BandObjective, Objective, SignalObjective
from gammahw.analog.fitting.rounding import rounded_weights
from gammahw.analog.topologies.assembly import approximate_model
from gammahw.analog.topologies.circuit import Circuit
from gammahw.analog.topologies.registry import topology_of
from gammahw.analog.topologies.sizing import mu_error, size_circuit
from gammahw.arrays import Floats
from gammahw.design import Design
from gammahw.design.limits import FLOOR
from gammahw.signals.target import target_response
from gammahw.studies.records.record import Record

_ALIKE_DB = 3.0
_HARMLESS = 0.01
_PART_OF_LIMIT = 0.3
"""The part of `limits.response` that rounding may use before pairs are taken, and that the op-amps'
lag may use before it is made up for.
"""


@dataclass(frozen=True, eq=False)
class CircuitFit:
    """A circuit's job, and the circuit that suits it. Nothing is searched until it is needed.

    Attributes:
        given: A filter that does not adapt, with its parameters and weights.
        record: Its signals.
        target: Its `[target]`; None if the job is the desired signal.
    """

    given: Design
    record: Record
    target: BandObjective | None

    @classmethod
    def of(cls, design: Design, record: Record) -> "CircuitFit | None":
        """None if the design has neither a desired signal nor a `[target]`."""
        if design.target is not None:
            return cls(design, record, BandObjective(target_response(design)))
        return None if record.d is None else cls(design, record, None)

    @property
    def label(self) -> str:
        """The job in a few words."""
        return (self.target or SignalObjective).label

    @property
    def band(self) -> tuple[float, float] | None:
        """The frequencies that matter, if they are stated and not those of the input."""
        return self.target.band if self.target else None

    @property
    def ladders(self) -> Ladders:
        """The memory at any rate, against the job."""
        return self._search[0]

    @property
    def best(self) -> Ladder:
        """The ladder of ideal parts with the least expected error."""
        return self._search[1]

    @cached_property
    def _search(self) -> tuple[Ladders, Ladder]:
        """On the scored samples; or on the whole record, if the rest shows that they mislead."""
        scored = self._best_against(self.target or SignalObjective(self.given, self.record))
        if self.target:
            return scored
        match, db = scored[0].match(scored[1]), scored[0].objective.db
        useless = match.worst.shortfall > 0
        holds = not useless and db(match.record_mse) <= db(match.mse) + _ALIKE_DB
        if holds or match.earlier_loss_db is None:
            return scored
        whole = self._best_against(SignalObjective(self.given, self.record, whole=True))
        # A plant that has changed is fitted as it last was: one circuit for both would be poor.
        as_good = whole[0].objective.db(whole[1].mse) <= db(scored[1].mse) + _ALIKE_DB
        return whole if useless or as_good else scored

    def _best_against(self, objective: Objective) -> tuple[Ladders, Ladder]:
        ladders = Ladders(self.given, objective, clocked=topology_of(self.given).clocked)
        return ladders, ladders.best(len(self.record.u))

    @cached_property
    def design(self) -> Design:
        """The design with `analog.rate` and `analog.weights`, of which those given are kept.

        Raises:
            InputError: If the design has no circuit, or it cannot be built.
            ToolError: If ngspice fails on a vendor's op-amp.
        """
        if self.given.analog.weights is not None:
            return self.given
        design, spec = self.given.updated({"analog.ideal_weights": None}), self.given.analog
        fixed_by_parts = spec.capacitance is not None and topology_of(design).rate_key(spec)
        rate = spec.rate or (self.ladders.filter_rate if fixed_by_parts else self.best.rate)
        # The weights are fitted to the rate that the parts give, and so make up for its rounding.
        memory = size_circuit(design.updated({"analog.rate": rate}), summed=False)
        built = float(memory.topology.rates(memory)[0]) if mu_error(memory) else rate
        design = design.updated({"analog.rate": built, "analog.capacitance": memory.capacitance})
        ladder, objective = self.ladders.at(built), self.ladders.objective
        error = ladder.mse + FLOOR * objective.variance
        allowed = error * (10 ** (_PART_OF_LIMIT * design.limits.response / 10) - 1)

        def choose(ladder: Ladder) -> Floats:
            if spec.series and spec.summing == "opamp":
                return rounded_weights(ladder, spec.series, allowed)
            return ladder.weights

        weights = None
        topology = memory.topology
        if memory.has_opamps and topology.has_model and topology.buffered and not memory.clocked:
            design = design.updated(measured_figures(memory))
            weights = compensated_weights(design, ladder, objective, choose, allowed)
        return design.updated(
            {
                "analog.rate": spec.rate or built,
                "analog.weights": _stored(choose(ladder) if weights is None else weights),
                "analog.ideal_weights": None if weights is None else _stored(ladder.weights),
            }
        )

    def level(self, circuit: Circuit) -> float:
        """What must be added to a circuit's y, beside `signal.desired_offset`, to do the job."""
        if self.target or not self.ladders.objective.whole:
            return 0.0
        match = self.ladders.objective.match(approximate_model(circuit), 0.0)
        error = match.mse + FLOOR * self.ladders.objective.variance
        return match.level if match.level**2 > _HARMLESS * error else 0.0

    @cached_property
    def filter_db(self) -> float:
        """The error of the frozen discrete filter in floating point, on the same job."""
        weights = np.array(self.given.require_filter("a circuit").weights)
        return self.ladders.objective.db(self.ladders.filter_mse(weights))


def _stored(weights: Floats) -> list[float]:
    return [float(f"{weight:.9g}") for weight in weights]
