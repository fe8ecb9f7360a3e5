"""Runs a lowered program: packs runs into lanes, and spreads the packs over threads."""

import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gammahw import progress
from gammahw.arrays import Floats, Ints
from gammahw.capacity import cores
from gammahw.engines.native.forecast import Forecast
from gammahw.engines.native.frame import COUNTDOWN, EVERY, LEFT
from gammahw.engines.native.kernel import Kernel, compile_kernel
from gammahw.engines.native.options import Options
from gammahw.engines.native.packs import Packs
from gammahw.engines.native.workload import Workload
from gammahw.engines.request import Outcome, Request
from gammahw.graph.ops import DelayLine, lsb
from gammahw.graph.program import Program

_CALL_WORK = 1 << 27
"""Operations in one native call, which cannot be interrupted: some tens of milliseconds."""
_SLOW_COMPILE = 50_000
_THREAD_WORK = 1 << 22
"""Below this many operations, starting threads costs more than they save."""
_LANE_WORK = 150_000
"""A job's share of compiling a kernel takes about as long as running it for this many samples."""
_PROBE = 4096
"""A program's first job is tried on this many samples, if it has `_PROBED` or more."""
_PROBED = 1 << 19


class Native:
    """A program with the kernels compiled for it so far."""

    def __init__(self, program: Program, options: Options) -> None:
        self.program = program
        self._options = options
        self._kernels: dict[tuple[Request, Options], Kernel] = {}
        self._forecast = Forecast()
        self._work = program.work
        self._workload = Workload(program)
        self._batched = 0
        self._lsb = {name: lsb(op.grid)[:, None, None] for name, op in program.state.items()}

    def run(
        self,
        inputs: Mapping[str, Floats],
        request: Request,
        every: int,
        state: Mapping[str, Floats],
    ) -> Outcome:
        """Every variant on every run. Inputs are (runs, samples, ...), each run contiguous."""
        runs, samples = next(iter(inputs.values())).shape[:2]
        variants = self.program.variants
        jobs = variants * runs
        lanes, threads = self._spread(jobs, samples)
        # Repeated batches pay for lanes too, but float results must not depend on earlier calls.
        if self.program.fixed and jobs > 1:
            self._batched += jobs * samples
        forecast = self._forecast
        if self.program.fixed and forecast.blank and lanes == 1 and samples >= _PROBED:
            self.run(
                {port: data[:, :_PROBE] for port, data in inputs.items()}, request, every, state
            )
        overflowing = forecast.overflowing(jobs * samples, lanes)
        options = replace(self._options, runs=lanes, overflowing=overflowing)
        kernel = self._kernel(request, options)

        cells = np.repeat(kernel.cells[:, None], runs, axis=1)
        words = np.repeat(kernel.words[:, None], runs, axis=1)
        cells[..., COUNTDOWN], cells[..., LEFT] = min(every, samples), samples
        cells[..., EVERY] = every
        for name, (narrow, place) in kernel.state.items():
            (words if narrow else cells)[..., place] = self._starting(name, state.get(name))
        rows = np.empty((variants, runs, -(-samples // every), request.width))
        cursors = np.empty((variants, runs, len(self.program.inputs) + 1), dtype=np.int64)
        for column, port in enumerate(self.program.inputs):
            cursors[..., column] = _starts(inputs[port])
        cursors[..., -1] = _starts(rows)[:, None] + rows.strides[1] * np.arange(runs)

        packs = Packs(kernel, cells, words, cursors)
        stride = max(_CALL_WORK // (self._work * lanes), 1)
        _run_packs(kernel, packs, samples, stride, min(threads, packs.count))
        cells, words, counts = packs.unpacked()
        peaks, overflows = kernel.counters.read(cells, words, counts)
        forecast.note(overflows, jobs * samples)
        return Outcome(rows, self._state(kernel, cells, words, samples), peaks, overflows)

    def declines_lanes(self, runs: int, samples: int) -> bool:
        """Whether it would take these runs one by one. If so, they count as an earlier batch."""
        jobs = self.program.variants * runs
        declined = self._spread(jobs, samples)[0] == 1
        if declined:
            self._batched += jobs * samples
        return declined

    def _spread(self, jobs: int, samples: int) -> tuple[int, int]:
        """The lanes and the threads for so many runs."""
        threads = cores() if jobs * samples * self._work > _THREAD_WORK else 1
        compiling = _LANE_WORK * jobs / (jobs * samples + self._batched)
        return self._workload.lanes(jobs, threads, compiling), threads

    def _kernel(self, request: Request, options: Options) -> Kernel:
        if (request, options) not in self._kernels:
            slow = self._workload.elements * options.runs > _SLOW_COMPILE
            with progress.task("Compiling") if slow else nullcontext():
                self._kernels[request, options] = compile_kernel(self.program, request, options)
        return self._kernels[request, options]

    def _starting(self, name: str, given: Floats | None) -> Ints:
        register = self.program.state[name]
        values = register.initial[:, None] if given is None else given
        if not self.program.fixed:
            return values.view(np.int64)
        return (values / self._lsb[name]).astype(np.int64)

    def _state(
        self, kernel: Kernel, cells: Ints, words: NDArray[Any], samples: int
    ) -> dict[str, Floats]:
        wide = cells if self.program.fixed else cells.view(np.float64)
        state = {}
        for name, (narrow, place) in kernel.state.items():
            values = (words if narrow else wide)[..., place] * self._lsb[name]
            held = self.program.state[name]
            state[name] = values.reshape(*cells.shape[:2], *held.state_shape)
            if isinstance(held, DelayLine):  # a ring, whose pointer began at row 0
                state[name] = np.roll(state[name], -samples, axis=2)
        return state


def _starts(array: Floats) -> Ints:
    """The address of each entry along the first axis."""
    return array.ctypes.data + array.strides[0] * np.arange(len(array))


def _run_packs(kernel: Kernel, packs: Packs, samples: int, stride: int, threads: int) -> None:
    waiting: Iterator[int] = iter(range(packs.count))
    stop = threading.Event()

    def work(advance: Callable[[float], None]) -> None:
        call = kernel.caller()
        for pack in waiting:
            cells, words, cursors = packs.addresses(pack)
            for start in range(0, samples, stride):
                if stop.is_set():
                    return
                if start:
                    packs.carry_counts(pack)
                count = min(stride, samples - start)
                call(cells, words, count, cursors)
                advance(count)

    total = packs.count * samples
    if threads == 1 and total <= stride:
        work(lambda amount: None)
        return
    with progress.task("Simulating", total) as advance, ThreadPoolExecutor(threads) as pool:
        try:
            others = [pool.submit(work, advance) for _ in range(threads - 1)]
            work(advance)
            for other in others:
                other.result()
        finally:
            stop.set()
