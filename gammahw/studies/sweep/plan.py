"""A grid as tasks. The cut depends on the grid alone, so any number of workers gives one result."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from gammahw import progress
from gammahw.datapaths.gamma_filter import gamma_filter
from gammahw.design import Design
from gammahw.errors import InputError
from gammahw.signals.rate import ASSUMED_RATE
from gammahw.signals.signal import CHUNK
from gammahw.signals.stimulus import Stimulus
from gammahw.signals.stream import Stream
from gammahw.studies.derive import derive
from gammahw.studies.sweep.grid import Changes
from gammahw.studies.sweep.task import Signals, Task

_SIGNALS = 8
_TASK_SAMPLES = 600_000_000
"""Samples in all the runs of a task: a few seconds, which is the most that a kill can lose."""
_DESIGNS = (4, 256)
_DERIVED_CHUNKS = 32
_OFFSETS = ("signal.offset", "signal.desired_offset")
_STRUCTURE = (
    "filter.order", "filter.depth", "adapt", "adapt.weights", "adapt.mu", "adapt.gradient",
    "adapt.normalize",
)  # fmt: skip
"""Keys for which what the design leaves out is derived anew. Others change the derived design."""


@dataclass(frozen=True)
class Part:
    """A task by the numbers of its designs and signals."""

    designs: Sequence[int]
    signals: Sequence[int]
    samples: int

    @property
    def work(self) -> int:
        return len(self.designs) * len(self.signals) * self.samples


class Plan:
    """`opened` gives a design's stream. Every point is checked before anything runs."""

    def __init__(
        self, given: Design, rows: Sequence[Changes], opened: Callable[[Design], Stream]
    ) -> None:
        self._given, self._opened = given, opened
        self.stream = stream = opened(given)
        us, ds = zip(*islice(stream.chunks(), _DERIVED_CHUNKS), strict=True)
        d = None if ds[0] is None else np.concatenate(ds)
        self._stimulus = Stimulus(stream.design, np.concatenate(us), d)
        self._derived: dict[str, Design] = {}
        self.original = self._completed({})
        self._loaded = lru_cache(maxsize=_SIGNALS)(self._load)

        numbers: tuple[dict[str, int], dict[str, int]] = {}, {}
        self.places = [
            (_number(numbers[0], hardware), _number(numbers[1], signal))
            for hardware, signal in map(_halves, rows)
        ]
        """For each row, the numbers of its design and of its signal."""
        self._hardware, self._signals = ([json.loads(text) for text in known] for known in numbers)
        self.files: set[Path] = set()
        digest, lengths = hashlib.sha256(), []
        with progress.task(
            "Checking the grid", len(self._hardware) + len(self._signals)
        ) as advance:
            digest.update(repr(self._checked({})).encode())
            for changes in self._hardware:
                digest.update(repr(_at(changes, self._checked)).encode())
                advance(1)
            self.design_digest, digest = digest.hexdigest(), hashlib.sha256()
            for changes in self._signals:
                stream = _at(changes, self._stream)
                self.files.update(stream.design.paths())
                lengths.append((stream.samples, stream.has_desired))
                for piece in _identity(stream):
                    digest.update(piece)
                advance(1)
        self.signal_digest = digest.hexdigest()
        self.parts = list(self._cut(lengths))

    def task(self, part: Part) -> Task:
        designs = [self._design(self._hardware[number]) for number in part.designs]
        return Task(_bare(self.original), designs, [self._loaded(n) for n in part.signals])

    def _load(self, number: int) -> Signals:
        return Signals.of(self._stream(self._signals[number]))

    def _stream(self, changes: Changes) -> Stream:
        return self._opened(self._given.updated(changes)) if changes else self.stream

    def _completed(self, structure: Changes) -> Design:
        if (key := json.dumps(structure)) not in self._derived:
            design, cleared = self._stimulus.design, dict[str, Any]()
            if "filter.order" in structure and not any(
                design.require_filter("a sweep").weights or ()
            ):
                cleared["filter.weights"] = None
            if "filter.depth" in structure:
                cleared["filter.mu"] = None
            changed = replace(self._stimulus, design=design.updated(cleared | structure))
            self._derived[key] = derive(changed).design
        return self._derived[key]

    def _design(self, changes: Changes) -> Design:
        structure = {key: value for key, value in changes.items() if key in _STRUCTURE}
        if "filter.order" in changes and "filter.weights" in changes:
            structure["filter.weights"] = changes["filter.weights"]
        rest = {key: value for key, value in changes.items() if key not in structure}
        return _bare(self._completed(structure)).updated(rest)

    def _checked(self, changes: Changes) -> dict[str, Any]:
        design = self._design(changes)
        graph = gamma_filter(design)
        for node in graph.nodes:
            if node.signal:
                graph.code_bounds(node)
        return design.model_dump(
            include={"filter", "adapt", "formats", "signal"}, exclude_none=True
        )

    def _cut(self, kinds: Sequence[tuple[int, bool]]) -> Iterator[Part]:
        """Signals of one length that meet the same designs run side by side."""
        met: dict[int, set[int]] = {}
        for design, signal in self.places:
            met.setdefault(signal, set()).add(design)
        groups: dict[tuple[tuple[int, bool], frozenset[int]], list[int]] = {}
        for signal, designs in met.items():
            groups.setdefault((kinds[signal], frozenset(designs)), []).append(signal)
        for ((samples, _), shared), members in groups.items():
            for signals in _slices(members, _SIGNALS):
                size = int(np.clip(_TASK_SAMPLES // (samples * len(signals)), *_DESIGNS))
                yield from (Part(some, signals, samples) for some in _slices(sorted(shared), size))


def _halves(row: Changes) -> tuple[Changes, Changes]:
    """The keys of the hardware, and those of the signals."""
    signal = {k: v for k, v in row.items() if k.split(".")[0] == "signal" and k not in _OFFSETS}
    return {key: value for key, value in row.items() if key not in signal}, signal


def _number(known: dict[str, int], changes: Changes) -> int:
    return known.setdefault(json.dumps(changes), len(known))


def _bare(design: Design) -> Design:
    """The design with only the offsets of its `[signal]`, so that it names no file."""
    offsets = design.signal.model_dump(include={"offset", "desired_offset"}, exclude_none=True)
    return design.updated({"signal": offsets})


def _at(changes: Changes, job: Callable[[Changes], Any]) -> Any:
    try:
        return job(changes)
    except InputError as error:
        point = ", ".join(f"{key} = {value!r:.60}" for key, value in changes.items())
        raise InputError(f"at {point}: {error}") from None


def _identity(stream: Stream) -> Iterable[bytes]:
    """What makes the samples, wherever their files lie."""
    spec = stream.design.signal
    # Stores keep this digest, so a new key must not change it. `resample` shows in the samples.
    keys = spec.model_dump(exclude={"source", "desired", "resample"})
    keys["sample_rate"] = spec.sample_rate or ASSUMED_RATE
    yield repr((spec.built_in, keys)).encode()
    for recording in filter(None, (stream.input, stream.desired)):
        for start in range(0, recording.samples, CHUNK):
            yield recording.fetch(start, min(start + CHUNK, recording.samples)).tobytes()


def _slices(items: Sequence[int], size: int) -> Iterator[Sequence[int]]:
    return (items[start : start + size] for start in range(0, len(items), size))
