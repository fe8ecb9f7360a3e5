"""The samples of a record's test cases: fresh seeds of a stimulus, or pieces of a recording."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gammahw.arrays import Bools, Floats, Ints
from gammahw.datapaths.cases import start_fraction
from gammahw.design import Design
from gammahw.memories.least_squares import delayed
from gammahw.signals.stimulus import load_stimulus
from gammahw.studies.scoring import Scoring, last_third, settled_from

_MAX_PIECES = 30
_PIECE_SAMPLES = 1 << 15
"""The fewest active samples for which a piece of unseen data is a case of its own."""


@dataclass(frozen=True, eq=False)
class Take:
    """One run's signals, less their offsets. `views` mark the samples of each way to judge it.

    The first view is the last third, on line. `frozen` marks the samples on which nothing learns.
    """

    u: Floats
    d: Floats
    views: Sequence[Bools]
    frozen: Bools | None = None


@dataclass(frozen=True, eq=False)
class Seeds:
    """A random stimulus, drawn anew for each case. It is also judged at its own length."""

    design: Design
    target: Callable[[Floats], Floats] | None
    """Makes a desired signal for a design that has none."""

    pieces = None
    block = 256

    @cached_property
    def _bare(self) -> Design:
        """Without its formats, which would be validated again for each case."""
        return self.design.updated({"formats": None})

    def take(self, index: int, samples: int, *, unseen: bool, plant_mu: float | None) -> Take:
        spec = self.design.signal
        entropy = np.random.SeedSequence([spec.seed or 0, unseen, index])
        seed = int(entropy.generate_state(1, np.uint64)[0] >> 1)
        keys = {"signal.seed": seed, "signal.samples": samples}
        moved = {} if plant_mu is None else {"signal.plant.mu": plant_mu}
        drawn = load_stimulus(self._bare.updated(keys | moved))
        u = drawn.u - spec.offset if spec.offset else drawn.u
        if drawn.d is None:
            d = self.target(u) if self.target else u
        else:
            d = drawn.d - spec.desired_offset if spec.desired_offset else drawn.d
        views = []
        for end in dict.fromkeys([samples, min(spec.samples or samples, samples)]):
            views.append(np.zeros(samples, dtype=bool))
            views[-1][settled_from(end) : end] = True
        return Take(u, d, views)


@dataclass(frozen=True, eq=False)
class Pieces:
    """A recording. The samples from `split` on are unseen; `joint` is where a second file starts.

    A run learns on one segment, looped if it is short, and is then frozen on another. It is judged
    on line at the end of its first pass and of its last, and frozen. For `settling` samples after
    each cut the memory holds the wrong past, so there the run neither learns nor is judged.

    Where the datapath starts with a `delay`, `u` is the input as it comes out of that. A run gets
    it as much earlier, so that a cut reaches the memory and the desired signal together.
    """

    u: Floats
    d: Floats
    active: Bools
    split: int
    joint: int
    settling: int
    delay: int = 0

    @classmethod
    def of(
        cls,
        own: tuple[Floats, Floats],
        other: tuple[Floats, Floats] | None,
        *,
        hold: bool,
        lag: int,
        delay: int = 0,
    ) -> "Pieces":
        """The `other` file is unseen. Without one, `hold` keeps back the last active third."""
        parts = [own] if other is None else [own, other]
        scorings = [Scoring.of(*part) for part in parts]
        active = np.concatenate(
            [each.spread(each.active) & (np.arange(each.samples) >= delay) for each in scorings]
        )
        parts = [(delayed(u, delay), d) for u, d in parts]
        joint = len(own[0])
        split = max(int(scorings[0].mask.argmax()), 1) if hold and other is None else joint
        u, d = (
            np.concatenate(signal) if other else signal[0] for signal in zip(*parts, strict=True)
        )
        return cls(u, d, active, split, joint, min(lag - delay, split // 8), delay)

    @cached_property
    def _cuts(self) -> Ints:
        places = self.split + np.flatnonzero(self.active[self.split :])
        count = min(max(len(places) // _PIECE_SAMPLES, 1), _MAX_PIECES)
        inner = places[len(places) * np.arange(1, count) // count]
        return np.r_[self.split, inner, len(self.u)]

    @property
    def pieces(self) -> int:
        return len(self._cuts) - 1

    @property
    def block(self) -> int:
        return 1 << min(max(self.split // 64, 1), 256).bit_length() - 1

    def take(self, index: int, samples: int, *, unseen: bool, plant_mu: object) -> Take:
        start = int(start_fraction(index) * self.split)
        seen = (start + np.arange(min(self.split, 2 * samples))) % self.split
        # The last quarter of what is active, so that a silent end is not all that is kept back.
        places = np.flatnonzero(self.active[seen])
        cut = max(int(places[3 * len(places) // 4]) if len(places) else 0, 1)
        learning_part, frozen_part = seen[:cut], seen[cut:]
        piece = np.arange(*self._cuts[index % self.pieces :][:2])
        if not unseen and index % 4 == 3 and len(piece):
            # As short as an unseen piece, where a slow start shows that a longer pass would hide.
            learning_part = learning_part[: len(piece)]
        if unseen:
            turn = index // self.pieces % 2
            learning_part, frozen_part = (piece, frozen_part) if turn else (seen, piece)
        return self._played(learning_part, frozen_part[: samples // 4], samples)

    def _played(self, learning_part: Ints, frozen_part: Ints, samples: int) -> Take:
        learning = samples - len(frozen_part)
        order = np.concatenate([np.resize(learning_part, learning), frozen_part])
        time = np.arange(samples)
        cuts = np.r_[False, (np.diff(order) != 1) | (order[1:] == self.joint)]
        refilling = time - np.maximum.accumulate(np.where(cuts, time, -samples)) < self.settling
        if self.delay:
            refilling |= time < self.delay + self.settling
        judged, frozen = self.active[order] & ~refilling, time >= learning
        views = [
            last_third(judged & ~frozen),
            last_third(judged & ~frozen & (time < len(learning_part))),
            judged & frozen,
        ]
        return Take(np.roll(self.u[order], -self.delay), self.d[order], views, frozen | refilling)
