"""A design's circuit with all of its checks."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gammahw.analog.analysis.advice import (
    Margins,
    advice,
    distortion_advice,
    instability_advice,
    margins,
    noise_advice,
    offset_advice,
)
from gammahw.analog.analysis.compare import magnitudes, relative_errors
from gammahw.analog.analysis.deviations import (
    Deviations,
    modelled_deviations,
    ngspice_deviations,
)
from gammahw.analog.analysis.headroom import check_headroom, clipping, opamp_uses
from gammahw.analog.analysis.noise import BandNoise, band_noise
from gammahw.analog.analysis.response import Response, measure_response
from gammahw.analog.analysis.responses import Analyses, analyse
from gammahw.analog.analysis.scaling import fitted_circuit
from gammahw.analog.analysis.segments import Segment, solver_segment, spice_segment
from gammahw.analog.fitting.circuit_design import circuit_notes
from gammahw.analog.fitting.fit import CircuitFit
from gammahw.analog.solver.transient import Waveform, solve
from gammahw.analog.spice.ngspice import missing_ngspice
from gammahw.analog.spice.runs import REFINEMENTS, run_transient, worth_refining
from gammahw.analog.spice.stability import RUNS_AWAY, runaway
from gammahw.analog.topologies.assembly import (
    approximate_model,
    circuit_model,
    circuit_netlist,
    has_ideal_parts,
    ideal_model,
)
from gammahw.analog.topologies.circuit import Circuit, signal_names
from gammahw.analog.topologies.parts_list import parts_list
from gammahw.analog.topologies.sizing import mu_error
from gammahw.arrays import Floats
from gammahw.design import Design
from gammahw.design.limits import Limits
from gammahw.memories import memory_type
from gammahw.results import Check


@dataclass(frozen=True, eq=False)
class Waveforms:
    """The signals in volts over the segment that ngspice gets, each shaped (signals, samples)."""

    segment: Segment
    wave: Waveform
    ideal: Floats
    model: Floats | None
    ngspice: Floats | None


@dataclass(frozen=True, eq=False, kw_only=True)
class CircuitOutcome:
    """A circuit with its checks and analyses.

    `design` has `[analog]` filled in, with any derived scale. Errors are fractions of each
    signal's swing, for x0 to xK and then y. `deviations` is None if the circuit could not be
    run, or is unstable. `notes` are sentences for the verdict's own line.
    """

    design: Design
    circuit: Circuit
    checks: tuple[Check, ...]
    waveforms: Waveforms
    deviations: Deviations | None
    ngspice_errors: Floats | None
    margins: Margins
    noise: BandNoise | None
    analyses: Analyses | None
    response: Response | None
    notes: tuple[str, ...]

    @property
    def judged(self) -> Segment:
        """The segment of the `circuit` check."""
        return self.deviations.segment if self.deviations else self.waveforms.segment

    @property
    def circuit_errors(self) -> Floats | None:
        """Those of gain and delay."""
        return self.deviations.errors if self.deviations else None

    def data(self) -> dict[str, Any]:
        """What `report.json` holds of the circuit. Values are in SI units."""
        circuit, segment = self.circuit, self.waveforms.segment
        return {
            "topology": circuit.topology.name,
            "rate": circuit.rate,
            "depth": circuit.depth,
            "mu_error": mu_error(circuit),
            "weights": circuit.summer.built_weights(circuit),
            "scale": circuit.scale,
            "parts": parts_list(circuit),
            **circuit.topology.figures(circuit),
            "signals": signal_names(circuit.order),
            "stretch": {"start": segment.start, "stop": segment.stop, "text": str(segment)},
            "circuit_errors": self.circuit_errors,
            **(self.deviations.data() if self.deviations else {}),
            "noise": self.noise,
            "ngspice_errors": self.ngspice_errors,
            "least_gbw": self.margins.least_gbw,
            "largest_swing": self.margins.largest_swing,
            "response": self.response.data() if self.response else None,
            "analyses": self.analyses.data() if self.analyses else None,
        }


def check_circuit(design: Design, u: Floats, fit: CircuitFit | None = None) -> CircuitOutcome:
    """Build the circuit of a design, check it and analyse it.

    ngspice gets an active segment. The built-in solver, which that run vouches for, then compares
    the circuit with the ideal memory on far more of the record. A circuit with no built-in model
    is compared in ngspice, on that segment and on the record's peaks, and has no `ngspice` check.

    Args:
        design: A filter with a sample rate, and μ or a depth.
        u: The signal, less its offset.
        fit: The circuit's job, for the `response` check.

    Raises:
        InputError: If the design has no circuit, or one that cannot be built.
        ToolError: If a run of ngspice fails.
    """
    circuit, limits = fitted_circuit(design, u), design.limits
    segment = spice_segment(circuit, u)
    room = margins(circuit, u, segment, limits)
    checks: list[Check] = []
    found = disagreement = noise = response = analyses = None
    if circuit.modelled:
        shown = _waveforms(circuit, segment, limits.ngspice)
        if shown.ngspice is not None and shown.model is not None:
            disagreement = relative_errors(shown.ngspice, shown.model, circuit.weights)
        checks.append(_ngspice_check(disagreement, segment, limits.ngspice))
        found = modelled_deviations(circuit, u, solver_segment(circuit, u))
    elif obstacle := obstacle_check(circuit, limits.circuit):
        wave = segment.waveform(circuit.sample_rate, circuit.scale)
        shown = Waveforms(segment, wave, solve(ideal_model(circuit), wave), None, None)
        checks.append(obstacle)
    else:
        found = ngspice_deviations(circuit, circuit_netlist(circuit), u, segment)
        wave = found.segment.waveform(circuit.sample_rate, circuit.scale)
        shown = Waveforms(found.segment, wave, found.ideal, None, found.actual)
    if found is not None:
        checks += accuracy_checks(circuit, u, found, limits, room)
        # `.ac` and `.noise` do not see a clock, so a clocked circuit has them only from a model.
        if circuit.topology.has_model or not circuit.clocked:
            memory = None if circuit.modelled or circuit.clocked else circuit_netlist(circuit)
            noise = band_noise(design, circuit, u, found, memory, fit)
            checks.append(noise.check(limits.noise, noise_advice(circuit)))
            analyses = analyse(circuit, magnitudes(found.ideal))
        if fit:
            y = found.actual[-1] if shown.model is None else shown.model[-1]
            response = measure_response(circuit, fit, shown.wave, y)
            checks.append(response.check)
    filled = {"analog.capacitance": circuit.capacitance}
    if circuit.has_opamps or circuit.scale != 1 or not approximate_model(circuit).linear:
        filled["analog.scale"] = circuit.scale
    return CircuitOutcome(
        design=design.updated(filled),
        circuit=circuit,
        checks=tuple(checks),
        waveforms=shown,
        deviations=found,
        ngspice_errors=disagreement,
        margins=room,
        noise=noise,
        analyses=analyses,
        response=response,
        notes=(
            *circuit_notes(design, circuit, fit),
            *(response.notes if response else ()),
            *circuit.topology.caveats(),
        ),
    )


def accuracy_checks(
    circuit: Circuit, u: Floats, found: Deviations, limits: Limits, room: Margins
) -> Iterator[Check]:
    """`circuit`; then `offset` and `distortion` unless the parts are ideal; then `headroom`."""
    memory = "discrete" if circuit.clocked else memory_type(circuit.topology.memory).title
    detail = f"gain and delay against the ideal {memory} memory, {found.worst(found.errors)}"
    check = Check.at_most("circuit", found.errors.max(), limits.circuit, detail=detail)
    if check.status == "fail":
        wave = found.segment.waveform(circuit.sample_rate, circuit.scale)
        check = replace(check, advice=advice(circuit, wave, room))
    yield check
    if not has_ideal_parts(circuit):
        yield found.check_offset(limits.offset, offset_advice(circuit))
        yield found.check_distortion(limits.distortion, distortion_advice(circuit, room))
    uses = [*opamp_uses(circuit, u, limits.headroom)] if circuit.has_opamps else []
    if uses or not circuit.modelled:
        seen = () if circuit.modelled else clipping(found, limits.distortion)
        yield check_headroom([*uses, *seen])


def obstacle_check(circuit: Circuit, limit: float) -> Check | None:
    """The `circuit` check of a circuit that needs ngspice, if that is missing or it is unstable."""
    if missing := missing_ngspice():
        reason = f"{circuit.unmodelled_part} needs ngspice: {missing}"
        return Check("circuit", "not-run", None, limit, detail=reason)
    excursion = float(runaway(circuit_netlist(circuit), circuit.opamp.gbw).excursions.max())
    if not excursion:
        return None
    return Check("circuit", "fail", excursion, limit, "", RUNS_AWAY, instability_advice(circuit))


def _waveforms(circuit: Circuit, segment: Segment, limit: float) -> Waveforms:
    wave, simulated = segment.waveform(circuit.sample_rate, circuit.scale), None
    for finer in REFINEMENTS:
        modelled = solve(circuit_model(circuit), wave, finer=finer)
        if missing_ngspice():
            break
        simulated = run_transient(circuit_netlist(circuit), wave, finer=finer)
        error = relative_errors(simulated, modelled, circuit.weights).max()
        if not worth_refining(error, limit, finer):
            break
    return Waveforms(segment, wave, solve(ideal_model(circuit), wave), modelled, simulated)


def _worst(errors: Floats, segment: Segment) -> str:
    return f"worst on {signal_names(len(errors) - 2)[int(np.argmax(errors))]}, over {segment}"


def _ngspice_check(errors: Floats | None, segment: Segment, limit: float) -> Check:
    if errors is None:
        return Check("ngspice", "not-run", None, limit, detail=missing_ngspice() or "")
    return Check.at_most(
        "ngspice",
        errors.max(),
        limit,
        detail=f"against the built-in solver, {_worst(errors, segment)}",
        advice="The two solvers disagree, so do not rely on either. If parts are driven hard "
        "against their limits, lower analog.scale; a limits.ngspice below 1e-6 is past what "
        "ngspice's time steps can give.",
    )
