"""The filter, on any memory, with its record."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from gammahw.arrays import Floats
from gammahw.codegen.ports import Hardware
from gammahw.datapaths.assessment import Assessment
from gammahw.datapaths.cases import TestCases
from gammahw.datapaths.choices import Choice, Choices, with_choices
from gammahw.datapaths.core import Core
from gammahw.datapaths.data import Completion
from gammahw.datapaths.gamma_filter import (
    gamma_filter,
    learned_parameters,
    require_filter_rule,
    require_stable_filter,
)
from gammahw.design import Design, adapts
from gammahw.design.filter import FROZEN, Adapt
from gammahw.design.formats import ERROR_OPERAND
from gammahw.errors import InputError
from gammahw.graph.graph import Graph
from gammahw.memories import Memory, Parameter, Values, memory_of
from gammahw.memories.least_squares import Fit, LeastSquares
from gammahw.memories.minima import local_minima
from gammahw.studies.adaptation.steps import Tuning
from gammahw.studies.filters import options
from gammahw.studies.filters.offsets import choose_offsets
from gammahw.studies.filters.precision import filter_demands
from gammahw.studies.filters.scales import least_level
from gammahw.studies.filters.tuning import choose_leakage, filter_tuning
from gammahw.studies.filters.values import (
    choose_constant_parameters,
    choose_normalization,
    choose_options,
    choose_plain_values,
    needed_keys,
    with_any_values,
)
from gammahw.studies.noise import NoiseTest, Probe
from gammahw.studies.ranges import reach
from gammahw.studies.records.datapath import RecordDatapath
from gammahw.studies.records.record import Record
from gammahw.studies.wordlength.sizing import Demands

_COLD = (0.3, -0.3, 0.2, -0.2, 0.15, -0.15, 0.1, -0.1, 0.05, -0.05)
"""Starts to try, farthest first, as fractions of the settled parameters."""
_FAR_ENOUGH = 0.15


@dataclass(frozen=True, eq=False, kw_only=True)
class FilterDatapath(RecordDatapath):
    """The datapath of every design with a `[filter]` table."""

    @staticmethod
    def build(design: Design) -> Graph:
        return gamma_filter(design)

    @classmethod
    def outline(cls, design: Design) -> Design:
        return with_any_values(design)

    @classmethod
    def settled(cls, design: Design, has_desired: bool) -> Completion | None:
        spec = design.signal
        offsets = {"input": spec.offset} | ({"desired": spec.desired_offset} if has_desired else {})
        if any(
            offset is None and not design.formats[name].format for name, offset in offsets.items()
        ):
            return None
        choices = choose_plain_values(design, memory_of(design))
        design = with_choices(design, choices)
        if any(design.value(key) is None for key in needed_keys(design)):
            return None
        return Completion(
            Core(cls.build), design, {key: c.why for key, c in choices.items() if c.why}
        )

    @classmethod
    def require_valid(cls, design: Design) -> None:
        """A format may wait for its part to be turned on, as those of a frozen design do."""
        memory = memory_of(design)
        require_filter_rule(memory, design.adapt or FROZEN)
        require_stable_filter(design, memory)
        if design.formats.signals:
            table = {"memory": memory.name, "order": min(memory.order, 2)}
            formats = {ERROR_OPERAND: "Q1.15"}
            fullest = Design.from_dict(
                {"filter": table, "adapt": {"normalize": True}, "formats": formats}
            )
            design.formats.require_only(Core(cls.build).graph(cls.outline(fullest)).signals)

    @property
    def memory(self) -> Memory:
        return memory_of(self.design)

    @property
    def adapt(self) -> Adapt:
        return self.design.adapt or FROZEN

    @property
    def values(self) -> Values:
        """The memory's parameters at the start."""
        return self.memory.values(self.design.require_filter("a filter"))

    @property
    def learned_parameters(self) -> list[Parameter]:
        return learned_parameters(self.memory, self.design.adapt)

    @property
    def least_squares(self) -> LeastSquares:
        """The fit to the scored samples."""
        return self.record.least_squares(self.memory)

    @cached_property
    def wiener(self) -> Fit:
        """The best filter that does not change, over all that the design lets learn.

        The limits on the parameters are no excuse: they are among the things that may be wrong.
        """
        memory, problem = self.memory, self.least_squares
        bounds = memory.search_bounds(len(self.record.u))
        learning = [parameter.name for parameter in self.learned_parameters]
        held = {
            name: self.design.value(f"filter.{name}") for name in bounds if name not in learning
        }
        bounds |= {name: (value, value) for name, value in held.items() if value is not None}
        if self.adapt.weights != "off":
            return problem.best_within(bounds) if any(held.values()) else problem.minima[0]
        weights = np.array(self.design.value("filter.weights"))
        scale = self.record.scoring.relative_db
        guesses = [fit.values for fit in problem.minima[:4]]
        (best,) = local_minima(
            lambda at: float(scale(problem.mse(at, weights))), memory, bounds, guesses, count=1
        )
        return Fit(best, problem.mse(best, weights), weights)

    @property
    def wiener_db(self) -> float:
        return float(self.record.scoring.relative_db(self.wiener.mse))

    @property
    def excess_db(self) -> float:
        """The error of the float run over the Wiener minimum."""
        return float(self.float_run.float_db[0, 0]) - self.wiener_db

    def fit_of(self, watched: Mapping[str, Floats]) -> Fit:
        """The filter with its `watched` outputs at these values, and its error."""
        values = {name: float(watched.get(name, value)) for name, value in self.values.items()}
        weights = np.asarray(watched.get("w", self.design.value("filter.weights")))
        return Fit(values, self.least_squares.mse(values, weights), weights)

    # Completing the design

    def with_values(self) -> Self:
        stimulus, memory = self.stimulus, self.memory
        if memory.bulk_delay >= len(stimulus.u) and adapts(self.design):
            raise InputError(
                f"filter.bulk_delay = {memory.bulk_delay:,} lets none of the {len(stimulus.u):,} "
                "samples reach the memory: lower it, or give a longer record"
            )
        path = self.choosing(choose_offsets(self.design, memory, stimulus.u, stimulus.d))
        path = path.choosing(choose_plain_values(path.design, memory))
        path = path.choosing(choose_options(path.design, memory, path.record))
        if not adapts(path.design):
            return path.choosing(choose_constant_parameters(path.design, path.memory, path.record))
        path = path.choosing(choose_normalization(path.design, list(path.steps), path.record))
        if path.adapt.normalize and path.adapt.level_min is None:
            level = Choice(least_level(path.record), "48 dB below the input's peak")
            path = path.choosing({"adapt.level_min": level})
        if any(path.design.value(key) is None for key in needed_keys(path.design)):
            path = path.tuned()
            require_stable_filter(path.design, memory)
        return path

    def tuning(self, record: Record) -> Tuning:
        return filter_tuning(self, record)

    def against_creep(self) -> Choices:
        return choose_leakage(self)

    def sizing_starts(self) -> list[Design]:
        """A start at the best parameters would hide a register too short to move them."""
        away = self.moved_start(self.values, -0.1 / math.sqrt(self.memory.order))
        return [self.design, self.design.updated(away)] if away else [self.design]

    def demands(self) -> Demands:
        memory = self.memory
        gram, _ = self.record.least_squares(memory, whole=True).moments(self.values)
        if not np.abs(gram).max() < 1e100:
            settings = ", ".join(f"{name} = {value:.4g}" for name, value in self.values.items())
            raise InputError(
                f"at {settings} the last of {memory.order} taps has too much gain for any format: "
                "lower mu or the order"
            )
        return filter_demands(self, super().demands())

    # The hardware

    @property
    def title(self) -> str:
        name = f"{self.memory.title} filter of order {self.memory.order}"
        if self.memory.bulk_delay:
            name += f" after a delay of {self.memory.bulk_delay:,}"
        return f"Adaptive {name}" if adapts(self.design) else name[0].upper() + name[1:]

    @property
    def steps(self) -> Mapping[str, str]:
        weights = {} if self.adapt.weights == "off" else {"adapt.weight_step": "weight"}
        return weights | {f"adapt.{p.name}_step": p.name for p in self.learned_parameters}

    @property
    def ranges(self) -> Mapping[str, float]:
        found: dict[str, float] = {}
        for p in self.memory.parameters:
            if p in self.learned_parameters or self.design.rtl.load:
                top = max(self.design.value(f"adapt.{p.name}_max") or 1.0, self.values[p.name])
                found |= dict.fromkeys((p.name, f"{p.name}_operand"), top)
        if "level" in self.graph.signals:  # Clipped, it would stop normalising a loud signal.
            found["level"] = reach(self.graph, "level", float(np.abs(self.record.input).max()) ** 2)
        return found

    def option(self, name: str) -> dict[str, Any]:
        return options.changes(name, self.memory, self.adapt, list(self.steps.values()))

    def hardware(self, design: Design) -> Hardware:
        hardware, order = super().hardware(design), self.memory.order
        formats = [hardware.graph.quantizers[name].format for name in ("input", *["tap"] * order)]
        about = (
            "Widths follow from the order and the formats: change the design, not the localparams."
        )
        return replace(
            hardware,
            about=(*hardware.about, about),
            hidden=("x",),
            sizes={"ORDER": order},
            parts={"x": formats},
        )

    # Its runs

    @property
    def input_delay(self) -> int:
        return self.memory.bulk_delay

    def filling_samples(self) -> int:
        return self.memory.filling_samples(self.values)

    def frozen_keys(self, values: Mapping[str, Floats]) -> dict[str, Any]:
        return {
            "filter.weights" if name == "w" else f"filter.{name}": v.tolist()
            for name, v in values.items()
        }

    @property
    def learns_poles(self) -> bool:
        return bool(self.learned_parameters)

    def moved(self, fraction: float) -> Design:
        moved = self.memory.moved(self.values, fraction)
        return self.design.updated({f"filter.{name}": value for name, value in moved.items()})

    def moved_start(self, values: Values, fraction: float) -> dict[str, float]:
        """The keys that start what learns a fraction away from `values`, within its limits."""
        moved, keys = self.memory.moved(values, fraction), {}
        for name in (parameter.name for parameter in self.learned_parameters):
            low, high = self.adapt.required_limits(name)
            keys[f"filter.{name}"] = min(max(moved[name], low), high)
        return keys

    def cold_starts(self) -> tuple[dict[str, Any], Iterator[dict[str, Any]] | None]:
        warm = self.adapt.weights != "off" and any(self.design.value("filter.weights"))
        zeros = {"filter.weights": (0.0,) * (self.memory.order + 1)} if warm else {}
        settled = self.fit_of(self.settled_values).values
        gaps = [
            abs(self.values[p.name] - settled[p.name]) / p.room(settled[p.name])
            for p in self.learned_parameters
        ]
        if not gaps or max(gaps) >= _FAR_ENOUGH:
            return zeros, None
        return zeros, (self.moved_start(settled, far) for far in _COLD if abs(far) > max(gaps))

    def noise_test(self, values: Mapping[str, Floats]) -> NoiseTest:
        """A learned parameter is put on its operand's grid: that rounding is `adaptation`'s."""
        if self.input_delay:  # It adds no noise, and a short excerpt would never get through it.
            undelayed = self.with_design(self.design.updated({"filter.bulk_delay": 0}))
            return undelayed.noise_test(values)
        values, held = dict(values), list[str]()
        for p in self.learned_parameters:
            form = self.design.formats.quantizers()[f"{p.name}_operand"].format
            value = values[p.name]
            rounded = form.nearest(value)
            if p.low < rounded < p.high and abs(rounded - value) <= form.lsb:
                values[p.name], held = rounded, [*held, p.name, f"{p.name}_operand"]
        return replace(super().noise_test(values), probes=[Probe("x", apart=True)], held=held)

    def assess(self) -> Assessment:
        from gammahw.studies.filters.comparison import FilterComparison

        return FilterComparison(self)

    # Theory

    def misfit_db(self, fixed: Mapping[str, Floats], ideal: Mapping[str, Floats]) -> float:
        # The case's plant was moved, so its values are carried over to the record's own.
        settled = self.settled_values
        off = {
            n: v + fixed[n] - ideal[n] if n == "w" else v * fixed[n] / ideal[n]
            for n, v in settled.items()
        }
        for p in self.learned_parameters:
            off[p.name] = np.minimum(off[p.name], p.bounded(5.0))
        errors = [self.fit_of(off).mse, self.fit_of(settled).mse]
        return float(np.subtract(*self.record.scoring.relative_db(errors)))

    def same_valley(self, fixed: Mapping[str, Floats], ideal: Mapping[str, Floats]) -> bool:
        if not self.memory.parameters or (name := self.memory.parameters[0].name) not in fixed:
            return True
        low, high = self.least_squares.basin(float(ideal[name]))
        return bool(low <= fixed[name] <= high)

    def insights(
        self, test_cases: TestCases, wide: Design, curves: Sequence[Any], limit_db: float
    ) -> Any:
        from gammahw.studies.filters.insights import insights

        return insights(self, test_cases, wide, curves, limit_db)

    def caveats(self) -> list[str]:
        if not adapts(self.design) or (excess := self.excess_db) <= self.design.limits.convergence:
            return []
        return [
            f"Float itself is {excess:.2f} dB from the Wiener minimum after one pass, which no "
            "format changes. Run gammahw verify for its convergence check."
        ]
