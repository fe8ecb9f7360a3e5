"""The `ngspice` and `circuit` checks, and a circuit's trace."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from gammahw.analog.analysis.advice import Margins, advice, margins
from gammahw.analog.analysis.compare import magnitudes, relative_errors
from gammahw.analog.analysis.responses import Analyses, analyse
from gammahw.analog.analysis.scaling import fitted_circuit, scaled
from gammahw.analog.analysis.segments import (
    Stretch,
    choose_stretch,
    solver_stretch,
    spice_stretch,
    strained_stretch,
)
from gammahw.analog.solver.linear import respond
from gammahw.analog.solver.transient import Waveform, solve, strain
from gammahw.analog.spice.ngspice import missing_ngspice
from gammahw.analog.spice.runs import run_transient
from gammahw.analog.spice.stability import UNSTABLE, runaway
from gammahw.analog.topologies import circuit_model, circuit_netlist
from gammahw.analog.topologies.circuit import Circuit, signal_names
from gammahw.analog.topologies.parts import parts_list
from gammahw.analog.topologies.sizing import ideal_model, mu_error, size_circuit
from gammahw.analog.topologies.summing import built_weights
from gammahw.arrays import Floats
from gammahw.design import Design
from gammahw.errors import InputError
from gammahw.results import Check
from gammahw.traces import Trace


@dataclass(frozen=True, eq=False)
class Waveforms:
    """The signals in volts over the stretch that ngspice gets, each shaped (signals, samples)."""

    stretch: Stretch
    wave: Waveform
    ideal: Floats
    model: Floats | None
    ngspice: Floats | None


@dataclass(frozen=True, eq=False, kw_only=True)
class CircuitOutcome:
    """`design` has `[analog]` filled in, with any derived scale. Errors are shares of each signal's
    swing, for x0 to xK and then y. `judged` is the stretch of the `circuit` check.
    """

    design: Design
    circuit: Circuit
    checks: tuple[Check, ...]
    waveforms: Waveforms
    judged: Stretch
    circuit_errors: Floats | None
    ngspice_errors: Floats | None
    margins: Margins
    analyses: Analyses | None

    def data(self) -> dict[str, Any]:
        """What `report.json` holds of the circuit. Values are in SI units."""
        circuit, stretch = self.circuit, self.waveforms.stretch
        return {
            "topology": circuit.spec.topology,
            "rate": circuit.rate,
            "depth": circuit.depth,
            "mu_error": mu_error(circuit),
            "weights": built_weights(circuit),
            "scale": circuit.scale,
            "parts": parts_list(circuit),
            "signals": signal_names(circuit.order),
            "stretch": {"start": stretch.start, "stop": stretch.stop, "text": str(stretch)},
            "circuit_errors": self.circuit_errors,
            "ngspice_errors": self.ngspice_errors,
            "least_gbw": self.margins.least_gbw,
            "largest_swing": self.margins.largest_swing,
            "analyses": self.analyses.data() if self.analyses else None,
        }


def check_circuit(design: Design, u: Floats) -> CircuitOutcome:
    """Build the circuit of a design with μ and a sample rate, and test it on `u`, less its offset.

    ngspice gets an active stretch. The built-in solver, which that run vouches for, then holds
    the circuit against the ideal memory on far more of the record.
    """
    circuit, limits = fitted_circuit(design, u), design.limits
    shown = _waveforms(circuit, spice_stretch(circuit, u), limits.ngspice)
    checks, judged, errors, disagreement = [], shown.stretch, None, None
    unstable = False
    if shown.model is not None:
        if shown.ngspice is not None:
            disagreement = relative_errors(shown.ngspice, shown.model, circuit.weights)
        checks.append(_ngspice_check(disagreement, shown.stretch, limits.ngspice))
        judged = solver_stretch(circuit, u)
        errors, peaks = modelled_errors(circuit, u, judged)
    else:
        peaks = magnitudes(shown.ideal)
        if shown.ngspice is not None:
            errors = relative_errors(shown.ngspice, shown.ideal, circuit.weights)
            if judged.thinning > 1:
                errors = np.maximum(errors, _fast_errors(circuit, u))
            strayed = runaway(circuit_netlist(circuit), circuit.opamp.gbw)
            errors, unstable = np.maximum(errors, strayed), bool(strayed.any())
    room = margins(circuit, u, shown.stretch, limits.circuit)
    if errors is None:
        reason = f"a vendor's model needs ngspice: {missing_ngspice()}"
        checks.append(Check("circuit", "not-run", None, limits.circuit, detail=reason))
    else:
        memory = "discrete" if circuit.clocked else "gamma"
        detail = f"against the ideal {memory} memory, {_worst(errors, judged)}"
        failed = not errors.max() <= limits.circuit
        wave = judged.waveform(circuit.sample_rate, circuit.scale)
        fix = advice(circuit, wave, limits.circuit, room) if failed else ""
        fix = UNSTABLE if unstable else fix
        checks.append(
            Check.at_most("circuit", errors.max(), limits.circuit, detail=detail, advice=fix)
        )
    filled = {"analog.capacitance": circuit.capacitance}
    if circuit.spec.has_opamps or circuit.spec.topology == "gm-c":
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
        analyses=None if errors is None or unstable else analyse(circuit, peaks),
    )


def _waveforms(circuit: Circuit, stretch: Stretch, limit: float) -> Waveforms:
    wave = stretch.waveform(circuit.sample_rate, circuit.scale)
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
    return Waveforms(stretch, wave, solve(ideal_model(circuit), wave), modelled, simulated)


def modelled_errors(circuit: Circuit, u: Floats, stretch: Stretch) -> tuple[Floats, Floats]:
    """The built-in solver's errors against the ideal memory, and the ideal signals' peaks."""
    model, wave = circuit_model(circuit), stretch.waveform(circuit.sample_rate, circuit.scale)
    ideal = solve(ideal_model(circuit), wave)
    errors = relative_errors(solve(model, wave), ideal, circuit.weights)
    if stretch.thinning > 1 and not model.linear:
        # Averaging hides the fast peaks that drive parts to their limits.
        strains = strain(model, Waveform(u * circuit.scale, 1 / circuit.sample_rate))
        if not (peak := strained_stretch(circuit, u, strains)).step:
            wave = peak.waveform(circuit.sample_rate, circuit.scale)
            driven, linear = solve(model, wave), respond(model, wave.samples, wave.period)
            errors = np.maximum(errors, relative_errors(driven, linear, circuit.weights))
    return errors, magnitudes(ideal)


def _fast_errors(circuit: Circuit, u: Floats) -> Floats:
    """A vendor's errors on the fast changes that averaging hides, which reach only x1 and y."""
    wave = choose_stretch(u, 0.0, wanted=500).waveform(circuit.sample_rate, circuit.scale)
    built, ideal = run_transient(circuit_netlist(circuit), wave), solve(ideal_model(circuit), wave)
    # Offsets are judged on the longer stretch, where the taps have had time to move.
    errors = relative_errors(built - built[:, :1] + ideal[:, :1], ideal, circuit.weights)
    errors[2:-1] = 0.0
    if not circuit.weights[:2].any():
        errors[-1] = 0.0
    return errors


def _worst(errors: Floats, stretch: Stretch) -> str:
    return f"worst on {signal_names(len(errors) - 2)[int(np.argmax(errors))]}, over {stretch}"


def _ngspice_check(errors: Floats | None, stretch: Stretch, limit: float) -> Check:
    if errors is None:
        return Check("ngspice", "not-run", None, limit, detail=missing_ngspice() or "")
    return Check.at_most(
        "ngspice",
        errors.max(),
        limit,
        detail=f"against the built-in solver, {_worst(errors, stretch)}",
        advice="The two solvers disagree, so do not rely on either. If parts are driven hard "
        "against their limits, lower analog.scale; a limits.ngspice below 1e-6 is past what "
        "ngspice's time steps can give.",
    )


def simulate_circuit(
    design: Design, u: Floats, *, engine: Literal["analog", "ngspice"] = "analog"
) -> Trace:
    """x0 to xK and `output` in the signal's units, for `u` less its offset; a row of it is a run.

    Each run starts at its first sample's operating point.
    """
    runs = np.atleast_2d(u)
    sized = size_circuit(design)
    if engine == "analog" and not sized.modelled:
        raise InputError("the built-in solver cannot run a vendor's model: use the ngspice engine")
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
            raise InputError(UNSTABLE)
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
    model = circuit_model(circuit)
    return 1 if model.linear or strain(model, wave).max() <= 1 else 16
