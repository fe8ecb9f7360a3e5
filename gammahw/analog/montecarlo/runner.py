"""One circuit and one segment of its signal, ready to run any number of trials."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from gammahw import progress
from gammahw.analog.analysis.compare import swings
from gammahw.analog.analysis.segments import Segment
from gammahw.analog.montecarlo.transient import Responses, solve_trials
from gammahw.analog.solver.transient import solve, stays_linear, substeps
from gammahw.analog.topologies.assembly import circuit_model, ideal_model
from gammahw.analog.topologies.circuit import Circuit
from gammahw.analog.topologies.draws import (
    BLOCK,
    complete_tolerance,
    draw,
    random_variables,
    varied,
)
from gammahw.arrays import Floats
from gammahw.engines.native.execute import cores
from gammahw.engines.native.vectors import LANES

T = TypeVar("T")

_BATCH_ENTRIES = 1 << 19
_BATCH_WORK = 1 << 29


class TrialRunner:
    """A circuit under one segment of its signal, on which any of its trials can be run.

    `ideal` has the ideal memory's signals in volts. Errors are fractions of `swings`.
    """

    def __init__(self, circuit: Circuit, segment: Segment) -> None:
        self.circuit, self.segment = circuit, segment
        self.spec = complete_tolerance(circuit)
        self.variables = random_variables(circuit, self.spec)
        self.wave = segment.waveform(circuit.sample_rate, circuit.scale)
        self.ideal = solve(ideal_model(circuit), self.wave)
        self.swings = swings(self.ideal, circuit.weights)
        model = circuit_model(circuit)
        self._substeps = 1 if model.linear else substeps(model, self.wave)
        size, samples = len(model.a), len(self.wave.samples)
        each = 20 if stays_linear(model, self.wave) else 8 * self._substeps
        self._work = size * (samples * each + 10 * size**2)
        # A batch short of a whole vector wastes lanes, which is worth some memory to avoid.
        roomy = max(_BATCH_ENTRIES // size**2, min(4 * _BATCH_ENTRIES // size**2, LANES))
        most = min(roomy, max(_BATCH_WORK // self._work, LANES), BLOCK)
        self._batch = 1 << max(most.bit_length() - 1, 2)

    def affordable(self, most: int) -> int:
        """How many of the first trials a side study takes: `most`, unless they are costly."""
        return min(self.spec.trials, max(min(most, most * 500_000 // self._work), most // 16))

    def deviates(self, start: int, stop: int) -> Floats:
        """What those trials drew, as fractions of each variable's limit."""
        return draw(self.spec, self.variables, start, stop)

    def built(self, deviates: Floats) -> Circuit:
        return varied(self.circuit, self.variables, deviates)

    def solve(
        self,
        batch: Circuit,
        *,
        reference: Floats | None = None,
        keep: Sequence[int] = (),
    ) -> Responses:
        """The signals of a batch against `reference`, by default the ideal memory's."""
        against = self.ideal if reference is None else reference
        count = self._substeps
        return solve_trials(circuit_model(batch), self.wave, against, keep=keep, substeps=count)

    def errors(self, deviates: Floats, label: str, *, reference: Floats | None = None) -> Floats:
        """The error of the worst signal, for each row of `deviates`."""

        def job(start: int, stop: int) -> Floats:
            peaks = self.solve(self.built(deviates[start:stop]), reference=reference).peaks
            return np.asarray((peaks / self.swings).max(axis=1))

        return np.concatenate([np.empty(0), *self.batches(label, len(deviates), job)])

    def batches(
        self, label: str, count: int, job: Callable[[int, int], T], *, most: int = BLOCK
    ) -> Iterator[T]:
        """`job(start, stop)` over `count` trials, in order, on every processor.

        Only a few batches are under way at a time, so memory does not grow with `count`.
        """
        size, threads = min(self._batch, most), cores()
        waiting: deque[tuple[int, Future[T]]] = deque()
        with progress.task(label, count) as advance, threadpool_limits(1):
            pool = ThreadPoolExecutor(threads)
            try:
                for start in range(0, count, size):
                    stop = min(start + size, count)
                    waiting.append((stop - start, pool.submit(job, start, stop)))
                    while len(waiting) > (2 * threads if stop < count else 0):
                        done, future = waiting.popleft()
                        yield future.result()
                        advance(done)
            finally:
                pool.shutdown(cancel_futures=True)
