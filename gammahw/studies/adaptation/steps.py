"""The one tuner of step sizes: a coarse grid of float runs, then a walk downhill from the best."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from gammahw.arrays import Floats
from gammahw.datapaths.cases import Batch
from gammahw.datapaths.choices import Choice, Choices, with_choices
from gammahw.design import Design
from gammahw.studies.evaluate import largest_peaks, learns
from gammahw.studies.ranges import with_placeholders
from gammahw.studies.scoring import loss_db
from gammahw.traces import Trace

MARGIN = 2
"""Octaves. Other data may be louder than the record, and LMS feels the square of its level."""

_PER_OCTAVE_DB = 0.03
"""What a step has to gain to be worth each octave away from the usual one. Without this, μ's step
in the corpus's `tones-predictor` falls until μ cannot move."""
_GRID = (-4, -2, 0, 2, 4), (-6, -3, 0, 3)
"""Octaves from the usual steps: of the first, which moves the weights, and of the others. From
the usual steps alone, the walk ends in a worse valley in the corpus's `focused-online`."""
_RETREAT = range(5, 53)
"""Octaves by which all steps fall together, if the whole grid diverges."""


def octave(value: float) -> int:
    """The exponent of the power of two at or below `value`, kept to what a design can hold."""
    return math.frexp(min(max(value, 2.0**-100), 2.0**100))[1] - 1


class Start(NamedTuple):
    """Keys that say where learning starts, and the exponent of each step that is usual there."""

    choices: Choices
    usual: Mapping[str, int]


class Candidate(NamedTuple):
    """A start by its rank, and each step in octaves from the usual one."""

    start: int
    shifts: tuple[int, ...]


class Errors(NamedTuple):
    """Of one candidate in its worst case, in decibels.

    Attributes:
        online: Its error over the bound. A large step follows the signal, and can seem to beat the
            bound with weights that are useless a moment later. That earns nothing.
        frozen: The error of the values that it learned.
        loss: What it loses in the registers that the design gives, where a small step stalls.
    """

    online: float
    frozen: float = 0.0
    loss: float = 0.0


_DIVERGED = Errors(math.inf)


@dataclass(frozen=True, eq=False)
class Tuning:
    """What steps are tuned for.

    Attributes:
        design: Complete but for the steps, the keys of the starts, and any formats.
        batch: The data.
        starts: Best first. All have the same steps to choose.
        bound_db: For each case, the error below which nothing is credited.
        record: The outputs that `frozen_db` reads.
        frozen_db: Gives the error of the values that a run learned.
        in_fixed_point: Count what the design's own formats lose.
        margin: The octaves by which the steps must be able to grow without diverging.
    """

    design: Design
    batch: Batch
    starts: Sequence[Start]
    bound_db: Floats | float = -60.0
    record: Sequence[str] = ()
    frozen_db: Callable[[Trace], float] | None = None
    in_fixed_point: bool = False
    margin: int = MARGIN


class Tuner:
    """`errors` has every candidate that has been run."""

    def __init__(self, tuning: Tuning) -> None:
        self._tuning, self._keys = tuning, list(tuning.starts[0].usual)
        self.errors: dict[Candidate, Errors] = {}

    def best(self) -> Candidate:
        """The best that is clear of divergence. If all diverge, a given step is at fault."""
        margin = self._tuning.margin
        usual = [Candidate(at, (0,) * len(self._keys)) for at in range(len(self._tuning.starts))]
        self._run(
            [self._moved(usual[0], *by) for by in product(*_GRID)]
            + [self._moved(at, *by) for at in usual[1:] for by in product((0, 3), (-4, 0))]
        )
        while True:
            best = min([usual[0], *self.errors], key=self._cost)
            if math.isinf(self._cost(best)):
                around = [self._moved(usual[0], -by, -by) for by in _RETREAT]
            else:
                moves = [*product((-1, 0, 1), repeat=2), (margin, margin)]
                around = [self._moved(best, *by) for by in moves]
                around += [best._replace(start=at.start) for at in usual]
            if not self._run(around):
                return best

    def choices(self, candidate: Candidate) -> Choices:
        start = self._tuning.starts[candidate.start]
        why = f"the best of {len(self.errors)} float runs that stay well clear of divergence"
        steps = {
            key: Choice(2.0 ** min(max(start.usual[key] + shift, -100), 100), why)
            for key, shift in zip(self._keys, candidate.shifts, strict=True)
        }
        return {**start.choices, **steps}

    def is_clear(self, candidate: Candidate) -> bool:
        """Whether no run has diverged with steps that are within the margin of these."""
        ceiling = [shift + self._tuning.margin for shift in candidate.shifts]
        return not any(
            errors is _DIVERGED
            and other.start == candidate.start
            and all(shift <= top for shift, top in zip(other.shifts, ceiling, strict=True))
            for other, errors in self.errors.items()
        )

    def _moved(self, candidate: Candidate, weights: int, others: int) -> Candidate:
        """With the weights' step and the other steps moved by these octaves."""
        moves = [weights if key.endswith("weight_step") else others for key in self._keys]
        return candidate._replace(
            shifts=tuple(np.add(candidate.shifts, moves, dtype=int).tolist()) if moves else ()
        )

    def _cost(self, candidate: Candidate) -> float:
        """In decibels. The error on line and the error frozen count alike."""
        if not self.is_clear(candidate):
            return math.inf
        online, frozen, loss = self.errors[candidate]
        # Without this, the corpus's `floored-mu` gets a step at which it loses 2.6 dB.
        # The loss is capped, or a format that is too short would hide behind a poor float run.
        stalling = min(2 * loss, 1.2 + 0.02 * loss)
        unusual = _PER_OCTAVE_DB * sum(map(abs, candidate.shifts))
        return ((online + frozen) / 2 if self._tuning.frozen_db else online) + stalling + unusual

    def _run(self, candidates: Iterable[Candidate]) -> bool:
        """Run those that are new, and say whether any was."""
        tuning = self._tuning
        new = [at for at in dict.fromkeys(candidates) if at not in self.errors]
        batch, stable = tuning.batch, {}
        designs = [with_choices(tuning.design, self.choices(at)) for at in new]
        traces = batch.run(designs, "float", tuning.record)
        for at, design, trace in zip(new, designs, traces, strict=True):
            self.errors[at], errors = _DIVERGED, batch.error_db(trace)
            if batch.diverged(trace).any():
                continue
            frozen = tuning.frozen_db(trace) if tuning.frozen_db else 0.0
            online = max(float(np.max(errors[:, 0] - tuning.bound_db)), 0.0)
            self.errors[at] = Errors(online, min(frozen, 1e3))
            if tuning.in_fixed_point and learns(batch, errors).any():
                stable[at] = (
                    with_placeholders(design, batch.graph(design), largest_peaks(trace)),
                    errors,
                )
        fixed = batch.run([design for design, _ in stable.values()], "fixed")
        for (at, (_, errors)), trace in zip(stable.items(), fixed, strict=True):
            loss = float(loss_db(batch.error_db(trace), errors).max())
            self.errors[at] = self.errors[at]._replace(loss=max(loss, 0.0))
        return bool(new)


def tuned(tuning: Tuning) -> Choices:
    """The best start and steps."""
    if len(tuning.starts) == 1 and not tuning.starts[0].usual:
        return tuning.starts[0].choices
    tuner = Tuner(tuning)
    return tuner.choices(tuner.best())


def steadied(
    design: Design, keys: Sequence[str], batch: Batch, octaves: int = 12
) -> dict[str, float] | None:
    """Those of the steps `keys` that must fall for no float run to diverge, as little as will do.

    None if that takes more than `octaves`.
    """
    steps = {key: design.value(key) for key in keys}
    falls = sorted(
        product(range(octaves + 1), repeat=len(keys)), key=lambda by: (max(by, default=0), sum(by))
    )
    # A step falls alone, or all fall together.
    falls = [by for by in falls if len(set(by) - {0}) <= 1]
    # Most often none must fall, or one by a little. Only the time depends on these batches.
    for tried in (falls[:1], falls[1:13], falls[13:]):
        changes = [
            {k: max(steps[k] / 2**n, 2.0**-100) for k, n in zip(keys, by, strict=True) if n}
            for by in tried
        ]
        traces = batch.run([design.updated(change) for change in changes], "float") if tried else []
        for change, trace in zip(changes, traces, strict=True):
            if not batch.diverged(trace).any():
                return change
    return None
