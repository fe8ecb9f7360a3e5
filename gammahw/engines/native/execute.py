"""Runs a lowered program: packs runs into lanes, and spreads the packs over threads."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import Any

import numpy as np

from gammahw import progress
from gammahw.arrays import Floats, Ints
from gammahw.engines.native import jit
from gammahw.engines.native.frame import COUNTDOWN, EVERY, LEFT, LINE
from gammahw.engines.native.kernel import Kernel, compile_kernel
from gammahw.engines.request import Outcome, Request
from gammahw.graph.ops import Const, DelayLine, lsb
from gammahw.graph.program import Program

_CALL_WORK = 1 << 27
"""Operations in one native call, which cannot be interrupted: some tens of milliseconds."""
_SLOW_COMPILE = 50_000
_THREAD_WORK = 1 << 22
"""Below this many operations, starting threads costs more than they save."""
_LANE_WORK = 256
"""A kernel with lanes takes longer to compile for each element of the program, which pays only
from this many samples an element."""


def cores() -> int:
    """The processors that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Native:
    """A program with the kernels compiled for it so far."""

    def __init__(self, program: Program, *, literal: bool) -> None:
        self.program = program
        self.literal = literal
        self._kernels: dict[tuple[Request, int], Kernel] = {}
        self._work = program.work
        self._elements = sum(op.size for op in program.ops if not isinstance(op, Const))
        self._batched = 0
        self._wide = program.fixed and any(op.bits > 64 for op in program.ops)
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
        work = jobs * samples * self._work
        threads = cores() if work > _THREAD_WORK else 1
        # Repeated batches pay for lanes too, but float results must not depend on earlier calls.
        self._batched = jobs * samples + (self._batched if self.program.fixed and jobs > 1 else 0)
        many = self._batched > _LANE_WORK * self._elements
        kernel = self._kernel(request, self._lanes(jobs, threads) if many else 1)

        cells = np.repeat(kernel.table[:, None], runs, axis=1)
        cells[..., COUNTDOWN], cells[..., LEFT] = min(every, samples), samples
        cells[..., EVERY] = every
        for name, place in kernel.state.items():
            cells[..., place] = self._starting(name, state.get(name))
        rows = np.empty((variants, runs, -(-samples // every), request.width))

        # Variants of one run are neighbours, so that they read its samples from the cache.
        packs = -(-jobs // kernel.runs)
        run, variant = np.divmod(np.minimum(np.arange(packs * kernel.runs), jobs - 1), variants)
        frames = _aligned((packs, cells.shape[-1], kernel.runs))
        frames.transpose(0, 2, 1)[:] = cells[variant, run].reshape(packs, kernel.runs, -1)
        starts = [inputs[p].ctypes.data + run * inputs[p].strides[0] for p in self.program.inputs]
        starts.append(rows.ctypes.data + variant * rows.strides[0] + run * rows.strides[1])
        cursors = np.array(starts).reshape(-1, packs, kernel.runs).transpose(1, 0, 2).copy()
        stride = max(_CALL_WORK // (self._work * kernel.runs), 1)
        _run_packs(kernel, frames, cursors, samples, stride, min(threads, packs))

        flat = frames.transpose(0, 2, 1).reshape(-1, cells.shape[-1])[:jobs]
        return self._outcome(kernel, rows, flat.reshape(runs, variants, -1).swapaxes(0, 1), samples)

    def _lanes(self, jobs: int, threads: int) -> int:
        if self._wide:  # no processor has vectors of integers past 64 bits
            return 1
        most = jit.target().lanes
        return min(1 << (-(-jobs // threads) - 1).bit_length(), most)

    def _kernel(self, request: Request, runs: int) -> Kernel:
        if (request, runs) not in self._kernels:
            slow = self._elements * runs > _SLOW_COMPILE
            with progress.task("Compiling") if slow else nullcontext():
                kernel = compile_kernel(self.program, request, runs=runs, literal=self.literal)
            self._kernels[request, runs] = kernel
        return self._kernels[request, runs]

    def _starting(self, name: str, given: Floats | None) -> Ints:
        register = self.program.state[name]
        values = register.initial[:, None] if given is None else given
        if not self.program.fixed:
            return values.view(np.int64)
        return (values / self._lsb[name]).astype(np.int64)

    def _outcome(self, kernel: Kernel, rows: Floats, cells: Ints, samples: int) -> Outcome:
        reals = cells.view(np.float64)
        state = {}
        for name, place in kernel.state.items():
            values = (cells if self.program.fixed else reals)[..., place] * self._lsb[name]
            held = self.program.state[name]
            state[name] = values.reshape(*cells.shape[:2], *held.state_shape)
            if isinstance(held, DelayLine):  # a ring, whose pointer began at row 0
                state[name] = np.roll(state[name], -samples, axis=2)
        return Outcome(rows, state, *kernel.counters.read(cells))


def _aligned(shape: tuple[int, int, int]) -> Ints:
    """An empty array that starts on a cache line."""
    size = shape[0] * shape[1] * shape[2]
    spare = np.empty(size + LINE, dtype=np.int64)
    start = -spare.ctypes.data // 8 % LINE
    return spare[start : start + size].reshape(shape)


def _run_packs(
    kernel: Kernel, frames: Ints, cursors: Any, samples: int, stride: int, threads: int
) -> None:
    frame, cursor = frames.ctypes.data, cursors.ctypes.data
    waiting: Iterator[int] = iter(range(len(frames)))
    stop = threading.Event()

    def work(advance: Callable[[float], None]) -> None:
        for pack in waiting:
            for start in range(0, samples, stride):
                if stop.is_set():
                    return
                count = min(stride, samples - start)
                kernel.run(
                    frame + pack * frames.strides[0], count, cursor + pack * cursors.strides[0]
                )
                advance(count)

    total = len(frames) * samples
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
