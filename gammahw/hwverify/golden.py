"""Golden vectors: short test sequences that hit every cover point, and their coverage.

The native engine runs hundreds of random sequences. A hit can be masked on its way to the outputs,
so those are kept that soonest show an error of one LSB at a cover point, each cut soon after. More
are then added until they kill each mutant of the model.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Literal

import numpy as np

from gammahw import progress
from gammahw.arrays import Bools, Ints
from gammahw.codegen.ports import Codes, Hardware
from gammahw.graph.graph import Graph
from gammahw.hwverify import patterns
from gammahw.hwverify.cover_points import Probe, first_true
from gammahw.hwverify.vectors import (
    Vectors,
    advance,
    alike,
    by_sample,
    first_differences,
    length,
)

_ROUNDS = ((384, 64, 3), (160, 512, 3), (64, 8192, 1))
"""How many sequences to try, how long each is, and in how many each fault should show."""
_MOST_TRIED, _FEWEST = 64, 8
_TAIL = 12
"""Samples after a hit or an injected fault, for other faults there to reach the outputs."""
_BUDGET = 1 << 22
"""Operations in one sequence, since an event-driven simulator does about a million a second."""
GAPLESS = 64
"""The first samples have no gaps, so that a wrong latency shows as a plain shift."""


@dataclass(frozen=True)
class Coverage:
    """A row of the coverage table.

    `corner` names the cover point, and `hits` counts samples. `reason` is the proof, from the
    ranges, that it cannot be hit.
    """

    signal: str
    corner: str
    status: Literal["hit", "cannot be hit", "not reached"]
    hits: int = 0
    reason: str = ""

    @property
    def label(self) -> str:
        return f"{self.signal}: {self.corner}"


@dataclass(frozen=True, eq=False)
class Found:
    """The test sequences that a search kept, and the mutants that none of its candidates killed."""

    sequences: Sequence[Codes]
    surviving: Sequence[Graph]


def unreached(coverage: Sequence[Coverage]) -> list[str]:
    """The labels of the cover points that are neither hit nor excluded."""
    return [row.label for row in coverage if row.status == "not reached"]


def affordable(hardware: Hardware) -> int:
    """The longest test sequence that a simulator runs in a few seconds."""
    return max(_BUDGET // hardware.program.work, 512)


class Search:
    """The search for golden vectors. It is seeded, so a design always gets the same ones."""

    def __init__(self, hardware: Hardware) -> None:
        self.hardware = hardware
        self.probe = Probe(hardware)

    def find(self, mutants: Sequence[Graph] = ()) -> Found:
        chosen: list[Codes] = []
        # For each point: how often it is hit, and then how often a fault injected there shows.
        counts = np.zeros(2 * len(self.probe.points), dtype=np.int64)
        with progress.task("Searching for cover points"):
            for pool, (_, _, often) in zip(self._pools, _ROUNDS, strict=True):
                needed = np.repeat([1, often], len(self.probe.points)) - counts
                firsts = self._firsts(pool, needed[len(self.probe.points) :] > 0)
                for at, sample in _cover(firsts, needed).items():
                    counts += (firsts[:, at] >= 0) & (firsts[:, at] <= sample)
                    chosen.append(self._cut(pool[at], sample))
            more = self.kill(self.survivors(mutants, chosen))
        return Found([*chosen, *more.sequences], more.surviving)

    def kill(self, mutants: Sequence[Graph]) -> Found:
        """Sequences on which the outputs of these mutants differ from the model's."""
        chosen, left = list[Codes](), list(mutants)
        for pool in self._pools if left else ():
            if left:
                firsts = self._departures(left, pool)
                cuts = _cover(firsts, np.ones(len(left), dtype=np.int64))
                chosen += [self._cut(pool[at], sample) for at, sample in cuts.items()]
                left = [left[at] for at in np.flatnonzero((firsts < 0).all(axis=1))]
        return Found(chosen, left)

    def _firsts(self, pool: Sequence[Codes], open_: Bools) -> Ints:
        """When each sequence first hits each cover point, then shows a fault at the open ones."""
        hits = np.array([first_true(flags) for flags in self.probe.hits(pool)]).T
        shown, right = np.full_like(hits, -1), cache(partial(self.probe.rows, pool))
        for point in np.flatnonzero(open_).tolist():
            order = np.argsort(hits[point], kind="stable")
            order = order[hits[point, order] >= 0]
            for tried in filter(len, (order[:8], order[8:_MOST_TRIED])):
                if np.count_nonzero(shown[point] >= 0) < 3:
                    sequences = [pool[at] for at in tried]
                    shown[point, tried] = self.probe.shows(point, sequences, right()[tried])
        return np.vstack([hits, shown])

    def survivors(self, mutants: Sequence[Graph], sequences: Sequence[Codes]) -> list[Graph]:
        """The mutants whose outputs equal the model's on all of these test sequences."""
        left = list(mutants)
        for group in alike(sequences):
            if left:
                firsts = self._departures(left, [sequences[at] for at in group])
                left = [left[at] for at in np.flatnonzero((firsts < 0).all(axis=1))]
        return left

    def coverage(self, vectors: Vectors) -> list[Coverage]:
        """Every cover point, signal by signal, and last the handshake."""
        sequences, counts = vectors.sequences(), np.zeros(len(self.probe.points), dtype=np.int64)
        for group in alike(sequences):
            for hits in self.probe.hits([sequences[at] for at in group]):
                counts += hits.sum(axis=1)
        found = [
            (point.signal, point.name, int(count))
            for point, count in zip(self.probe.points, counts, strict=True)
            if point.listed
        ]
        rows = [*_reached(found)]
        rows += [
            Coverage(c.signal, c.name, "cannot be hit", 0, c.proof) for c in self.probe.excluded
        ]
        signals = list(dict.fromkeys(row.signal for row in rows))
        handshake = [
            ("rst", "reset in mid-run", len(vectors.starts) - 1),
            ("in_valid", "gap", int(np.count_nonzero(vectors.gaps))),
        ]
        return [*sorted(rows, key=lambda row: signals.index(row.signal)), *_reached(handshake)]

    @cached_property
    def _pools(self) -> list[list[Codes]]:
        random, longest = np.random.default_rng(0), affordable(self.hardware)
        lag, pools = patterns.lag(self.hardware), []
        for count, samples, _ in _ROUNDS:
            # Each sequence must first wait for a delay line to fill, so fewer of them do more.
            samples = min(samples, longest)
            parts = min(1 + lag // samples, count // _FEWEST, longest // samples)
            pool = range(max(count * samples // (parts * samples + lag), _FEWEST))
            pools.append([patterns.lagged(self.hardware, random, samples, parts) for _ in pool])
        return pools

    def _departures(self, mutants: Sequence[Graph], sequences: Sequence[Codes]) -> Ints:
        responses = (advance(self.hardware, sequence, None)[0] for sequence in sequences)
        wanted = [by_sample(self.hardware, each.outputs, each.valid) for each in responses]
        return first_differences(self.hardware, mutants, sequences, wanted)

    def _cut(self, sequence: Codes, sample: int) -> Codes:
        """The test sequence up to the first row that comes a while after `sample`."""
        stop = sample + _TAIL
        if self.hardware.decimates:
            later = np.flatnonzero(advance(self.hardware, sequence, None)[0].valid[stop:])
            stop += int(later[0]) + 2 if len(later) else length(sequence)
        return {name: codes[:stop] for name, codes in sequence.items()}


def _reached(found: Sequence[tuple[str, str, int]]) -> Iterator[Coverage]:
    for signal, point, count in found:
        yield Coverage(signal, point, "hit" if count else "not reached", count)


def _cover(firsts: Ints, needed: Ints) -> Mapping[int, int]:
    """Sequences, each with the last sample to keep, so that each aim is met as often as `needed`.

    `firsts` has the first sample that meets each aim in each sequence, or -1. The aim that takes
    longest goes first, since its test sequence meets many others on the way.
    """
    never = np.iinfo(np.int64).max
    times = np.where(firsts < 0, never, firsts)
    kept = np.full(firsts.shape[1], -1)
    for aim in np.argsort(-times.min(axis=1), kind="stable"):
        missing = max(needed[aim] - np.count_nonzero(times[aim] <= kept), 0)
        open_ = np.flatnonzero((times[aim] > kept) & (times[aim] < never))
        best = open_[np.argsort(times[aim, open_] - kept[open_], kind="stable")[:missing]]
        kept[best] = times[aim, best]
    return {int(at): int(kept[at]) for at in np.flatnonzero(kept >= 0)}
