"""The `ngspice` and `circuit` checks, and a circuit's trace."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from gammahw.analog.analysis.advice import Margins, advice, margins
from gammahw.analog.analysis.compare import magnitudes, relative_errors
from gammahw.analog.analysis.response import Response, measure_response
from gammahw.analog.analysis.responses import Analyses, analyse
from gammahw.analog.analysis.scaling import fitted_circuit, scaled
from gammahw.analog.analysis.segments import (
    Segment,
    choose_segment,
    overdriven_segment,
    solver_segment,
    spice_segment,
)
from gammahw.analog.fitting.fit import CircuitFit
from gammahw.analog.solver.linear import respond
from gammahw.analog.solver.transient import Waveform, overdrive, solve
from gammahw.analog.spice.ngspice import missing_ngspice
from gammahw.analog.spice.runs import run_transient
from gammahw.analog.spice.stability import UNSTABLE, runaway
from gammahw.analog.topologies.assembly import (
    approximate_model,
    circuit_model,
    circuit_netlist,
    ideal_model,
    unmodelled_part,
)
from gammahw.analog.topologies.circuit import Circuit, signal_names
from gammahw.analog.topologies.parts_list import parts_list
from gammahw.analog.topologies.sizing import mu_error, size_circuit
from gammahw.arrays import Floats
from gammahw.design import Design
from gammahw.errors import InputError
from gammahw.results import Check
from gammahw.traces import Trace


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
    signal's swing, for x0 to xK and then y. `judged` is the segment of the `circuit` check.
    """

    design: Design
    circuit: Circuit
    checks: tuple[Check, ...]
    waveforms: Waveforms
    judged: Segment
    circuit_errors: Floats | None
    ngspice_errors: Floats | None
    margins: Margins
    analyses: Analyses | None
    response: Response | None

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
            "signals": signal_names(circuit.order),
            "stretch": {"start": segment.start, "stop": segment.stop, "text": str(segment)},
            "circuit_errors": self.circuit_errors,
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
    is compared in ngspice, and has only the `circuit` check.

    Args:
        design: A filter with a sample rate, and μ or a depth.
        u: The signal, less its offset.
        fit: The circuit's job, for the `response` check.

    Raises:
        InputError: If the design has no circuit, or one that cannot be built.
        ToolError: If a run of ngspice fails.
    """
    circuit, limits = fitted_circuit(design, u), design.limits
    shown = _waveforms(circuit, spice_segment(circuit, u), limits.ngspice)
    checks, judged, errors, disagreement = [], shown.segment, None, None
    unstable = False
    if shown.model is not None:
        if shown.ngspice is not None:
            disagreement = relative_errors(shown.ngspice, shown.model, circuit.weights)
        checks.append(_ngspice_check(disagreement, shown.segment, limits.ngspice))
        judged = solver_segment(circuit, u)
        errors, peaks = modelled_errors(circuit, u, judged)
    else:
        peaks = magnitudes(shown.ideal)
        if shown.ngspice is not None:
            errors = relative_errors(shown.ngspice, shown.ideal, circuit.weights)
            if judged.decimation > 1:
                errors = np.maximum(errors, _fast_errors(circuit, u))
            excursion = runaway(circuit_netlist(circuit), circuit.opamp.gbw)
            errors, unstable = np.maximum(errors, excursion), bool(excursion.any())
    room = margins(circuit, u, shown.segment, limits.circuit)
    if errors is None:
        reason = f"{unmodelled_part(circuit)} needs ngspice: {missing_ngspice()}"
        checks.append(Check("circuit", "not-run", None, limits.circuit, detail=reason))
    else:
        memory = "discrete" if circuit.clocked else circuit.topology.memory
        detail = f"against the ideal {memory} memory, {_worst(errors, judged)}"
        failed = not errors.max() <= limits.circuit
        wave = judged.waveform(circuit.sample_rate, circuit.scale)
        fix = advice(circuit, wave, limits.circuit, room) if failed else ""
        fix = _instability(circuit) if unstable else fix
        checks.append(
            Check.at_most("circuit", errors.max(), limits.circuit, detail=detail, advice=fix)
        )
    response, built = None, shown.model if shown.model is not None else shown.ngspice
    if fit and built is not None:
        response = measure_response(circuit, fit, shown.wave, built[-1])
        checks.append(response.check)
    elif fit:
        checks.append(Check("response", "not-run", None, limits.response, "dB", reason))
    # `.ac` and `.noise` do not see a clock, so a clocked circuit has analyses only from a model.
    measurable = (
        errors is not None and not unstable and (circuit.topology.has_model or not circuit.clocked)
    )
    filled = {"analog.capacitance": circuit.capacitance}
    if circuit.has_opamps or circuit.scale != 1 or not approximate_model(circuit).linear:
        filled["analog.scale"] = circuit.scale
    return CircuitOutcome(
        design=design.updated(filled),
        circuit=circuit,
        checks=tuple(checks),
        waveforms=shown,
        judged=judged,
        circuit_errors=errors,
        ngspice_errors=disagreement,
        margins=room,
        analyses=analyse(circuit, peaks) if measurable else None,
        response=response,
    )


def _instability(circuit: Circuit) -> str:
    if circuit.has_vendor_opamps:
        return UNSTABLE
    return f"The amplifiers of the {circuit.topology.description} latch or oscillate."


def _waveforms(circuit: Circuit, segment: Segment, limit: float) -> Waveforms:
    wave = segment.waveform(circuit.sample_rate, circuit.scale)
    modelled = simulated = None
    # Time steps cause an error of their own, which finer ones remove. A wrong model's remains.
    for finer in (1, 4, 16):
        if circuit.modelled:
            modelled = solve(circuit_model(circuit), wave, finer=finer)
        if not missing_ngspice():
            simulated = run_transient(circuit_netlist(circuit), wave, finer=finer)
        if modelled is None or simulated is None:
            break
        error = relative_errors(simulated, modelled, circuit.weights).max()
        if error <= limit or error > limit * (16 / finer) ** 2:
            break
    return Waveforms(segment, wave, solve(ideal_model(circuit), wave), modelled, simulated)


def modelled_errors(circuit: Circuit, u: Floats, segment: Segment) -> tuple[Floats, Floats]:
    """The built-in solver's errors against the ideal memory, and the ideal signals' peaks."""
    model, wave = circuit_model(circuit), segment.waveform(circuit.sample_rate, circuit.scale)
    ideal = solve(ideal_model(circuit), wave)
    errors = relative_errors(solve(model, wave), ideal, circuit.weights)
    if segment.decimation > 1 and not model.linear:
        # Averaging hides the fast peaks that drive parts to their limits.
        overdrives = overdrive(model, Waveform(u * circuit.scale, 1 / circuit.sample_rate))
        if not (peak := overdriven_segment(circuit, u, overdrives)).step:
            wave = peak.waveform(circuit.sample_rate, circuit.scale)
            driven, linear = solve(model, wave), respond(model, wave.samples, wave.period)
            errors = np.maximum(errors, relative_errors(driven, linear, circuit.weights))
    return errors, magnitudes(ideal)


def _fast_errors(circuit: Circuit, u: Floats) -> Floats:
    """ngspice's errors on the fast changes that averaging hides, which reach only x1 and y."""
    wave = choose_segment(u, 0.0, wanted=500).waveform(circuit.sample_rate, circuit.scale)
    built, ideal = run_transient(circuit_netlist(circuit), wave), solve(ideal_model(circuit), wave)
    # Offsets are judged on the longer segment, where the taps have had time to move.
    errors = relative_errors(built - built[:, :1] + ideal[:, :1], ideal, circuit.weights)
    errors[2:-1] = 0.0
    if not circuit.weights[:2].any():
        errors[-1] = 0.0
    return errors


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


def simulate_circuit(
    design: Design, u: Floats, *, engine: Literal["analog", "ngspice"] = "analog"
) -> Trace:
    """A circuit's x0 to xK and `output` in the signal's units, for `u` less its offset.

    Each run starts at its first sample's operating point.

    Args:
        design: A filter with a sample rate, and μ or a depth.
        u: Shaped (samples,) or (runs, samples).
        engine: The built-in solver, or ngspice.

    Raises:
        InputError: If the circuit cannot be built, is unstable, or has no model for that engine.
        ToolError: If ngspice is missing or fails.
    """
    runs = np.atleast_2d(u)
    sized = size_circuit(design)
    if engine == "analog" and not sized.modelled:
        raise InputError(
            f"the built-in solver cannot run {unmodelled_part(sized)}: use the ngspice engine"
        )
    # One circuit serves every run, at the scale of the most demanding.
    circuit = min(
        (scaled(sized, row, design.limits.circuit) for row in runs), key=lambda c: c.scale
    )
    waves = [Waveform(row * circuit.scale, 1 / circuit.sample_rate) for row in runs]
    if engine == "analog":
        model = circuit_model(circuit)
        results = [solve(model, wave) for wave in waves]
    else:
        memory = circuit_netlist(circuit)
        if not circuit.modelled and runaway(memory, circuit.opamp.gbw).any():
            raise InputError(_instability(circuit))
        results = [run_transient(memory, wave, finer=_finer(circuit, wave)) for wave in waves]
    signals = results[0] if u.ndim == 1 else np.stack(results, axis=1)
    if circuit.scale != 1:
        signals /= circuit.scale
    names = [*signal_names(circuit.order)[:-1], "output"]
    return Trace(
        columns=dict(zip(names, signals, strict=True)),
        arrays={"x": np.moveaxis(signals[:-1], 0, -1)},
        sample_rate=circuit.sample_rate,
    )


def _finer(circuit: Circuit, wave: Waveform) -> int:
    """Parts that are driven past their limits need shorter time steps."""
    model = approximate_model(circuit)
    return 1 if model.linear or overdrive(model, wave).max() <= 1 else 16
