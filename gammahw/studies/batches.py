"""Batches of long records: held in memory, or streamed a segment at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from gammahw.arrays import Bools, Floats
from gammahw.datapaths.cases import Arithmetic, Batch
from gammahw.datapaths.core import Core
from gammahw.design import Design
from gammahw.graph.graph import Graph
from gammahw.studies.scoring import Moments, Scoring, diverged, error_scale, floored_db, spikes
from gammahw.traces import Trace, continued

LOOPED_SAMPLES = 1 << 18
"""The least length of a record in a loop: a pass is then long beside the cost of a call."""
ERRORS = "error_db"
"""The array of a repeated run that has the error in each pass."""
PARTS = "error_parts"
"""The array of a trace that has each block's part in the error, where its score has not."""

_LEAST_PASSES = 5


@dataclass(frozen=True, eq=False)
class RecordBatch(Batch):
    """Records of one length.

    Attributes:
        inputs: By port, shaped (cases, samples).
        scorings: For each case, the scoring of each view. They all have one block.
        start: Keys that are set in every design before it runs, as for a cold start.
        joints: In a loop, the blocks after each joint. Nothing learns there, so a large error in
            them is no burst.
    """

    core: Core
    inputs: Mapping[str, Floats]
    scorings: Sequence[Sequence[Scoring]]
    start: tuple[tuple[str, Any], ...] = ()
    rehearsed: bool = False
    joints: Bools | None = None
    every: int = field(init=False)
    constant_db: Floats = field(init=False)

    def __post_init__(self) -> None:
        constants = [
            [view.relative_db(view.constant_mse) for view in case] for case in self.scorings
        ]
        vars(self).update(every=self.scorings[0][0].block, constant_db=np.array(constants))

    def graph(self, design: Design) -> Graph:
        if self.start:
            started = _started(
                design.model_copy(update={"formats": design.formats.bare()}), self.start
            )
            design = started.model_copy(update={"formats": design.formats})
        return self.core.graph(design)

    def run(
        self, designs: Sequence[Design], engine: Arithmetic, record: Sequence[str] = ()
    ) -> list[Trace]:
        return _run(
            [self.graph(design) for design in designs], self.inputs, engine, record, self.every
        )

    def error_db(self, trace: Trace) -> Floats:
        return self._weighted_db(self._weights, trace)

    def without_spikes(self, reference: Trace) -> Callable[[Trace], Floats] | None:
        with np.errstate(over="ignore", invalid="ignore"):
            parts = self._weights * np.asarray(reference.score)[:, None]
        left_out = spikes(parts, np.count_nonzero(self._weights, axis=2))
        return partial(self._weighted_db, self._weights * ~left_out) if left_out.any() else None

    def _weighted_db(self, weights: Floats, trace: Trace) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            errors = np.einsum("cvb,cb->cv", weights, np.asarray(trace.score))
        return floored_db(errors, self.scorings[0][0].floor)

    def diverged(self, trace: Trace) -> Bools:
        score = np.asarray(trace.score)
        if self.joints is not None:
            score = score[..., ~self.joints]
        return diverged(score, [case[0].loudest for case in self.scorings])

    def settled(self, case: int) -> Bools:
        return self.scorings[case][0].scored

    def learning_curve(self, trace: Trace, case: int) -> Floats:
        curve = self.scorings[case][0].relative(super().learning_curve(trace, case))
        if "freeze" not in self.inputs:
            return curve
        frozen = self.scorings[case][0].score(self.inputs["freeze"][case]) > 0
        return np.where(frozen, np.nan, curve)

    @cached_property
    def _weights(self) -> Floats:
        return np.array([[view.weights / view.variance for view in case] for case in self.scorings])


class RepeatedBatch(Batch):
    """One record played again and again with no reset, for at least so many samples.

    A trace's arrays have `ERRORS`, and the recorded registers after each pass. Its score has each
    block's worst in any pass, then each block's mean over the last quarter of the passes.

    A pass that ends in exactly the state in which it began is what every later pass will be, so
    those are counted without being run.
    """

    def __init__(self, once: Batch, samples: int) -> None:
        assert isinstance(once, RecordBatch)
        self._once, self.every, self.constant_db = once, once.every, once.constant_db
        length = once.scorings[0][0].samples
        self.passes = max(-(-samples // length), _LEAST_PASSES)
        self.samples = self.passes * length

    def graph(self, design: Design) -> Graph:
        return self._once.graph(design)

    def run(
        self, designs: Sequence[Design], engine: Arithmetic, record: Sequence[str] = ()
    ) -> list[Trace]:
        graphs, traces = [self.graph(design) for design in designs], list[Trace]()
        courses, worst, late = [], np.zeros(()), np.zeros(())
        counted, periodic = -(-self.passes // 4), False
        for left in reversed(range(self.passes)):
            if not periodic:
                states = [trace.state for trace in traces] or None
                latest = _run(graphs, self._once.inputs, engine, (), self.every, states)
                periodic = bool(traces) and all(map(_end_alike, traces, latest))
            traces = list(map(continued, traces, latest)) or latest
            courses.append([self._after_pass(trace, record) for trace in latest])
            scores = np.array([trace.score for trace in latest])
            worst = np.maximum(worst, scores)
            if left < counted:
                late = late + scores / counted
        return [
            replace(
                trace,
                arrays={
                    n: np.stack([each[at][n] for each in courses], axis=1) for n in courses[0][at]
                },
                score=np.hstack([worst[at], late[at]]),
            )
            for at, trace in enumerate(traces)
        ]

    def _after_pass(self, trace: Trace, record: Sequence[str]) -> dict[str, Floats]:
        return {ERRORS: self._once.error_db(trace)[:, 0], **{n: trace.state[n] for n in record}}

    def error_db(self, trace: Trace) -> Floats:
        return self._once.error_db(self._late(trace))

    def without_spikes(self, reference: Trace) -> Callable[[Trace], Floats] | None:
        calm = self._once.without_spikes(self._late(reference))
        return None if calm is None else lambda trace: calm(self._late(trace))

    def diverged(self, trace: Trace) -> Bools:
        return self._once.diverged(replace(trace, score=np.hsplit(np.asarray(trace.score), 2)[0]))

    @staticmethod
    def _late(trace: Trace) -> Trace:
        return replace(trace, score=np.hsplit(np.asarray(trace.score), 2)[1])


def _end_alike(a: Trace, b: Trace) -> bool:
    return all(np.array_equal(values, b.state[name]) for name, values in a.state.items())


class Segment(NamedTuple):
    """The next samples of every case, each shaped (cases, samples), and which are scored."""

    inputs: Mapping[str, Floats]
    scored: Bools


class StreamBatch(Batch):
    """Records of any length, in bounded memory. `segments` gives them anew for each run.

    A trace has the last value of what is recorded. Its score has the blocks of the first segment,
    then the worst block of all the others, and last the mean over the scored samples. If the
    records are `held` in memory anyway, it also has `PARTS`, so that spikes can be left out.
    """

    def __init__(
        self,
        core: Core,
        segments: Callable[[], Iterator[Segment]],
        every: int,
        *,
        held: bool = False,
    ) -> None:
        self.core, self.segments, self.every, self._held = core, segments, every, held

    def graph(self, design: Design) -> Graph:
        return self.core.graph(design)

    def run(
        self, designs: Sequence[Design], engine: Arithmetic, record: Sequence[str] = ()
    ) -> list[Trace]:
        graphs, traces = [self.graph(design) for design in designs], list[Trace]()
        target = None if "_scales" in vars(self) else _Target(self.every)
        sums = []
        for segment in self.segments():
            states = [trace.state for trace in traces] or None
            latest = _run(graphs, segment.inputs, engine, record, self.every, states)
            starts = np.arange(0, segment.scored.shape[1], self.every)
            counts = np.add.reduceat(segment.scored, starts, axis=1, dtype=np.int64)
            blocks = np.array([trace.score for trace in latest])
            if not traces:
                first, (worst, squares), scored = blocks, np.zeros((2, *blocks.shape[:2])), 0
            else:
                worst = np.maximum(worst, blocks.max(axis=2))
            with np.errstate(over="ignore", invalid="ignore"):
                squares = squares + (counts * blocks).sum(axis=2)
                scored = scored + counts.sum(axis=1)
                if self._held:
                    sums.append(counts * blocks)
            traces = list(map(continued, traces, latest)) or latest
            if target:
                target.add(segment)
        if target:
            self._scales = target.scales()
            self.constant_db = floored_db(self._scales[1] / self._scales[0])[:, None]
        if sums:
            with np.errstate(over="ignore"):
                parts = np.dstack(sums) / (np.maximum(scored, 1) * self._scales[0])[:, None]
            traces = [
                replace(trace, arrays={**trace.arrays, PARTS: each})
                for trace, each in zip(traces, parts, strict=True)
            ]
        scores = np.dstack([first, worst, squares / np.maximum(scored, 1)])
        return [replace(trace, score=score) for trace, score in zip(traces, scores, strict=True)]

    def error_db(self, trace: Trace) -> Floats:
        with np.errstate(over="ignore"):
            return floored_db(np.asarray(trace.score)[:, -1] / self._scales[0])[:, None]

    def without_spikes(self, reference: Trace) -> Callable[[Trace], Floats] | None:
        return without_spiking_parts(reference)

    def diverged(self, trace: Trace) -> Bools:
        return diverged(np.asarray(trace.score)[:, :-1], self._scales[2])


def without_spiking_parts(reference: Trace) -> Callable[[Trace], Floats] | None:
    """`Batch.without_spikes`, for a batch of one view whose traces may have `PARTS`."""
    if (parts := reference.arrays.get(PARTS)) is None:
        return None
    calm = ~spikes(parts, np.count_nonzero(parts, axis=1))
    if calm.all():
        return None

    def error_db(trace: Trace) -> Floats:
        with np.errstate(over="ignore"):
            return floored_db(trace[PARTS].sum(axis=1, where=calm, keepdims=True))

    return error_db


class _Target:
    """What is known of each case's desired signal once all of it has passed."""

    def __init__(self, every: int) -> None:
        self._every, self._cases = every, list[tuple[Moments, Moments]]()
        self._loudest: Floats = np.zeros(())

    def add(self, segment: Segment) -> None:
        d = segment.inputs.get("d", segment.inputs["u"])
        self._cases = self._cases or [(Moments(), Moments()) for _ in d]
        for row, mask, (scored, whole) in zip(d, segment.scored, self._cases, strict=True):
            scored.add(row[mask])
            whole.add(row)
        centred = d - np.array([whole.mean for _, whole in self._cases])[:, None]
        sums = np.add.reduceat(centred**2, np.arange(0, d.shape[1], self._every), axis=1)
        self._loudest = np.maximum(self._loudest, sums.max(axis=1) / min(self._every, d.shape[1]))

    def scales(self) -> Floats:
        """Rows of the scale of errors, the best constant's error, and the loudest block."""
        constants = [float(scored.variance) for scored, _ in self._cases]
        scales = [
            error_scale(constant, float(whole.variance), float(whole.mean))
            for constant, (_, whole) in zip(constants, self._cases, strict=True)
        ]
        return np.array([scales, constants, np.maximum(self._loudest, scales)])


@lru_cache(maxsize=256)
def _started(design: Design, start: tuple[tuple[str, Any], ...]) -> Design:
    return design.updated(dict(start))


def _run(
    graphs: Sequence[Graph],
    inputs: Mapping[str, Floats],
    engine: Arithmetic,
    record: Sequence[str],
    every: int,
    states: Any = None,
) -> list[Trace]:
    from gammahw.engines.run import run_variants

    if not graphs:
        return []
    ports = {port: samples for port, samples in inputs.items() if port in graphs[0].inputs}
    return run_variants(
        graphs, ports, engine=engine, record=record, state=states, every=every, score=True
    )
