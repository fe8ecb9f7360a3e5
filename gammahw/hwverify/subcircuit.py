"""A user's SPICE subcircuit in ngspice, against the ideal gamma memory of a design."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from gammahw.analog.analysis.deviations import Deviations, ngspice_deviations
from gammahw.analog.analysis.headroom import check_headroom, clipping, supply_use
from gammahw.analog.analysis.noise import BandNoise, band_noise
from gammahw.analog.analysis.peaks import extremes, whole_record
from gammahw.analog.analysis.response import Response, measure_response
from gammahw.analog.analysis.scaling import fitted_circuit
from gammahw.analog.analysis.segments import spice_segment
from gammahw.analog.fitting.circuit_design import CircuitJob, circuit_notes
from gammahw.analog.solver.linear import respond
from gammahw.analog.solver.transient import Waveform
from gammahw.analog.spice.library import Library
from gammahw.analog.spice.stability import RUNS_AWAY, runaway
from gammahw.analog.spice.text import MOST_SEED, SEED, Subcircuit, number
from gammahw.analog.spice.user_file import UserFile, read_user_file
from gammahw.analog.topologies.assembly import has_ideal_parts, ideal_model, in_place_of
from gammahw.analog.topologies.circuit import Circuit, signal_names, signal_rows
from gammahw.arrays import Bools, Floats
from gammahw.design.analog import Dialect
from gammahw.errors import InputError, unknown
from gammahw.results import Check

T = TypeVar("T")

_USUAL = {"in": "x0", "input": "x0", "vin": "x0", "out": "y", "output": "y", "vout": "y"}
_GROUNDS = ("0", "gnd", "agnd", "ground")
_SUPPLY = re.compile(r"a?v(dd|cc|ss|ee|pos|neg|p|n|s?[+-])a?")
"""The names of pins whose voltage no signal can pass. Any other tie may be a mere bias."""


@dataclass(frozen=True, eq=False, kw_only=True)
class CircuitVerdict:
    """A subcircuit's checks, of which `netlist` is the first.

    Attributes:
        circuit: What it is meant to be.
        source: Its file, at the corner that was run.
        memory: The subcircuit with its ties.
        deviations: Its signals in volts about the bias; None if it oscillates.
        period: The seconds between their samples.
        cause: The likely cause of an error of gain or delay.
        notes: What the verdict does not cover, and what it assumes.
    """

    circuit: Circuit
    source: UserFile
    memory: Subcircuit
    files: tuple[Path, ...]
    checks: tuple[Check, ...]
    notes: tuple[str, ...]
    deviations: Deviations | None = None
    period: float = 0.0
    cause: str = ""
    noise: BandNoise | None = None
    response: Response | None = None

    @property
    def under_test(self) -> str:
        return f"{self.memory.name} in ngspice"

    def data(self) -> dict[str, Any]:
        found = self.deviations
        return {
            "errors": dict(zip(found.names[1:], found.errors[1:], strict=True)) if found else {},
            "corner": self.source.section,
            "seed": self.memory.seed,
            "causes": [self.cause] if self.cause else [],
            **(found.data() if found else {}),
            "noise": self.noise,
            "response": self.response.data() if self.response else None,
        }


def check_subcircuit(
    job: CircuitJob,
    path: Path,
    *,
    name: str | None,
    ports: Mapping[str, str],
    supplies: Mapping[str, float],
    currents: Mapping[str, float],
    bias: float,
    dialect: Dialect | None,
    corner: str | None = None,
    seed: int | None = None,
) -> CircuitVerdict:
    """Compare the taps and y of a user's subcircuit with the ideal memory's, in ngspice.

    Args:
        job: The design and its signal. An active segment and the record's peaks drive x0.
        path: The SPICE file.
        name: The subcircuit, if the file has several.
        ports: The user's pin for each of our signals, where their names differ.
        supplies: The volts on each supply pin.
        currents: The amperes into each pin that takes a bias current.
        bias: The volts about which the signals move; if 0, the levels of the design's circuit.
        dialect: That of the file; by default it is told from what the file uses.
        corner: The section of its process's library, in place of the one that it names.
        seed: That of its random parameters.

    Raises:
        InputError: If the file cannot be used, or its pins cannot be matched with the memory's.
        ToolError: If ngspice is missing or fails.
    """
    circuit, limits = _intended(job), job.design.limits
    ports, supplies, currents = _lower_case(ports), _lower_case(supplies), _lower_case(currents)
    if seed is not None and not 1 <= seed <= MOST_SEED:
        raise InputError(f"--seed must be from 1 to {MOST_SEED:,}, not {seed}")
    source = read_user_file(path, circuit.spec.pdk, name).at(corner, "--corner")
    source = source.without_test_circuit()
    library = source.library()
    memory = _subcircuit(circuit, library, library.find(name, "--top"), ports, supplies, currents)
    memory = replace(memory, dialect=dialect or library.dialect, seed=seed or SEED)
    if bias:
        memory = replace(memory, input_level=bias, output_level=bias)
        circuit = replace(circuit, spec=circuit.spec.model_copy(update={"supply": None}))
    notes = [*circuit_notes(job.design, circuit, job.fit)]
    if source.section:
        notes.append(
            f"The models are at the corner {source.section} and {memory.temperature:g} °C: "
            "gammahw tolerance --netlist runs the other corners, and mismatch."
        )
    if library.is_random:
        notes.append(f"Any random parameters have one draw, from seed {memory.seed}.")
    if circuit.clocked:
        notes.append("Noise is not judged: ngspice's noise analysis does not see a clock.")
    verdict = partial(
        CircuitVerdict,
        circuit=circuit,
        source=source,
        memory=memory,
        files=library.files,
    )
    unsettled = runaway(memory, circuit.opamp.gbw)
    advice = "Likely cause: an amplifier's inputs are swapped, or it lacks phase margin."
    excursion = float(unsettled.excursions.max())
    unstable = Check("netlist", "fail", excursion, limits.circuit, "", RUNS_AWAY, advice)
    if unsettled.oscillates:
        return verdict(checks=(unstable,), notes=tuple(notes))

    found = ngspice_deviations(circuit, memory, job.u, spice_segment(circuit, job.u))
    wave = found.segment.waveform(circuit.sample_rate, circuit.scale)
    wrong = not found.errors.max() <= limits.circuit
    cause = next(_causes(found, circuit, wave, limits.circuit), "") if wrong else ""
    checks = [
        unstable if excursion and not wrong else _netlist_check(found, wave, limits.circuit, cause),
        found.check_offset(limits.offset, "Look at the bias and the amplifiers' input offsets."),
        found.check_distortion(limits.distortion, "It clips, slews or compresses this signal."),
        _headroom(
            circuit, job.u, found, _rails(supplies, circuit, memory.output_level), limits.distortion
        ),
    ]
    noise = response = None
    if not circuit.clocked:
        noise = band_noise(job.design, circuit, job.u, found, memory, job.fit)
        checks.append(noise.check(limits.noise, "Lower its impedances, or raise analog.scale."))
    if job.fit and "y" in found.names:
        response = measure_response(circuit, job.fit, wave, found.actual[-1], own=False)
        checks.append(response.check)
        notes += response.notes
    return verdict(
        checks=tuple(checks),
        notes=tuple(notes),
        deviations=found,
        period=wave.period,
        cause=cause,
        noise=noise,
        response=response,
    )


def _lower_case(by_name: Mapping[str, T]) -> dict[str, T]:
    return {name.lower(): value for name, value in by_name.items()}


def _intended(job: CircuitJob) -> Circuit:
    """The design's circuit. Unless its parts set a scale, the user's gets the signal as it is."""
    circuit = fitted_circuit(job.design, job.u)
    return replace(circuit, spec=job.design.analog) if has_ideal_parts(circuit) else circuit


def _subcircuit(
    circuit: Circuit,
    library: Library,
    name: str,
    ports: Mapping[str, str],
    supplies: Mapping[str, float],
    currents: Mapping[str, float],
) -> Subcircuit:
    nodes = _nodes(name, library.subcircuits[name], circuit.order, ports, {**supplies, **currents})
    sources = ""
    for at, (pin, node) in enumerate(nodes.items()):
        if pin in supplies:
            sources += f"Vsupply{at} {node} 0 DC {number(supplies[pin])}\n"
        elif pin in currents:
            sources += f"Ibias{at} 0 {node} DC {number(currents[pin])}\n"
    return in_place_of(circuit, name, library.include_line + sources, nodes.values(), [library])


def _netlist_check(found: Deviations, wave: Waveform, limit: float, cause: str) -> Check:
    detail = f"gain and delay, {found.worst(found.errors)}"
    if (past := found.misses > limit).any():
        sample = int(past.any(axis=0).argmax())
        row = int(past[:, sample].argmax())
        moved = found.without_offsets[row, sample]
        detail = (
            f"at {wave.times[sample]:.6g} s, {found.names[row]} is {moved:.5g} V, but should be "
            f"{found.ideal[row, sample]:.5g} V; {detail}"
        )
    advice = f"Likely cause: {cause}." if cause else ""
    return Check.at_most("netlist", found.errors.max(), limit, detail=detail, advice=advice)


def _rails(supplies: Mapping[str, float], circuit: Circuit, bias: float) -> tuple[float, float]:
    """The supplies below and above the signals, about the bias; infinite where none is known."""
    volts = [level - bias for pin, level in supplies.items() if _SUPPLY.fullmatch(pin)]
    if circuit.spec.supply:
        volts = [-bias, *(volts or [circuit.spec.supply - bias])]
    return (
        min((level for level in volts if level < 0), default=-math.inf),
        max((level for level in volts if level > 0), default=math.inf),
    )


def _headroom(
    circuit: Circuit, u: Floats, found: Deviations, rails: tuple[float, float], distortion: float
) -> Check:
    uses = [*clipping(found, distortion)]
    if np.isfinite(rails).any():
        peaks = extremes(ideal_model(circuit), whole_record(circuit, u)).values
        uses.append(
            supply_use(found.names, peaks[:, signal_rows(circuit.order, found.names)], rails)
        )
    return check_headroom(uses)


def _nodes(
    name: str,
    pins: Sequence[str],
    order: int,
    ports: Mapping[str, str],
    supplies: Mapping[str, float],
) -> dict[str, str]:
    """The deck's node for each pin. A pin is a signal by its name, a supply, or left open."""
    ours = signal_names(order)
    for signal in ports.keys() - {*ours, "open"}:
        raise InputError(f"--port OURS=YOURS: {unknown('signal', signal, ours)}")
    given = {pin: key for key, listed in ports.items() for pin in listed.lower().split(",") if pin}
    for pin in {*given, *supplies} - set(pins):
        raise InputError(f"{name}: {unknown('pin', pin, pins)}")
    nodes = {}
    for at, pin in enumerate(pins):
        signal = given.get(pin) or _USUAL.get(pin, pin)
        if pin in supplies or signal == "open":
            nodes[pin] = f"pin{at}"
        elif signal in ours and (pin in given or signal not in ports):
            nodes[pin] = signal
        elif pin in _GROUNDS:
            nodes[pin] = "0"
        else:
            raise InputError(
                f"the pin {pin} of {name} is none of x0 to x{order} or y: give --port x0={pin} or "
                f"the like, --tie {pin}=VOLTS for a supply, --tie {pin}=3nA for a bias "
                f"current, or --port open={pin}"
            )
    found = [node for node in nodes.values() if node in ours]
    if "x0" not in found or len(found) < 2 or len(set(found)) < len(found):
        raise InputError(
            f"{name} needs one pin for x0, and one each for some taps or y: name them with --port"
        )
    if not {f"x{order}", "y"} & {*found, *ports}:
        raise InputError(
            f"{name} has neither x{order} nor y, so its order is not the design's: name one of "
            "them with --port, or give --port y= to check the first stages alone"
        )
    return nodes


def _causes(found: Deviations, circuit: Circuit, wave: Waveform, limit: float) -> Iterator[str]:
    """Simple faults that would bring the first failing signal within the limit."""
    failing = (found.misses > limit).any(axis=1)
    if not failing.any():
        yield "it does not follow the fast changes that those samples average away"
        return
    row, moves = int(failing.argmax()), found.without_offsets
    signal, allowed = found.names[row], limit * found.swings[row]
    actual, ideal = (each[row] - each[row, 0] for each in (moves, found.ideal))
    if np.ptp(actual) < 1e-3 * np.ptp(ideal):
        yield f"{signal} does not move: look at its supplies and its bias"
    gain = float(actual @ ideal / max(ideal @ ideal, np.finfo(float).tiny))
    if np.abs(actual - gain * ideal).max() <= allowed / 2:
        yield f"{signal} has a gain of {gain:.3g} over the ideal"
    whole = len(found.names) == circuit.order + 2
    if (
        signal == "y"
        and whole
        and np.abs(moves[-1] - circuit.ideal_weights @ moves[:-1]).max() > allowed
    ):
        yield "the taps are right, but y is not their sum with the design's weights"
    if not circuit.clocked:
        yield from _rates(found, circuit, wave, limit, signal_names(circuit.order).index(signal))


def _rates(
    found: Deviations, circuit: Circuit, wave: Waveform, limit: float, last: int
) -> Iterator[str]:
    """Another 1/RC in every stage, or in stage `last` alone, if the signals up to it then fit."""
    from scipy.optimize import minimize_scalar

    model, stages = ideal_model(circuit), np.arange(1, circuit.order + 1)
    rows, moves = signal_rows(circuit.order, found.names), found.without_offsets

    def misses(octaves: float, changed: Bools) -> Floats:
        scale = 2.0 ** (octaves * changed)
        other = replace(model, a=model.a * scale[:, None], b=(model.b.T * scale).T)
        errors = np.abs(respond(other, wave.samples, wave.period)[rows] - moves).max(axis=1)
        return np.asarray(errors / found.swings)

    def miss(octaves: float, changed: Bools) -> float:
        return float(misses(octaves, changed)[np.array(rows) <= last].max())

    guesses = {f"up to {signal_names(circuit.order)[last]}": stages > 0}
    if last <= circuit.order and last - 1 in rows:
        guesses[f"of stage {last} alone"] = stages == last
    fits = []
    for where, changed in guesses.items():
        coarse = min(np.linspace(-4, 4, 17), key=partial(miss, changed=changed))
        bounds = coarse - 0.5, coarse + 0.5
        best = minimize_scalar(partial(miss, changed=changed), bounds=bounds, method="bounded")
        if best.fun <= limit:
            text = f"the rate 1/RC {where} is {2**best.x:.3g} times the design's"
            fits.append((float(misses(best.x, changed).max()), text))
    yield from (text for _, text in sorted(fits))
