"""One unit of a sweep: some designs on some signals, streamed in blocks of bounded size."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal

import numpy as np

from gammahw.arrays import Bools, Floats
from gammahw.datapaths.gamma_filter import gamma_filter
from gammahw.design import Design
from gammahw.engines.run import run, run_variants
from gammahw.graph.cost import costs
from gammahw.graph.graph import Graph
from gammahw.signals.built_in import TRANSIENTS
from gammahw.signals.signal import CHUNK
from gammahw.signals.stream import Pair, Stream
from gammahw.studies.scoring import LEARNING_DB, Scoring, floored_db, settled_from
from gammahw.traces import State

COLUMNS = (
    "loss_db", "quantization_db", "fixed_db", "float_db", "learns", "mu", "overflows", "area",
    "register_bits", "multipliers",
)  # fmt: skip
_CHUNKS = 5
_STRETCH = _CHUNKS * CHUNK
"""Samples of each signal that are in memory at a time."""
_BLOCK = 256


@dataclass(frozen=True, eq=False)
class Signals:
    """A built-in stream, made as it is needed, or a record with its scoring."""

    samples: int
    stream: Stream | None = None
    record: Pair | None = None
    scoring: Scoring | None = None

    @classmethod
    def of(cls, stream: Stream) -> "Signals":
        spec = stream.design.signal
        if (
            spec.built_in not in (None, *TRANSIENTS)
            and not stream.desired
            and stream.samples > CHUNK
        ):
            return cls(stream.samples, stream)
        record = stream.whole()
        return cls(stream.samples, None, record, Scoring.of(*record))

    def blocks(self) -> Iterator[tuple[Floats, Floats | None, Bools]]:
        """The input, the desired signal and which samples are scored, a stretch at a time."""
        size = _STRETCH
        chunks = self.stream.chunks() if self.stream else iter(())
        first = settled_from(-(-self.samples // _BLOCK)) * _BLOCK
        for start in range(0, self.samples, size):
            at = np.arange(start, min(start + size, self.samples))
            if self.record and self.scoring:
                (u, d), scored = self.record, self.scoring.scored[at // self.scoring.block]
                yield u[at], None if d is None else d[at], scored
            else:
                us, ds = zip(*islice(chunks, _CHUNKS), strict=True)
                yield np.concatenate(us), None if ds[0] is None else np.concatenate(ds), at >= first

    @property
    def variance(self) -> float | None:
        """What errors are relative to, if that is known before the run."""
        known = self.scoring and self.record and self.record[1] is not None
        return self.scoring.variance if self.scoring and known else None

    @property
    def block(self) -> int:
        return min(self.scoring.block, _BLOCK) if self.scoring else _BLOCK


@dataclass(frozen=True, eq=False)
class Task:
    """Every design is run on every signal; those have one length. Loss is against `original`."""

    original: Design
    designs: Sequence[Design]
    signals: Sequence[Signals]

    def run(self) -> Floats:
        """(designs, signals, `COLUMNS`)."""
        graphs = [gamma_filter(design) for design in self.designs]
        ideals = [design.updated({"formats": None}) for design in (self.original, *self.designs)]
        places = {design: place for place, design in enumerate(dict.fromkeys(ideals))}
        runs = len(self.signals)
        fixed = _Runs(graphs, "fixed", runs)
        floating = _Runs([gamma_filter(design) for design in places], "float", runs)
        target = _Moments(runs)
        every, state = min(signals.block for signals in self.signals), None
        for stretches in zip(*(signals.blocks() for signals in self.signals), strict=True):
            us, ds, masks = zip(*stretches, strict=True)
            u, scored = np.stack(us), np.stack(masks)
            if ds[0] is None:
                ideal = run(
                    floating.graphs[0], {"u": u}, engine="float", record=["output"], state=state
                )
                d, state = (
                    ideal["output"] + (self.original.signal.desired_offset or 0.0),
                    ideal.state,
                )
            else:
                d = np.stack(ds)
            target.add(d, scored)
            counts = np.add.reduceat(
                scored, np.arange(0, u.shape[1], every), axis=1, dtype=np.int64
            )
            for each in (fixed, floating):
                each.advance({"u": u, "d": d}, every, counts)

        pairs = zip(self.signals, target.variances, strict=True)
        variance = np.array([signals.variance or spread or 1.0 for signals, spread in pairs])
        fixed_db, all_db = (
            floored_db(each.squares / target.counts / variance) for each in (fixed, floating)
        )
        original_db, float_db = all_db[0], all_db[[places[ideal] for ideal in ideals[1:]]]
        constant_db = floored_db(target.variances / variance)
        prices = np.array([[c.area, c.register_bits, c.multipliers] for c in costs(graphs)])
        with np.errstate(invalid="ignore"):
            columns = [
                np.where(constant_db - against >= LEARNING_DB, fixed_db - against, np.nan)
                for against in (original_db, float_db)
            ]
        learns = constant_db - float_db >= LEARNING_DB
        columns += [fixed_db, float_db, learns, fixed.mus, fixed.overflows, *prices.T[..., None]]
        return np.stack(np.broadcast_arrays(*columns), axis=-1, dtype=np.float64)


class _Runs:
    """Graphs on their way through the signals, with their sums so far: (graphs, runs)."""

    def __init__(
        self, graphs: Sequence[Graph], engine: Literal["fixed", "float"], runs: int
    ) -> None:
        self.graphs, self._engine = graphs, engine
        self.squares, self.overflows, self.mus = np.zeros((3, len(graphs), runs))
        self._states: list[State] | None = None

    def advance(self, inputs: dict[str, Floats], every: int, counts: Floats) -> None:
        """`counts` are the scored samples of each block."""
        traces = run_variants(
            self.graphs,
            inputs,
            engine=self._engine,
            record=["mu"],
            state=self._states,
            every=every,
            score=True,
        )
        self._states = [trace.state for trace in traces]
        for at, trace in enumerate(traces):
            with np.errstate(over="ignore", invalid="ignore"):
                self.squares[at] += (counts * np.asarray(trace.score)).sum(axis=1)
            self.overflows[at] += sum(trace.overflows.values())
            self.mus[at] = trace["mu"][:, -1]


class _Moments:
    """Each run's variance over its scored samples, merged a stretch at a time."""

    def __init__(self, runs: int) -> None:
        self.counts, self._means, self._spreads = np.zeros((3, runs))

    def add(self, rows: Floats, scored: Bools) -> None:
        for at, (row, mask) in enumerate(zip(rows, scored, strict=True)):
            if size := int(mask.sum()):
                chosen, before = row[mask], self.counts[at]
                shift = chosen.mean() - self._means[at]
                self._spreads[at] += size * (chosen.var() + shift**2 * before / (before + size))
                self._means[at] += shift * size / (before + size)
                self.counts[at] += size

    @property
    def variances(self) -> Floats:
        return self._spreads / self.counts
