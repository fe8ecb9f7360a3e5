"""Deriving `analog.rate` and `analog.weights` from the circuit's job."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gammahw.analog.fitting.ladder import Ladder, Ladders
from gammahw.analog.fitting.objectives import BandObjective, Objective, SignalObjective
from gammahw.analog.fitting.rounding import rounded_weights
from gammahw.analog.topologies.registry import topology_of
from gammahw.analog.topologies.sizing import mu_error, size_circuit
from gammahw.design import Design
from gammahw.design.limits import FLOOR
from gammahw.memories import memory_of
from gammahw.signals.rate import sample_rate
from gammahw.signals.target import target_response
from gammahw.studies.records.record import Record

_ROUNDING_FRACTION = 0.3
"""The part of `limits.response` that rounding to a series may use before pairs are taken."""


@dataclass(frozen=True, eq=False)
class CircuitFit:
    """A circuit's job, and the circuit that suits it. Nothing is searched until it is needed.

    Attributes:
        given: A filter that does not adapt, with its parameters and weights.
        record: Its signals.
        ladders: Its memory at any rate, against the job.
    """

    given: Design
    record: Record
    ladders: Ladders

    @classmethod
    def of(cls, design: Design, record: Record) -> "CircuitFit | None":
        """None if the design has neither a desired signal nor a `[target]`.

        Raises:
            InputError: If the design has no circuit.
        """
        objective: Objective
        if design.target is not None:
            objective = BandObjective(target_response(design))
        elif record.d is not None:
            predicts = bool(design.signal.horizon)
            objective = SignalObjective(record, memory_of(design), sample_rate(design), predicts)
        else:
            return None
        return cls(design, record, Ladders(design, objective, clocked=topology_of(design).clocked))

    @cached_property
    def best(self) -> Ladder:
        """The ladder of ideal parts with the least expected error."""
        return self.ladders.best(len(self.record.u))

    @cached_property
    def design(self) -> Design:
        """The design with `analog.rate` and `analog.weights`, of which those given are kept.

        Raises:
            InputError: If the circuit cannot be built.
        """
        design, spec = self.given, self.given.analog
        if spec.weights is not None:
            return design
        fixed_by_parts = spec.capacitance is not None and topology_of(design).rate_key(spec)
        rate = spec.rate or (self.ladders.filter_rate if fixed_by_parts else self.best.rate)
        # The weights are fitted to the rate that the parts give, and so make up for its rounding.
        memory = size_circuit(design.updated({"analog.rate": rate}), summed=False)
        built = float(memory.topology.rates(memory)[0]) if mu_error(memory) else rate
        ladder = self.ladders.at(built)
        weights = ladder.weights
        if spec.series and spec.summing == "opamp":
            error = ladder.mse + FLOOR * self.ladders.objective.variance
            allowed = error * (10 ** (_ROUNDING_FRACTION * design.limits.response / 10) - 1)
            weights = rounded_weights(ladder, spec.series, allowed)
        return design.updated(
            {
                "analog.rate": spec.rate or built,
                "analog.weights": [float(f"{weight:.9g}") for weight in weights],
                "analog.capacitance": memory.capacitance,
            }
        )

    @cached_property
    def filter_db(self) -> float:
        """The error of the frozen discrete filter in floating point, on the scored samples."""
        memory, table = memory_of(self.given), self.given.require_filter("a circuit")
        mse = self.record.least_squares(memory).mse(memory.values(table), np.array(table.weights))
        return float(self.record.scoring.relative_db(mse))
