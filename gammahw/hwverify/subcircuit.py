"""A user's SPICE subcircuit in ngspice, against the ideal gamma memory of a design."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from gammahw.analog.analysis.compare import swings
from gammahw.analog.analysis.scaling import fitted_circuit
from gammahw.analog.analysis.segments import Segment, spice_segment
from gammahw.analog.solver.transient import Waveform, solve
from gammahw.analog.spice.library import Library, read_library
from gammahw.analog.spice.runs import run_transient
from gammahw.analog.spice.stability import runaway
from gammahw.analog.spice.text import Magnitudes, Subcircuit, number
from gammahw.analog.topologies.assembly import ideal_model
from gammahw.analog.topologies.circuit import Circuit, signal_names
from gammahw.arrays import Bools, Floats
from gammahw.design import Design
from gammahw.errors import InputError, unknown
from gammahw.results import Check

_USUAL = {"in": "x0", "input": "x0", "vin": "x0", "out": "y", "output": "y", "vout": "y"}
_GROUNDS = ("0", "gnd", "agnd", "ground")


@dataclass(frozen=True, eq=False, kw_only=True)
class CircuitVerdict:
    """`ideal` and `actual` are volts about the bias, a row for each of `signals`."""

    under_test: str
    files: tuple[Path, ...]
    segment: Segment
    wave: Waveform
    signals: Sequence[str]
    ideal: Floats
    actual: Floats
    swings: Floats
    limit: float
    cause: str = ""
    excursion: float = 0.0
    """If it latches or oscillates, how many times a small step it moves."""

    @property
    def misses(self) -> Floats:
        """The error of each sample, as a fraction of its signal's swing."""
        return np.abs(self.actual - self.ideal) / self.swings[:, None]

    @property
    def check(self) -> Check:
        if self.excursion:
            return Check.at_most(
                "netlist",
                self.excursion,
                self.limit,
                detail="at short time steps it latches or oscillates after a small step",
                advice="Likely cause: an amplifier's inputs are swapped, or it lacks phase margin.",
            )
        misses = self.misses
        detail = f"worst on {self.signals[misses.max(axis=1).argmax()]}, over {self.segment}"
        if (past := misses > self.limit).any():
            sample = int(past.any(axis=0).argmax())
            row = int(past[:, sample].argmax())
            detail = (
                f"at {self.wave.times[sample]:.6g} s, {self.signals[row]} is "
                f"{self.actual[row, sample]:.5g} V, but should be {self.ideal[row, sample]:.5g} V; "
                + detail
            )
        advice = f"Likely cause: {self.cause}." if self.cause else ""
        return Check.at_most("netlist", misses.max(), self.limit, detail=detail, advice=advice)


def check_subcircuit(
    design: Design,
    u: Floats,
    path: Path,
    *,
    name: str | None,
    ports: Mapping[str, str],
    supplies: Mapping[str, float],
    bias: float,
) -> CircuitVerdict:
    """Compare the taps and y of a user's subcircuit with the ideal memory's, in ngspice.

    Args:
        design: A filter with a sample rate, and μ or a depth.
        u: The signal, less its offset. An active segment of it drives x0.
        path: The SPICE file.
        name: The subcircuit, if the file has several.
        ports: The user's pin for each of our signals, where their names differ.
        supplies: The volts on each supply pin.
        bias: The volts about which the signals move.

    Raises:
        InputError: If the file cannot be used, or its pins cannot be matched with the memory's.
        ToolError: If ngspice is missing or fails.
    """
    circuit = fitted_circuit(design, u)
    library = _without_test_circuit(read_library(path, skip_commands=True))
    name = library.find(name, "--top")
    nodes = _nodes(name, library.subcircuits[name], circuit.order, ports, supplies)
    sources = "".join(
        f"Vsupply{at} {node} 0 DC {number(supplies[pin])}\n"
        for at, (pin, node) in enumerate(nodes.items())
        if pin in supplies
    )
    memory = Subcircuit(
        name=name,
        text=library.include_line + sources,
        ports=tuple(nodes.values()),
        rate=circuit.rate,
        clock=circuit.clock,
        temperature=circuit.spec.temperature,
        magnitudes=Magnitudes(volts=max(1.0, float(np.abs(circuit.weights).sum()))),
        files={library.file_name: library.data},
        dialect=library.dialect,
    )
    segment = spice_segment(circuit, u)
    wave = segment.waveform(circuit.sample_rate, circuit.scale)
    ideal = solve(ideal_model(circuit), wave)
    rows = [signal_names(circuit.order).index(signal) for signal in memory.signals[1:]]
    verdict = CircuitVerdict(
        under_test=f"{name} in ngspice",
        files=library.files,
        segment=segment,
        wave=wave,
        signals=memory.signals[1:],
        ideal=ideal[rows],
        actual=run_transient(memory, Waveform(wave.samples + bias, wave.period))[1:] - bias,
        swings=swings(ideal, circuit.weights)[rows],
        limit=design.limits.circuit,
    )
    if verdict.check.status == "pass":
        return replace(
            verdict, excursion=float(runaway(memory, circuit.opamp.gbw, bias=bias).max())
        )
    return replace(verdict, cause=next(_causes(verdict, circuit, rows), ""))


def _without_test_circuit(library: Library) -> Library:
    """A whole deck keeps only its definitions, and the sources of its global supplies."""
    lines = re.findall(r".*\n(?:\+.*\n)*", library.data.decode("latin-1"))
    depth, outer = 0, []
    for line in lines:
        depth += line.lower().startswith(".subckt") - line.lower().startswith(".ends")
        outer.append(line.lower().split() if depth == 0 and line[0] not in ".*" else [])
    if not any(words[0][0] == "x" for words in outer if words):
        return library
    shared = set(" ".join(re.findall(r"(?im)^\.global\s(.*)", "".join(lines))).lower().split())
    kept = [
        line
        for line, words in zip(lines, outer, strict=True)
        if not words or (words[0][0] == "v" and (shared - {"0"}).intersection(words[1:3]))
    ]
    return replace(library, data="".join(kept).encode("latin-1"))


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
                f"the like, --tie {pin}=VOLTS for a supply, or --port open={pin}"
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


def _causes(verdict: CircuitVerdict, circuit: Circuit, rows: list[int]) -> Iterator[str]:
    """Simple faults that would bring the first failing signal within the limit."""
    row = int((verdict.misses.max(axis=1) > verdict.limit).argmax())
    signal, actual, ideal = verdict.signals[row], verdict.actual[row], verdict.ideal[row]
    allowed = verdict.limit * verdict.swings[row]
    if np.ptp(actual) < 1e-3 * np.ptp(ideal):
        yield f"{signal} does not move: look at its supplies and its bias"
    if np.ptp(actual - ideal) <= allowed:
        yield f"{signal} has an offset of {np.mean(actual - ideal):.3g} V"
    gain = float(actual @ ideal / max(ideal @ ideal, np.finfo(float).tiny))
    if np.abs(actual - gain * ideal).max() <= allowed / 2:
        yield f"{signal} has a gain of {gain:.3g} over the ideal"
    clipped = np.clip(ideal, actual.min(), actual.max())
    if np.abs(actual - clipped).max() <= allowed:
        yield f"{signal} clips outside {actual.min():.3g} V to {actual.max():.3g} V"
    if signal == "y" and len(rows) == circuit.order + 1:
        taps = np.vstack([verdict.wave.samples, verdict.actual[np.argsort(rows)[:-1]]])
        if np.abs(actual - np.asarray(circuit.weights) @ taps).max() > allowed:
            yield "the taps are right, but y is not their sum with the design's weights"
    if not circuit.clocked:
        yield from _rates(verdict, circuit, rows, rows[row])


def _rates(verdict: CircuitVerdict, circuit: Circuit, rows: list[int], last: int) -> Iterator[str]:
    """Another 1/RC in every stage, or in stage `last` alone, if the signals up to it then fit."""
    from scipy.optimize import minimize_scalar

    model, stages = ideal_model(circuit), np.arange(1, circuit.order + 1)

    def misses(octaves: float, changed: Bools) -> Floats:
        scale = 2.0 ** (octaves * changed)
        other = replace(model, a=model.a * scale[:, None], b=(model.b.T * scale).T)
        errors = np.abs(solve(other, verdict.wave)[rows] - verdict.actual).max(axis=1)
        return np.asarray(errors / verdict.swings)

    def miss(octaves: float, changed: Bools) -> float:
        return float(misses(octaves, changed)[np.array(rows) <= last].max())

    guesses = {f"up to {signal_names(circuit.order)[last]}": stages > 0}
    if last <= circuit.order and last - 1 in (0, *rows):
        guesses[f"of stage {last} alone"] = stages == last
    fits = []
    for where, changed in guesses.items():
        coarse = min(np.linspace(-4, 4, 17), key=partial(miss, changed=changed))
        bounds = coarse - 0.5, coarse + 0.5
        best = minimize_scalar(partial(miss, changed=changed), bounds=bounds, method="bounded")
        if best.fun <= verdict.limit:
            text = f"the rate 1/RC {where} is {2**best.x:.3g} times the design's"
            fits.append((float(misses(best.x, changed).max()), text))
    yield from (text for _, text in sorted(fits))
