"""Golden vectors: a search for short episodes that hit every corner, and their coverage.

The native engine runs hundreds of random episodes. A hit can be masked on its way to the outputs,
so those are kept that soonest show an error of one LSB at a corner, each cut soon after. More are
then added until the outputs tell the model from each of its rivals.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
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
"""How many episodes to try, how long each is, and in how many a slip at each corner should show."""
_MOST_TRIED = 64
_TAIL = 12
"""Samples after a hit or a slip, for other faults there to reach the outputs."""
_BUDGET = 1 << 22
"""Operations in one episode, since an event-driven simulator does about a million a second."""
GAPLESS = 64
"""The first samples have no gaps, so that a wrong latency shows as a plain shift."""


@dataclass(frozen=True)
class Coverage:
    """`hits` counts samples. `reason` is the proof, from the ranges, that it cannot be hit."""

    signal: str
    corner: str
    status: Literal["hit", "cannot be hit", "not reached"]
    hits: int = 0
    reason: str = ""


@dataclass(frozen=True, eq=False)
class Found:
    """`untold` are the rivals that gave the model's outputs on every episode that was tried."""

    episodes: Sequence[Codes]
    untold: Sequence[Graph]


def affordable(hardware: Hardware) -> int:
    """The longest episode that a simulator runs in a few seconds."""
    ops = hardware.program.ops
    work = sum(op.size * (op.args[0].size if op.kind == "project" else 1) for op in ops)
    return max(_BUDGET // work, 512)


class Search:
    """Seeded, so the same design always gets the same vectors."""

    def __init__(self, hardware: Hardware) -> None:
        self.hardware = hardware
        self.probe = Probe(hardware)

    def find(self, rivals: Sequence[Graph] = ()) -> Found:
        chosen: list[Codes] = []
        # For each corner: how often it is hit, and then how often a slip there shows.
        counts = np.zeros(2 * len(self.probe.corners), dtype=np.int64)
        with progress.task("Searching for corners"):
            for pool, (_, _, often) in zip(self._pools, _ROUNDS, strict=True):
                needed = np.repeat([1, often], len(self.probe.corners)) - counts
                firsts = self._firsts(pool, needed[len(self.probe.corners) :] > 0)
                for at, sample in _cover(firsts, needed).items():
                    counts += (firsts[:, at] >= 0) & (firsts[:, at] <= sample)
                    chosen.append(self._cut(pool[at], sample))
            left = self._alike(rivals, chosen)
            for pool in self._pools:
                if left:
                    firsts = self._departures(left, pool)
                    cuts = _cover(firsts, np.ones(len(left), dtype=np.int64))
                    chosen += [self._cut(pool[at], sample) for at, sample in cuts.items()]
                    left = [left[at] for at in np.flatnonzero((firsts < 0).all(axis=1))]
        return Found(chosen, left)

    def _firsts(self, pool: Sequence[Codes], open_: Bools) -> Ints:
        """When each episode first hits each corner, then when it shows a slip at the open ones."""
        hits = np.array([first_true(flags) for flags in self.probe.hits(pool)]).T
        shown = np.full_like(hits, -1)
        for corner in np.flatnonzero(open_).tolist():
            order = np.argsort(hits[corner], kind="stable")
            order = order[hits[corner, order] >= 0]
            for tried in filter(len, (order[:8], order[8:_MOST_TRIED])):
                if np.count_nonzero(shown[corner] >= 0) < 3:
                    shown[corner, tried] = self.probe.shows(corner, [pool[at] for at in tried])
        return np.vstack([hits, shown])

    def _alike(self, rivals: Sequence[Graph], episodes: Sequence[Codes]) -> list[Graph]:
        """The rivals whose outputs equal the model's on all of these episodes."""
        left = list(rivals)
        for group in alike(episodes):
            if left:
                firsts = self._departures(left, [episodes[at] for at in group])
                left = [left[at] for at in np.flatnonzero((firsts < 0).all(axis=1))]
        return left

    def coverage(self, vectors: Vectors) -> list[Coverage]:
        """Every corner, signal by signal, and last the handshake."""
        episodes, counts = vectors.episodes(), np.zeros(len(self.probe.corners), dtype=np.int64)
        for group in alike(episodes):
            for hits in self.probe.hits([episodes[at] for at in group]):
                counts += hits.sum(axis=1)
        found = [
            (corner.signal, corner.name, int(count))
            for corner, count in zip(self.probe.corners, counts, strict=True)
            if corner.listed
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
        return [
            [patterns.episode(self.hardware, random, min(samples, longest)) for _ in range(count)]
            for count, samples, _ in _ROUNDS
        ]

    def _departures(self, rivals: Sequence[Graph], episodes: Sequence[Codes]) -> Ints:
        responses = (advance(self.hardware, episode, None)[0] for episode in episodes)
        wanted = [by_sample(self.hardware, each.outputs, each.valid) for each in responses]
        return first_differences(self.hardware, rivals, episodes, wanted)

    def _cut(self, episode: Codes, sample: int) -> Codes:
        """The episode up to the first row that comes a while after `sample`."""
        stop = sample + _TAIL
        if self.hardware.decimates:
            later = np.flatnonzero(advance(self.hardware, episode, None)[0].valid[stop:])
            stop += int(later[0]) + 2 if len(later) else length(episode)
        return {name: codes[:stop] for name, codes in episode.items()}


def _reached(found: Sequence[tuple[str, str, int]]) -> Iterator[Coverage]:
    for signal, corner, count in found:
        yield Coverage(signal, corner, "hit" if count else "not reached", count)


def _cover(firsts: Ints, needed: Ints) -> Mapping[int, int]:
    """Episodes, each with the last sample to keep, so that each aim is met as often as `needed`.

    `firsts` has the first sample that meets each aim in each episode, or -1. The aim that takes
    longest goes first, since its episode meets many others on the way.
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
