"""Stimuli as codes, and what the model answers to them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from gammahw.arrays import Bools, Floats, Ints
from gammahw.codegen.ports import VALID, Codes, Hardware
from gammahw.engines.run import run, run_variants
from gammahw.graph.graph import Graph
from gammahw.traces import State, Trace

_CHUNK_VALUES = 1 << 23
"""Values that one call of an engine records."""


@dataclass(frozen=True, eq=False)
class Vectors:
    """`starts` are the samples that follow a reset, 0 first. `gaps` counts the idle clocks before
    each sample. The samples from one reset to the next are a test sequence.
    """

    inputs: Codes
    starts: tuple[int, ...]
    gaps: Ints

    @classmethod
    def joined(cls, sequences: Sequence[Codes]) -> "Vectors":
        edges = np.cumsum([0, *map(length, sequences)]).tolist()
        return cls(concatenated(sequences), tuple(edges[:-1]), np.zeros(edges[-1], dtype=np.int64))

    def __len__(self) -> int:
        return len(self.gaps)

    @property
    def spans(self) -> list[slice]:
        return [slice(*ends) for ends in pairwise((*self.starts, len(self)))]

    @property
    def restarts(self) -> Bools:
        return np.isin(np.arange(len(self)), self.starts)

    def start_of(self, sample: int) -> int:
        """The first sample of the test sequence that has `sample`."""
        return max(start for start in self.starts if start <= sample)

    def during(self, span: slice) -> Codes:
        return {name: codes[span] for name, codes in self.inputs.items()}

    def sequences(self) -> list[Codes]:
        return [self.during(span) for span in self.spans]

    def followed_by(self, sequences: Sequence[Codes]) -> "Vectors":
        """These vectors and then those sequences, with no gaps. An input that they lack is 0."""
        filled = [
            {
                name: each.get(name, np.zeros((length(each), codes.shape[1]), np.int64))
                for name, codes in self.inputs.items()
            }
            for each in sequences
        ]
        longer = Vectors.joined([*self.sequences(), *filled])
        return replace(longer, gaps=np.pad(self.gaps, (0, len(longer) - len(self))))

    def with_gaps(self, *, after: int = 0) -> "Vectors":
        """Idle clocks, 1 to 3 at a time, before one in eight of the samples from `after` on."""
        generator = np.random.default_rng(len(self))
        gaps = generator.integers(1, 4, len(self)) * (generator.random(len(self)) < 1 / 8)
        gaps[:after] = 0
        return replace(self, gaps=gaps)


@dataclass(frozen=True, eq=False)
class Response:
    """A row of `outputs` for each sample that is `valid`."""

    outputs: Codes
    valid: Bools

    @property
    def rows(self) -> int:
        return int(self.valid.sum())


def length(codes: Codes) -> int:
    return len(next(iter(codes.values())))


def concatenated(parts: Sequence[Codes]) -> Codes:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def loaded(hardware: Hardware, samples: Mapping[str, ArrayLike | None]) -> Codes:
    """Samples in real units, by the graph's names, as codes. A port that is left out is 0."""
    given = {
        port.name: port.load(values)
        for port in hardware.inputs
        if (values := samples.get(port.key)) is not None
    }
    zeros = {p.name: np.zeros((length(given), p.count), np.int64) for p in hardware.inputs}
    return zeros | given


def batch(hardware: Hardware, sequences: Sequence[Codes]) -> dict[str, Floats]:
    """Test sequences as runs for an engine, the shorter ones padded with zeros."""
    shape = len(sequences), max(map(length, sequences))
    ports = {key: np.zeros(shape + node.shape) for key, node in hardware.graph.inputs.items()}
    for port in hardware.inputs:
        for row, sequence in zip(ports[port.key], sequences, strict=True):
            codes = sequence[port.name]
            row[: len(codes)] = port.values(codes).reshape(len(codes), *port.shape)
    return ports


def advance(hardware: Hardware, inputs: Codes, state: State | None) -> tuple[Response, State]:
    """Take some samples, from `state` or else from reset."""
    ports = {key: values[0] for key, values in batch(hardware, [inputs]).items()}
    trace = run(hardware.graph, ports, record=hardware.shown, state=state)
    valid = trace[VALID] != 0 if hardware.decimates else np.ones(length(inputs), dtype=bool)
    outputs = {
        port.name: np.ldexp(trace[port.key][valid], port.fraction)
        .astype(np.int64)
        .reshape(-1, port.count)
        for port in hardware.outputs
    }
    return Response(outputs, valid), trace.state


def respond(hardware: Hardware, vectors: Vectors) -> Response:
    """The model's rows."""
    parts = [advance(hardware, sequence, None)[0] for sequence in vectors.sequences()]
    outputs = concatenated([part.outputs for part in parts])
    return Response(outputs, np.concatenate([part.valid for part in parts]))


def by_sample(hardware: Hardware, rows: Codes, valid: Bools) -> dict[str, Floats]:
    """Rows as values beside their samples, by the graph's names; NaN where there is no row."""
    places, spread = np.flatnonzero(valid), {}
    for name, codes in rows.items():
        port = hardware.ports[name]
        spread[port.key] = np.full((len(valid), port.count), np.nan)
        spread[port.key][places[: len(codes)]] = port.values(codes[: len(places)])
    return spread


def first_differences(
    hardware: Hardware,
    mutants: Sequence[Graph],
    sequences: Sequence[Codes],
    wanted: Sequence[Mapping[str, Floats]],
) -> Ints:
    """For each mutant and sequence, the first sample at which it departs from `wanted`, or -1.

    `wanted` is laid out as by `by_sample`.
    """
    found = np.full((len(mutants), len(sequences)), -1)
    keys = list(wanted[0])
    columns = sum(values.shape[1] for values in wanted[0].values())
    for group in alike(sequences):
        ports = batch(hardware, [sequences[at] for at in group])
        values = columns * len(group) * max(length(sequences[at]) for at in group)
        stride = max(_CHUNK_VALUES // values, 1)
        for start in range(0, len(mutants), stride):
            traces = run_variants(mutants[start : start + stride], ports, record=keys)
            for mutant, trace in enumerate(traces, start):
                for row, at in enumerate(group):
                    found[mutant, at] = _departure(trace, row, wanted[at])
    return found


def alike(sequences: Sequence[Codes]) -> Iterator[list[int]]:
    """The test sequences' numbers, in groups of similar length."""
    classes = [max(length(sequence) - 1, 64).bit_length() // 3 for sequence in sequences]
    for kind in sorted(set(classes)):
        yield [at for at, each in enumerate(classes) if each == kind]


def _departure(trace: Trace, row: int, wanted: Mapping[str, Floats]) -> int:
    differs = np.logical_or.reduce(
        [
            (np.abs(trace[key][row, : len(values)].reshape(values.shape) - values) > 0).any(axis=1)
            for key, values in wanted.items()
        ]
    )
    return int(differs.argmax()) if differs.any() else -1
