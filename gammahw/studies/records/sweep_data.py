"""A record's signals in a sweep. Built-in ones are made as they are needed, at any length."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from gammahw.arrays import Bools, Floats
from gammahw.datapaths.cases import Batch
from gammahw.datapaths.data import Completion, Data
from gammahw.datapaths.protocol import SweepData
from gammahw.design import Design
from gammahw.signals.activity import BLOCK
from gammahw.signals.built_in import TRANSIENTS
from gammahw.signals.rate import sample_rate
from gammahw.signals.signal import CHUNK
from gammahw.signals.stimulus import Stimulus
from gammahw.signals.stream import Pair, Stream, joined, open_stream
from gammahw.signals.wild import without_wild
from gammahw.studies.batches import Segment, StreamBatch
from gammahw.studies.records.datapath import RecordDatapath
from gammahw.studies.scoring import Scoring, settled_from

_SIGNAL_KEYS = {
    "column", "desired_column", "rms", "samples", "sample_rate", "seed", "plant", "snr_db",
    "input_snr_db", "horizon", "offset", "desired_offset",
}  # fmt: skip
_DERIVED_CHUNKS = 32
_CHUNKS = 5
"""How many of each signal are in memory at a time."""


class RecordSweepData(SweepData):
    """What the design leaves out is derived from the start of its own signal."""

    structure = (
        "filter.memory", "filter.order", "filter.depth", "adapt", "adapt.weights", "adapt.mu",
        "adapt.gradient", "adapt.normalize", "adapt.nu", "filter.gain", "filter.bulk_delay",
    )  # fmt: skip

    def __init__(self, kind: type[RecordDatapath], design: Design, data: Data) -> None:
        self._given = design
        self._open = lambda each: open_stream(each, data.input, data.desired, **data.columns)
        self._own = self._open(design)
        start = joined(islice(self._own.chunks(), _DERIVED_CHUNKS))
        self.datapath = kind.of(Stimulus(self._own.design, *start, arrays=self._own.arrays()))
        self._signals = lru_cache(maxsize=8)(
            lambda keys: _Signals.of(self._stream(json.loads(keys)))
        )

    def describe(self, changes: Mapping[str, Any]) -> tuple[int, Any, tuple[Path, ...]]:
        stream = self._stream(changes)
        return stream.samples, stream.has_desired, tuple(stream.design.paths())

    def identity(self, changes: Mapping[str, Any]) -> Iterator[bytes]:
        stream = self._stream(changes)
        spec = stream.design.signal
        # Stores keep this digest, so a new key must not change it. `resample` shows in the samples.
        keys = spec.model_dump(include=_SIGNAL_KEYS) | {"sample_rate": sample_rate(stream.design)}
        yield repr((spec.built_in, keys)).encode()
        if stream.target:
            kernel, lead = stream.target.kernel
            yield repr((stream.target.band, lead)).encode() + kernel.tobytes()
        for recording in filter(None, (stream.input, stream.desired)):
            for start in range(0, recording.samples, CHUNK):
                yield recording.fetch(start, min(start + CHUNK, recording.samples)).tobytes()

    def batch(self, signals: Sequence[Mapping[str, Any]], original: Completion) -> Batch:
        chosen = [self._signals(json.dumps(changes)) for changes in signals]
        every = min(each.block for each in chosen)
        held = any(each.record for each in chosen)
        return StreamBatch(original.core, partial(_segments, chosen, original), every, held=held)

    def restructured(self, changes: Mapping[str, Any]) -> Design:
        design, cleared = self.datapath.design, dict[str, Any]()
        if "filter.order" in changes and not any(design.value("filter.weights") or ()):
            cleared["filter.weights"] = None
        if "filter.depth" in changes:
            cleared["filter.mu"] = None
        return design.updated(cleared | dict(changes))

    def _stream(self, changes: Mapping[str, Any]) -> Stream:
        return self._open(self._given.updated(changes)) if changes else self._own


@dataclass(frozen=True, eq=False)
class _Signals:
    """A built-in stream, or a record with its scoring."""

    samples: int
    stream: Stream | None = None
    record: tuple[Pair, Scoring] | None = None

    @classmethod
    def of(cls, stream: Stream) -> "_Signals":
        steady = stream.design.signal.built_in not in (None, *TRANSIENTS) and not stream.desired
        if steady and stream.samples > CHUNK:
            return cls(stream.samples, stream)
        u, d, _ = without_wild(*stream.whole(), stream.design)
        return cls(stream.samples, None, ((u, d), Scoring.of(u, d)))

    @property
    def block(self) -> int:
        return min(self.record[1].block, BLOCK) if self.record else BLOCK

    def segments(self) -> Iterator[tuple[Floats, Floats | None, Bools]]:
        """The input, the desired signal and which samples are scored."""
        size, chunks = _CHUNKS * CHUNK, self.stream.chunks() if self.stream else iter(())
        first = settled_from(-(-self.samples // BLOCK)) * BLOCK
        for start in range(0, self.samples, size):
            at = np.arange(start, min(start + size, self.samples))
            if self.record:
                (u, d), scoring = self.record
                yield u[at], None if d is None else d[at], scoring.scored[at // scoring.block]
            else:
                yield *joined(islice(chunks, _CHUNKS)), at >= first


def _segments(signals: Sequence[_Signals], original: Completion) -> Iterator[Segment]:
    """With no desired signal, the target is the float output of the unchanged design."""
    from gammahw.engines.run import run

    graph, state = original.graph, None
    for parts in zip(*(each.segments() for each in signals), strict=True):
        us, ds, masks = zip(*parts, strict=True)
        u = np.stack(us)
        if ds[0] is None:
            ideal = run(graph, {"u": u}, engine="float", record=["output"], state=state)
            d, state = ideal["output"] + graph.inputs["d"].offset, ideal.state
        else:
            d = np.stack(ds)
        yield Segment({"u": u, "d": d}, np.stack(masks))
