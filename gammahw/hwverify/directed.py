"""Directed stimuli, for the cover points that short random sequences do not reach.

A weight with a small step needs many thousands of samples that all push it one way. So a sequence
grows by one segment at a time: the engine tries many segments from the state so far, and the one
that comes nearest to the limit is kept. The next segments to try are variations of the best.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import cycle

import numpy as np

from gammahw import progress
from gammahw.arrays import Floats, Ints
from gammahw.codegen.ports import Codes, Port
from gammahw.hwverify import patterns
from gammahw.hwverify.cover_points import Probe, Watched
from gammahw.hwverify.vectors import concatenated, length
from gammahw.traces import State

MOST_SAMPLES = 1 << 21
"""Of all directed sequences together. Verilator runs that many in seconds."""
_EFFORT = 1 << 35
"""Operations that the whole search may spend in the engine."""
_CANDIDATES, _SURVIVORS = 32, 4
_LENGTHS = (64, 512, 16, 2048)
"""A segment's samples. The next length is taken when one makes no progress."""
_LONGEST = 4096
_PATIENCE = 24
"""Rounds over which progress is measured."""
_RANDOM_ROUNDS, _RANDOM_CANDIDATES, _RANDOM_LENGTH = 32, 128, 512
_DWELL = 256
"""Samples for which a limit is pushed after it is reached, so that the lack of it shows."""


@dataclass
class _Path:
    """Segments in a row, the state after them, and the cover points that they hit."""

    state: State = field(default_factory=dict)
    segments: list[Codes] = field(default_factory=list)
    hit: set[int] = field(default_factory=set)

    @property
    def samples(self) -> int:
        return sum(map(length, self.segments))

    def copy(self) -> "_Path":
        return _Path(self.state, list(self.segments), set(self.hit))

    def extend(self, segment: Codes, watched: Watched, run: int) -> None:
        self.segments.append(segment)
        self.state = watched.state(run)
        self.hit.update(np.flatnonzero(watched.hit[run]).tolist())


class DirectedSearch:
    """A seeded search for sequences that hit `points`, which are numbers in `probe.points`.

    Only the inputs in `driven` are used; the others stay at 0.
    """

    def __init__(self, probe: Probe, points: Sequence[int], driven: Collection[str]) -> None:
        self._probe, self._points, self._driven = probe, points, driven
        self._ports = probe.hardware.inputs
        self._random = np.random.default_rng(0)
        self._operations = probe.hardware.program.work
        self._effort = _EFFORT
        self._room = MOST_SAMPLES

    def find(self, after: Codes | None = None) -> list[Codes]:
        """Sequences that each start from a reset, or one that goes on `after` those samples."""
        start = _Path()
        if after is not None:
            start.state = self._watch([after], start).state(0)
        limits = self._probe.limits
        # A parameter at its limit often brings what is computed from it to a limit too.
        aims = sorted(limits.keys() & self._points, key=lambda at: (not limits[at].slow, at))
        paths = [start]
        with progress.task("Searching for slow cover points"):
            for point in aims:
                if not any(point in path.hit for path in paths):
                    paths[-1] = self._drive(point, paths[-1]) or paths[-1]
            for point in aims:
                if not any(point in path.hit for path in paths):
                    self._retry(point, paths, may_reset=after is None)
            missing = set(self._points).difference(limits, *(path.hit for path in paths))
            paths[-1] = self._wander(missing, paths[-1])
        return [concatenated(path.segments) for path in paths if path.segments]

    def _retry(self, point: int, paths: list[_Path], *, may_reset: bool) -> None:
        """Try from a reset, and then from where the other cover points have led."""
        if may_reset and (fresh := self._drive(point, _Path())):
            paths.append(fresh)
        elif paths[-1].segments:
            paths[-1] = self._drive(point, paths[-1]) or paths[-1]

    def _drive(self, point: int, start: _Path) -> _Path | None:
        """The path extended to a limit, or None if it stalls or would grow too long."""
        path, slow, lengths = start.copy(), self._probe.limits[point].slow, cycle(_LENGTHS)
        samples, best = next(lengths), list[Codes]()
        history: list[tuple[float, int]] = []  # The least distance so far, and the samples taken.
        taken = 0
        while self._effort > 0 and taken < self._room:
            candidates = self._candidates(best, samples)
            watched = self._watch(candidates, path)
            distances = watched.distances(point)
            nearest = distances.min(axis=1)
            if watched.hit[:, point].any():
                run = int(np.argmax((distances < 0).sum(axis=1)))
                path.extend(candidates[run], watched, run)
                self._dwell(path, candidates[run])
                self._room -= path.samples - start.samples
                return path
            order = np.argsort(distances[:, -1] if slow else nearest, kind="stable")
            run, best = int(order[0]), [candidates[at] for at in order[:_SURVIVORS]]
            path.extend(candidates[run], watched, run)
            taken += samples
            before = history[-1][0] if history else np.inf
            left = min(float(nearest[run]), before)
            history.append((left, taken))
            if left == before:
                samples = next(lengths)
            elif slow and left > _PATIENCE * (before - left):
                samples = min(2 * samples, _LONGEST)
            if len(history) > _PATIENCE:
                earlier, then = history[-1 - _PATIENCE]
                affordable = min(self._room - taken, 16 * (taken - then) if not slow else np.inf)
                if (earlier - left) * affordable <= left * (taken - then):
                    break
        return None

    def _dwell(self, path: _Path, segment: Codes) -> None:
        more = _resized(segment, max(_DWELL, length(segment)))
        path.extend(more, self._watch([more], path), 0)

    def _wander(self, missing: set[int], start: _Path) -> _Path:
        """The path extended by random segments, for rare events such as a tie in many bits."""
        kept, path = start, start.copy()
        for _ in range(_RANDOM_ROUNDS):
            wanted = sorted(missing - path.hit)
            if not wanted or self._effort <= 0:
                break
            candidates = [self._fresh(_RANDOM_LENGTH) for _ in range(_RANDOM_CANDIDATES)]
            watched = self._watch(candidates, path)
            counts = watched.hit[:, wanted].sum(axis=1)
            run = int(counts.argmax())
            path.extend(candidates[run], watched, run)
            if counts[run]:
                self._dwell(path, candidates[run])
                kept = path.copy()
        return kept

    def _watch(self, candidates: Sequence[Codes], path: _Path) -> Watched:
        self._effort -= len(candidates) * length(candidates[0]) * self._operations
        return self._probe.watch(candidates, path.state, self._points)

    def _candidates(self, best: Sequence[Codes], samples: int) -> list[Codes]:
        """The best segments again, variations of them, and new ones."""
        found = [_resized(segment, samples) for segment in best]
        found += [self._varied(segment) for segment in found * 5]
        return found + [self._fresh(samples) for _ in range(_CANDIDATES - len(found))]

    def _fresh(self, samples: int) -> Codes:
        codes = patterns.sequence(self._probe.hardware, self._random, samples)
        return {name: a if name in self._driven else 0 * a for name, a in codes.items()}

    def _varied(self, segment: Codes) -> Codes:
        """A segment with one of its inputs changed."""
        ports = [port for port in self._ports if port.name in self._driven]
        port = ports[self._random.integers(len(ports))]
        values = _variation(self._random, segment[port.name], port)
        return {**segment, port.name: np.clip(values, port.low, port.high).astype(np.int64)}


def _variation(random: np.random.Generator, codes: Ints, port: Port) -> Floats:
    """The codes scaled, inverted, squared off, shifted in time, or with a part at full scale."""
    values, full_scale = codes.astype(np.float64), port.high + 1
    match int(random.integers(6)):
        case 0 | 1:
            return values * 2.0 ** random.normal(0, 0.5)
        case 2:
            return -values if random.random() < 0.5 else np.sign(values) * full_scale
        case 3:
            shift = int(2 ** random.uniform(0, 4)) * random.choice([-1, 1])
            return np.roll(values, shift, axis=0)
    start, count = random.integers(len(values)), int(len(values) ** random.random())
    values[start : start + count] = random.choice([-1, 1], port.count) * full_scale
    return values


def _resized(segment: Codes, samples: int) -> Codes:
    return {name: np.resize(codes, (samples, codes.shape[1])) for name, codes in segment.items()}
