"""Which parts of a circuit stray, and their values in each trial."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gammahw.analog.topologies.circuit import Circuit
from gammahw.analog.topologies.summing import summed_taps
from gammahw.arrays import Floats
from gammahw.design.tolerance import KINDS, Spread, Tolerance
from gammahw.errors import InputError

BLOCK = 1024
"""Trials that share a random stream. Changing it changes every seeded trial."""

_ENTRIES = {
    "resistance": ("resistance", "summing", "feedback"),
    "capacitance": ("capacitance", "sampling"),
    "offset": ("offset", "sum_offset", "follower_offset"),
    "gain": ("gain", "bias", "loop_gain"),
    "gbw": ("gbw",),
    "weight": ("weight",),
}
_PREFIXES = {"resistance": "R", "capacitance": "C", "sampling": "Cs", "follower_offset": "Xf"}


@dataclass(frozen=True)
class Source:
    """One random number of a trial. It moves each of `parts`, an entry of the circuit's parts
    with an index, by up to ±`limit`: in volts for an offset, else as a share.
    """

    name: str
    kind: str
    common: bool
    limit: float
    parts: tuple[tuple[str, int], ...]

    @property
    def group(self) -> str:
        """The design's key for its limit."""
        return f"{self.kind}.{'common' if self.common else 'mismatch'}"


def complete_tolerance(circuit: Circuit) -> Tolerance:
    """The circuit's `[analog.tolerance]`, with the usual spread for each kind that it lacks."""
    spec, topology = circuit.spec.tolerance or Tolerance(), circuit.spec.topology
    usual: dict[str, object] = {
        "resistance": 0.01,
        "capacitance": {"common": 0.1, "mismatch": 0.005} if circuit.clocked else 0.05,
        "offset": max(
            abs(circuit.opamp.offset), abs(circuit.spec.gm.offset if circuit.spec.gm else 0)
        ),
        "gain": {"opamp": 0.5, "gm-c": 0.02}.get(topology, 0.001),
        "gbw": 0.2,
        "weight": 0.0,
    }
    table = spec.model_dump(exclude_none=True)
    for kind in KINDS:
        given: Spread | None = getattr(spec, kind)
        if any(_parts(circuit, kind)):
            table.setdefault(kind, usual[kind])
        elif given is not None and (given.common or given.mismatch):
            raise InputError(
                f'analog.tolerance.{kind}: no part of a "{topology}" circuit with summing = '
                f'"{circuit.spec.summing}" has that figure: remove the key'
            )
    return Tolerance.model_validate(table)


def sources(circuit: Circuit, spec: Tolerance) -> list[Source]:
    """Every random number that a trial draws."""
    found = []
    for kind in KINDS:
        spread: Spread = getattr(spec, kind) or Spread()
        parts = dict(_parts(circuit, kind))
        if spread.common and parts:
            found.append(Source(f"common {kind}", kind, True, spread.common, (*parts.values(),)))
        if spread.mismatch:
            found += [Source(n, kind, False, spread.mismatch, (p,)) for n, p in parts.items()]
    return found


def _parts(circuit: Circuit, kind: str) -> Iterator[tuple[str, tuple[str, int]]]:
    """The parts that are fitted, by their names in the netlist."""
    positive, negative = summed_taps(circuit) if "summing" in circuit.parts else ([], [])
    summed, taps = sorted(positive + negative), range(1, circuit.order + 1)
    active = {"opamp": "X", "gm-c": "B"}.get(circuit.spec.topology, "E")
    for entry in (entry for entry in _ENTRIES[kind] if entry in circuit.parts):
        if entry == "weight":
            names = {k: f"Gw{k}" for k in np.flatnonzero(circuit.weights).tolist()}
        elif entry == "summing":
            names = {k: f"Rw{k}" for k in summed}
        elif entry == "feedback":
            names = ({0: "Rfp", 1: "Rlink"} if positive else {}) | {2: "Rfy"}
        elif entry == "sum_offset":
            names = ({0: "Xp"} if positive else {}) | {1: "Xy"}
        else:
            fitted = [k for k in taps if entry != "follower_offset" or k in summed]
            names = {k - 1: f"{_PREFIXES.get(entry, active)}{k}" for k in fitted}
        figure = f" {'bias' if entry == 'bias' else kind}" * (kind in ("offset", "gain", "gbw"))
        yield from ((name + figure, (entry, index)) for index, name in names.items())


def draw(spec: Tolerance, drawn: Sequence[Source], start: int, stop: int) -> Floats:
    """Trials `start` to `stop`, shaped (trials, sources), each as a share of its limit.

    A trial depends on the seed and its number alone. Each group has a stream of its own, so a
    change to one spread leaves the other parts as they were.
    """
    blocks = range(start // BLOCK, -(-stop // BLOCK))
    shares = np.empty((len(blocks), len(drawn), BLOCK))
    for group in {source.group for source in drawn}:
        rows = [row for row, source in enumerate(drawn) if source.group == group]
        for place, block in enumerate(blocks):
            key = (zlib.crc32(group.encode()), block)
            stream = np.random.default_rng(np.random.SeedSequence(spec.seed, spawn_key=key))
            shares[place, rows] = _shares(stream, spec.distribution, (len(rows), BLOCK))
    trials = shares.swapaxes(1, 2).reshape(len(blocks) * BLOCK, len(drawn))
    return trials[start % BLOCK :][: stop - start]


def _shares(stream: np.random.Generator, distribution: str, shape: tuple[int, int]) -> Floats:
    if distribution == "uniform":
        return stream.uniform(-1, 1, shape)
    shares = stream.normal(0, 1 / 3, shape)
    while (outside := np.abs(shares) > 1).any():
        shares[outside] = stream.normal(0, 1 / 3, int(outside.sum()))
    return shares


def strayed(circuit: Circuit, drawn: Sequence[Source], shares: Floats) -> Circuit:
    """The batch of circuits in which each source has its column of `shares` of its limit.

    A nominal offset is a data sheet's worst case, so its spread lies within it and not on top.
    """
    parts = {name: np.tile(values, (len(shares), 1)) for name, values in circuit.parts.items()}
    for source in (source for source in drawn if source.kind == "offset"):
        for entry, index in source.parts:
            parts[entry][:, index] -= parts[entry][:, index].clip(-source.limit, source.limit)
    for source, column in zip(drawn, shares.T, strict=True):
        for entry, index in source.parts:
            if source.kind == "offset":
                parts[entry][:, index] += source.limit * column
            else:
                parts[entry][:, index] *= 1 + source.limit * column
    return circuit.with_parts(**parts)


def trial_circuit(circuit: Circuit, index: int) -> Circuit:
    """The circuit of one trial, counted from 0."""
    if index < 0:
        raise InputError(f"trials are counted from 0, so there is no trial {index}")
    spec = complete_tolerance(circuit)
    drawn = sources(circuit, spec)
    return strayed(circuit, drawn, draw(spec, drawn, index, index + 1)).trial(0)
