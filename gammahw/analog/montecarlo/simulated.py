"""Corners and Monte Carlo in ngspice, for a circuit that the built-in solver cannot run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gammahw.analog.analysis.advice import instability_advice, margins, offset_advice
from gammahw.analog.analysis.checks import accuracy_checks, obstacle_check
from gammahw.analog.analysis.deviations import Deviations, ngspice_deviations
from gammahw.analog.analysis.export import sampled_deck
from gammahw.analog.analysis.scaling import fitted_circuit
from gammahw.analog.analysis.segments import spice_segment
from gammahw.analog.montecarlo.confirmation import WorstTrial, worst_numbers
from gammahw.analog.montecarlo.corners import (
    Corner,
    check_corners,
    conditions_of,
    run_corners,
    worst_corner,
)
from gammahw.analog.montecarlo.doubt import without_doubt
from gammahw.analog.montecarlo.figures import figure_limits, passes
from gammahw.analog.montecarlo.meter import Measurement, Meter
from gammahw.analog.montecarlo.population import BAND_TRIALS, Population, Yield
from gammahw.analog.montecarlo.variants import Condition, OwnVariants, Variants
from gammahw.analog.spice.ngspice import Deck
from gammahw.analog.topologies.assembly import circuit_netlist
from gammahw.analog.topologies.circuit import Circuit
from gammahw.arrays import Floats
from gammahw.design import Design
from gammahw.design.tolerance import MAX_NGSPICE_TRIALS, NGSPICE_TRIALS, Tolerance
from gammahw.engines.parallel import in_parallel
from gammahw.errors import InputError, ToolError
from gammahw.results import Check

_MOST_UNSOLVED = 20
"""The run is given up past this many trials that ngspice cannot solve."""


@dataclass(frozen=True, kw_only=True, eq=False)
class SimulatedOutcome:
    """A circuit's corners and trials in ngspice. Trials are counted from 0.

    Attributes:
        design: The design, with its trials and temperatures filled in.
        offsets: In volts, shaped (trials, signals). This and `depths` are NaN where there is none.
        depths: The last tap's mean delay in each trial, over the ideal one.
        tunings: Each trial's factor on the circuit's control.
    """

    design: Design
    checks: tuple[Check, ...]
    meter: Meter
    corners: Sequence[Corner]
    yield_: Yield
    population: Population
    offsets: Floats
    depths: Floats
    tunings: Floats
    worst: tuple[WorstTrial, ...]

    @property
    def variants(self) -> Variants:
        return self.meter.variants

    @property
    def circuit(self) -> Circuit:
        return self.variants.circuit

    @property
    def notes(self) -> Iterator[str]:
        """For the verdict's line: what it assumes, and what it does not cover."""
        variants = self.variants
        if variants.spec.retune:
            yield f"It assumes that each circuit's {variants.control} is tuned to the depth."
        if not self.corners:
            yield f"Only {variants.nominal} is run: analog.tolerance.temperatures can list others."
        figures = self.population.figures
        if len(figures) > 1 and (figures == figures[0]).all():
            yield "Nothing varies from trial to trial."
        yield from variants.caveats()

    def deck(self, index: int, signal_label: str) -> Deck:
        """Trial `index` as a transient deck, whose comments call its input `signal_label`."""
        condition = self.variants.trial(index)
        if index < len(self.tunings):
            condition = replace(condition, tuning=float(self.tunings[index]))
        title = f"Monte Carlo trial {index} of seed {self.variants.spec.seed}."
        return self._deck(condition, title, signal_label)

    def corner_deck(self, signal_label: str) -> Deck:
        """The same for the worst of its `corners`."""
        condition = worst_corner(
            [*self.corners], figure_limits(self.design.limits)
        ).judged.condition
        title = f"The worst corner: {condition}.".replace("°", "")
        return self._deck(condition, title, signal_label)

    def _deck(self, condition: Condition, title: str, signal_label: str) -> Deck:
        memory = self.variants.memory(condition)
        notes = [title, f"Input: {signal_label}, {self.meter.nominal.segment}."]
        return sampled_deck(memory, self.meter.wave, notes)

    def data(self) -> dict[str, Any]:
        """What `report.json` has of the run."""
        population, limits = self.population, figure_limits(self.design.limits)
        offsets = zip(population.names, self.offsets.T, strict=True)
        return {
            "yield": self.yield_,
            "stretch": str(self.meter.nominal.segment),
            "signals": population.signals_data(),
            "worst": self.worst,
            "corners": [corner.data(limits) for corner in self.corners],
            "offsets": {name: moments(volts) for name, volts in offsets},
            "depth_error": moments(self.depths - 1),
            "envelopes": {"signal": population.shown, **population.envelopes},
        }


def moments(values: Floats) -> dict[str, float] | None:
    """The mean and standard deviation of those that are known, if two or more are."""
    known = values[np.isfinite(values)]
    if len(known) < 2:
        return None
    return {"mean": float(known.mean()), "sigma": float(known.std(ddof=1))}


def simulate_tolerance(design: Design, u: Floats) -> SimulatedOutcome:
    """The corners and trials of a design's own circuit.

    Args:
        design: A filter with a sample rate, and μ or a depth.
        u: The signal, less its offset.

    Raises:
        InputError: If the circuit cannot be built or is unstable, and as `run_variants` does.
        ToolError: If ngspice is missing, or fails on the nominal circuit.
    """
    circuit, limits = fitted_circuit(design, u), design.limits
    variants, segment = OwnVariants(circuit), spice_segment(circuit, u)
    _plan(variants)  # refuses a wrong table before the work
    if obstacle := obstacle_check(circuit, limits.circuit):
        if obstacle.status == "not-run":
            raise ToolError(obstacle.detail)
        raise InputError(instability_advice(circuit))
    found = ngspice_deviations(circuit, circuit_netlist(circuit), u, segment)
    nominal = accuracy_checks(circuit, u, found, limits, margins(circuit, u, segment, limits))
    filled = {
        "analog.capacitance": circuit.capacitance,
        "analog.scale": circuit.scale,
        "analog.tolerance": variants.spec.model_dump(exclude_none=True),
    }
    return run_variants(design.updated(filled), variants, found, u, [*nominal])


def _plan(variants: Variants) -> tuple[list[Condition], int]:
    """The corners, and the number of trials."""
    trials = variants.spec.trials or NGSPICE_TRIALS
    if trials > MAX_NGSPICE_TRIALS:
        raise InputError(f"ngspice runs at most {MAX_NGSPICE_TRIALS:,} trials, not {trials:,}")
    require_control(variants.spec, variants.control)
    return conditions_of(variants), trials


def require_control(spec: Tolerance, control: str | None) -> None:
    """Refuse to retune a circuit that has no control."""
    if spec.retune and control is None:
        raise InputError(
            "analog.tolerance.retune: gammahw cannot tune this circuit: remove the key"
        )


def run_variants(
    design: Design, variants: Variants, nominal: Deviations, u: Floats, checks: Sequence[Check]
) -> SimulatedOutcome:
    """Run any circuit's corners and trials, on every processor.

    Args:
        design: Its design.
        variants: The circuit.
        nominal: How it ran with nominal parts.
        u: The signal, less its offset.
        checks: Those of that run.

    Raises:
        InputError: If `[analog.tolerance]` asks for a corner or a control that it lacks, or for
            too many trials.
        ToolError: If ngspice fails on the nominal circuit, or on many trials.
    """
    (conditions, trials), limits = _plan(variants), figure_limits(design.limits)
    meter = Meter(variants, nominal, u)
    corners, target = run_corners(meter, conditions, limits), design.limits.tolerance
    may_fail = sum(count / trials >= target for count in range(trials))
    measured = without_doubt(meter, _run_trials(meter, trials), limits, may_fail)
    population = _population(meter, measured, limits)
    passed = Yield.of(int(passes(population.figures, limits).sum()), trials)
    worst = worst_numbers(population.figures, limits)
    filled: dict[str, Any] = {"analog.tolerance.trials": trials}
    if corners:
        temperatures = dict.fromkeys(each.temperature for each in conditions)
        filled["analog.tolerance.temperatures"] = [*temperatures]
        checks = [*checks, check_corners(corners, meter, limits)]
    return SimulatedOutcome(
        design=design.updated(filled),
        checks=(*checks, _check_yield(variants, passed, measured, limits, target)),
        meter=meter,
        corners=corners,
        yield_=passed,
        population=population,
        offsets=np.array([each.offsets for each in measured]),
        depths=np.array([each.depth for each in measured]),
        tunings=np.array([each.condition.tuning for each in measured]),
        worst=tuple(WorstTrial.of(n, measured[n].figures, nominal.names, limits) for n in worst),
    )


def _run_trials(meter: Meter, trials: int) -> list[Measurement]:
    variants = meter.variants
    variants.memory(variants.trial(0))  # reads the models once, and not in every thread
    measure = meter.retuned if variants.spec.retune else meter.measure
    measured, unsolved = [], 0
    for each in in_parallel("Running trials", trials, lambda n, _: measure(variants.trial(n))):
        measured.append(each)
        unsolved += each.unsolved
        if unsolved > _MOST_UNSOLVED or unsolved == trials:
            raise ToolError(
                f"{unsolved} of {len(measured)} trials could not be run: {each.problem}"
            )
    return measured


def _population(meter: Meter, measured: list[Measurement], limits: Floats) -> Population:
    figures, envelopes = np.array([each.figures for each in measured]), {}
    if meter.probe:
        curves = np.array([each.curves for each in measured if each.curves is not None])
        first = curves[:BAND_TRIALS]
        envelopes = meter.probe.envelopes(curves.min(axis=0), first, curves.max(axis=0))
    yields = passes(figures.swapaxes(1, 2), limits).mean(axis=0)
    names, worst = meter.nominal.names, figures.max(axis=0)
    return Population(figures.max(axis=2), names, yields, worst, meter.shown, envelopes)


def _check_yield(
    variants: Variants, passed: Yield, measured: list[Measurement], limits: Floats, target: float
) -> Check:
    """A trial that ngspice could not solve counts as failed, unless the verdict rests on it."""
    unsolved = [each for each in measured if each.unsolved]
    if passed.share < target <= (passed.passed + len(unsolved)) / passed.trials:
        detail = f"{len(unsolved)} trials could not be run: {unsolved[0].problem}"
        return Check("tolerance", "not-run", None, target, detail=detail)
    misses = np.sum([each.worst > limits for each in measured if not each.unsolved], axis=0)
    check = passed.check(target, " ".join(_advice(variants, misses)), misses)
    if unsolved:
        return replace(check, detail=f"{check.detail}; {len(unsolved)} could not be run")
    return check


def _advice(variants: Variants, misses: Floats) -> Iterator[str]:
    errors, offsets, distortion = misses
    circuit, own = variants.circuit, isinstance(variants, OwnVariants)
    if errors:
        remedies = []
        if variants.control and not variants.spec.retune:
            remedies.append(f"tune each circuit's {variants.control} (analog.tolerance.retune)")
        if variants.is_random:
            remedies.append("enlarge the devices that must match")
        if any(not key.startswith("offset") for key in variants.spreads):
            remedies.append("tighten the spreads of [analog.tolerance]")
        yield f"For gain and delay, {', or '.join(remedies) or 'fix the nominal circuit'}."
    if offsets:
        yield offset_advice(circuit) if own else "Offsets count for less in a larger signal."
    if distortion:
        yield "For distortion, lower analog.scale."
