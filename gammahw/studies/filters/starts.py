"""Where a filter's parameters may start, and where learning can get to from there.

The Wiener filter may be out of reach: gamma taps are so alike that some mixtures of weights take
LMS longer than any record. The mean of LMS has a closed form, and that ranks the starts.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

import gammahw
from gammahw.arrays import Floats
from gammahw.datapaths.choices import Choice, Choices
from gammahw.datapaths.gamma_filter import learned_parameters
from gammahw.design import Design
from gammahw.design.analog import Analog
from gammahw.design.filter import FROZEN
from gammahw.errors import required
from gammahw.graph.nodes import Bounds
from gammahw.memories import Memory, Parameter, Values
from gammahw.memories.clamps import stable_limits
from gammahw.memories.least_squares import Fit
from gammahw.memories.minima import local_minima
from gammahw.reference.quantization import delay_factor
from gammahw.reference.wiener import mixture_mse
from gammahw.studies.records.record import Record

_BRISK = 0.25
"""The step, times the taps' total power, at which LMS costs about 0.6 dB of misadjustment."""
_STARTS = 4
_WORTH_A_RUN_DB = 6.0


def expected_weights(
    gram: Floats, cross: Floats, samples: float, delay: int, least_power: float
) -> Floats:
    """The mean weights of LMS, from zero and with a brisk step, when a record's scoring starts.

    Args:
        gram: The taps' mean products with each other.
        cross: Those with the desired signal; or a row of them for each of several signals.
        samples: The record's active samples.
        delay: The samples by which the updates lag.
        least_power: The step is sized for taps with at least this power in all.
    """
    step = _BRISK / (max(np.trace(gram), least_power) * delay_factor(delay))
    time = step * 0.75 * samples
    powers, modes = np.linalg.eigh(gram)
    powers = np.maximum(powers, 1e-9 / time)
    return np.asarray((-np.expm1(-time * powers) / powers * (cross @ modes)) @ modes.T)


@dataclass(frozen=True, eq=False)
class Starts:
    """The starts of a design that has its weights, on a record."""

    design: Design
    memory: Memory
    record: Record

    def reached(self, values: Values, *, whole: bool = False) -> Fit:
        """Where the weights are expected to be, with the parameters held, when scoring starts.

        They are fitted to the scored samples, or to the `whole` record.
        """
        record, adapt = self.record, self.design.adapt or FROZEN
        problem = record.least_squares(self.memory, whole=whole)
        gram, cross = problem.moments(values)
        weights = np.array(required(self.design.value("filter.weights"), "filter.weights"))
        if not np.isfinite(gram).all():
            return Fit(values, math.inf, weights)
        if adapt.weights != "off" and record.input_power:
            samples, left = record.duty * len(record.u), cross - gram @ weights
            weights = weights + expected_weights(
                gram, left, samples, adapt.delay, record.input_power
            )
        return Fit(values, mixture_mse(weights, gram, cross, problem.problem.power), weights)

    def allowed(self) -> dict[str, Bounds]:
        """The range in which each parameter's start is looked for."""
        design, bounds = self.design, self.memory.search_bounds(len(self.record.u))
        for name, (low, high) in bounds.items():
            high = min(high, self._circuit_limits(name)[0])
            for signal in (name, f"{name}_operand"):
                if held := design.formats[signal].format:
                    low, high = max(low, held.lsb), min(high, held.max)
            floor = design.value(f"adapt.{name}_min") or -math.inf
            ceiling = design.value(f"adapt.{name}_max") or math.inf
            bounds[name] = min(max(min(low, high), floor), ceiling), min(max(high, floor), ceiling)
        return bounds

    def promising(self, *, whole: bool = False) -> list[Fit]:
        """The best few local minima of the reachable error, best first. Given values stay."""
        memory, bounds = self.memory, self._searched()

        def cost(values: Values) -> float:
            error = self.record.scoring.relative_db(self.reached(values, whole=whole).mse)
            # Where the parameters make no difference, prefer moderate ones.
            odd = sum(abs(p.unbounded(values[p.name]) + 1) for p in memory.parameters)
            return float(error) + 0.01 * odd

        guesses = []
        if any(low < high for low, high in bounds.values()):
            guesses = [
                fit.values for fit in self.record.least_squares(memory).minima[: 2 * _STARTS]
            ]
        found = local_minima(cost, memory, bounds, guesses, count=_STARTS)
        tidy = [
            {
                name: float(np.clip(value, *bounds[name]))
                for name, value in memory.tidy(at, 4).items()
            }
            for at in found
        ]
        return [self.reached(values) for values in tidy]

    def candidates(self) -> list[Fit]:
        """Those worth a run; for a signal that changes, also the best for all of it."""
        starts, scale = self.promising(), self.record.scoring.relative_db
        best, whole = starts[0], self.record.least_squares(self.memory, whole=True)
        starts = [
            start for start in starts if scale(start.mse) <= scale(best.mse) + _WORTH_A_RUN_DB
        ]
        if scale(whole.mse(best.values, best.weights) / self.record.duty) > scale(best.mse) + 1:
            starts.append(self.promising(whole=True)[0])
        return list({tuple(start.values.values()): start for start in starts}.values())

    def limits(self, start: Values) -> Choices:
        """Limits around the start and the Wiener minimum, so that they hide nothing better."""
        adapt, memory = self.design.adapt or FROZEN, self.memory
        learning = learned_parameters(memory, adapt)
        if all(None not in adapt.limits(p.name) for p in learning):
            return {}
        best = self.record.least_squares(memory).best_within(self._searched(learning)).values
        alone = {name: (value, value) for name, value in start.items()}
        both, wide = dict(alone), dict(alone)
        for parameter in learning:
            name, (floor, ceiling) = parameter.name, adapt.limits(parameter.name)
            low, high = sorted((start[name], best[name]))
            least, most = memory.limits_around(parameter, low, high)
            most = max(min(most, self._circuit_limits(name)[1]), high)
            alone[name] = floor or start[name], ceiling or start[name]
            both[name] = floor or low, ceiling or high
            wide[name] = floor or least, ceiling or most
        limits, choices = stable_limits(memory, [alone, both, wide]), {}
        for p in learning:
            ends = zip(("min", "max"), ("below", "above"), limits[p.name], strict=True)
            for end, side, limit in ends:
                why = f"well {side} the start and the best {p.symbol}"
                if limit not in wide[p.name]:
                    why = f"as far {side} the start as the memory is stable within all its limits"
                if self.design.value(f"adapt.{p.name}_{end}") is None:
                    choices[f"adapt.{p.name}_{end}"] = Choice(limit, why)
        return choices

    def _searched(self, moving: Sequence[Parameter] = ()) -> dict[str, Bounds]:
        """`allowed`, with each parameter that is given held there, unless it is `moving`."""
        bounds = self.allowed()
        for p in self.memory.parameters:
            if p not in moving and (value := self.design.value(f"filter.{p.name}")) is not None:
                bounds[p.name] = value, value
        return bounds

    def _circuit_limits(self, name: str) -> tuple[float, float]:
        """The highest start and clamp at which the design's circuit can still be built."""
        if name != "mu" or self.design.analog == Analog():
            return math.inf, math.inf
        # Circuits lie above this package, so they are reached through the public names.
        return gammahw.mu_range(self.design)[:2]
