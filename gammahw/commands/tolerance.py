"""Monte Carlo over a circuit's parts: how many built circuits meet the `circuit` limit."""

from collections.abc import Iterable

import numpy as np

from gammahw.analog.analysis.checks import modelled_errors
from gammahw.analog.analysis.scaling import fitted_circuit
from gammahw.analog.analysis.segments import solver_stretch
from gammahw.analog.montecarlo.confirmation import check_worst, worst_trials
from gammahw.analog.montecarlo.influence import Influence, influence
from gammahw.analog.montecarlo.population import Yield, run_population
from gammahw.analog.montecarlo.recovery import recovery
from gammahw.analog.montecarlo.result import ToleranceResult
from gammahw.analog.montecarlo.segments import benches
from gammahw.arguments import checked
from gammahw.design import Design, DesignLike, load_design
from gammahw.design.tolerance import Tolerance
from gammahw.errors import InputError
from gammahw.results import Check
from gammahw.signals.selection import SignalLike
from gammahw.signals.signal import Column
from gammahw.studies.circuit_design import circuit_job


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
    """Draw the circuit's parts for many trials, and hold each against the ideal memory.

    `trials` and `seed` replace those of `[analog.tolerance]`. `export` names trials whose decks a
    saved report is to hold. An adaptive design first learns its weights and μ, and the result's
    design has them frozen.
    """
    given, exported = load_design(design), tuple(export)
    options = {"analog.tolerance.trials": trials, "analog.tolerance.seed": seed}
    given = given.updated({key: value for key, value in options.items() if value is not None})
    _refuse_early(given, exported)
    job = circuit_job(
        given, input, desired, input_column=input_column, desired_column=desired_column
    )
    circuit, limits = fitted_circuit(job.design, job.u), given.limits
    bench, spice = benches(circuit, job.u, limits.circuit)
    population = run_population(bench, limits.circuit)
    passed = Yield.of(int(np.sum(population.errors <= limits.circuit)), bench.spec.trials)
    matters = influence(bench, population.errors, limits.circuit, limits.tolerance)
    worst = worst_trials(bench, spice, population.errors, limits.ngspice)
    agreement = check_worst(worst, spice, limits.ngspice)
    # The trials see one stretch, so the nominal circuit is also held to the rest of the record.
    whole = solver_stretch(circuit, job.u)
    nominal = Check.at_most(
        "circuit",
        modelled_errors(circuit, job.u, whole)[0].max(),
        limits.circuit,
        detail=f"with nominal parts, over {whole}",
        advice="The circuit misses its limit before any part strays: `gammahw verify` says why.",
    )
    filled = {
        "analog.capacitance": circuit.capacitance,
        "analog.scale": circuit.scale,
        "analog.tolerance": bench.spec.model_dump(exclude_none=True),
    }
    return ToleranceResult(
        design=job.design.updated(filled),
        checks=(agreement, nominal, _check_yield(passed, matters, given)),
        inputs=given.input_files(),
        stimulus=job.stimulus,
        bench=bench,
        spice=spice,
        yield_=passed,
        population=population,
        influence=matters,
        recovery=recovery(bench) if circuit.weights.any() else None,
        worst=worst,
        exported=exported,
    )


def _refuse_early(design: Design, exported: tuple[int, ...]) -> None:
    design.require_filter("tolerance")
    if design.analog.opamp is not None and design.analog.opamp.model is not None:
        raise InputError(
            "tolerance runs on the built-in solver, which has no model of a vendor's op-amp: in "
            "[analog.opamp], replace model by the data sheet's gain, gbw, offset, slew and rails"
        )
    trials = (design.analog.tolerance or Tolerance()).trials
    for index in exported:
        if not 0 <= index < trials:
            raise InputError(f"there is no trial {index} to export: they run 0 to {trials - 1}")


def _check_yield(passed: Yield, matters: Influence, design: Design) -> Check:
    target = design.limits.tolerance
    detail = (
        f"{passed.passed:,} of {passed.trials:,} trials meet the circuit limit; the yield is "
        f"{passed.low:.2%} to {passed.high:.2%} with {passed.confidence:.0%} confidence"
    )
    if passed.low < target < passed.high:
        detail += ", so more trials could turn this verdict"
    advice = "Tighter parts would not be enough: the nominal circuit uses up the limit."
    if matters.tightening is not None:
        advice = (
            f"The spread that matters most is analog.tolerance.{matters.groups[0].group}. A "
            f"yield of {100 * target:g}% takes about {matters.tightening:.2g} times every spread."
        )
    if matters.groups and matters.groups[0].group.startswith("offset"):
        room = "gm.slope" if design.analog.topology == "gm-c" else "scale, if there is room"
        advice += f" Offsets count for less in a larger signal: raise analog.{room}."
    return Check.at_least("tolerance", passed.share, target, detail=detail, advice=advice)
