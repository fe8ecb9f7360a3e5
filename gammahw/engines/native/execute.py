"""Runs a lowered program: packs runs into lanes, and spreads the packs over threads."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gammahw import progress
from gammahw.arrays import Floats, Ints
from gammahw.engines.native.frame import COUNTDOWN, EVERY, LEFT
from gammahw.engines.native.kernel import Kernel, compile_kernel
from gammahw.engines.native.packing import Packing
from gammahw.engines.native.vectors import aligned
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


def cores() -> int:
    """The processors that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Native:
    """A program with the kernels compiled for it so far. The options are `compile_kernel`'s."""

    def __init__(self, program: Program, *, literal: bool, least_bits: int = 0) -> None:
        self.program = program
        self._compile = partial(compile_kernel, program, literal=literal, least_bits=least_bits)
        self._kernels: dict[tuple[Request, int], Kernel] = {}
        self._work = program.work
        self._packing = Packing(program)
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
        threads = cores() if jobs * samples * self._work > _THREAD_WORK else 1
        # Repeated batches pay for lanes too, but float results must not depend on earlier calls.
        self._batched = jobs * samples + (self._batched if self.program.fixed and jobs > 1 else 0)
        lanes = self._packing.lanes(jobs, threads, _LANE_WORK * jobs / self._batched)
        kernel = self._kernel(request, lanes)

        cells, words = (np.repeat(t[:, None], runs, axis=1) for t in (kernel.cells, kernel.words))
        cells[..., COUNTDOWN], cells[..., LEFT] = min(every, samples), samples
        cells[..., EVERY] = every
        for name, place in kernel.state.items():
            cells[..., place] = self._starting(name, state.get(name))
        rows = np.empty((variants, runs, -(-samples // every), request.width))

        # Variants of one run are neighbours, so that they read its samples from the cache.
        count = -(-jobs // lanes)
        run, variant = np.divmod(np.minimum(np.arange(count * lanes), jobs - 1), variants)
        starts = [inputs[p].ctypes.data + run * inputs[p].strides[0] for p in self.program.inputs]
        starts.append(rows.ctypes.data + variant * rows.strides[0] + run * rows.strides[1])
        in_words = (lanes * np.arange(count)[:, None] + kernel.word_runs).ravel()
        packs = _Packs(
            _packed(cells[variant, run], lanes),
            _packed(words[variant[in_words], run[in_words]], lanes),
            _packed(np.array(starts).T, lanes),
            np.zeros((count, len(kernel.counters.counts), lanes), dtype=np.int64),
        )
        stride = max(_CALL_WORK // (self._work * lanes), 1)
        _run_packs(kernel, packs, samples, stride, min(threads, count))

        def unpacked(table: NDArray[Any], places: Ints | slice) -> NDArray[Any]:
            flat = table.transpose(0, 2, 1).reshape(count * lanes, -1)[places]
            return flat.reshape(runs, variants, -1).swapaxes(0, 1)

        left: Ints = unpacked(packs.cells, slice(jobs))
        places = in_words.argsort()[:jobs]
        words, counts = unpacked(packs.words, places), unpacked(packs.counts, places)
        counted = kernel.counters.read(left, words, counts)
        return Outcome(rows, self._state(kernel, left, samples), *counted)

    def _kernel(self, request: Request, runs: int) -> Kernel:
        if (request, runs) not in self._kernels:
            slow = self._packing.elements * runs > _SLOW_COMPILE
            with progress.task("Compiling") if slow else nullcontext():
                self._kernels[request, runs] = self._compile(request, runs=runs)
        return self._kernels[request, runs]

    def _starting(self, name: str, given: Floats | None) -> Ints:
        register = self.program.state[name]
        values = register.initial[:, None] if given is None else given
        if not self.program.fixed:
            return values.view(np.int64)
        return (values / self._lsb[name]).astype(np.int64)

    def _state(self, kernel: Kernel, cells: Ints, samples: int) -> dict[str, Floats]:
        reals = cells.view(np.float64)
        state = {}
        for name, place in kernel.state.items():
            values = (cells if self.program.fixed else reals)[..., place] * self._lsb[name]
            held = self.program.state[name]
            state[name] = values.reshape(*cells.shape[:2], *held.state_shape)
            if isinstance(held, DelayLine):  # a ring, whose pointer began at row 0
                state[name] = np.roll(state[name], -samples, axis=2)
        return state


class _Packs(NamedTuple):
    """The memory of all runs. Each array has the shape (packs, places, lanes)."""

    cells: Ints
    words: NDArray[np.int32]
    cursors: Ints
    counts: Ints
    """The overflows of the calls so far."""


def _packed(rows: NDArray[Any], lanes: int) -> NDArray[Any]:
    """A row for each run as (packs, places, lanes), from the start of a cache line."""
    memory = aligned(rows.nbytes // 8).view(rows.dtype).reshape(-1, rows.shape[1], lanes)
    memory.transpose(0, 2, 1)[:] = rows.reshape(-1, lanes, rows.shape[1])
    return memory


def _run_packs(kernel: Kernel, packs: _Packs, samples: int, stride: int, threads: int) -> None:
    tables = [(table.ctypes.data, table.strides[0]) for table in packs[:3]]
    waiting: Iterator[int] = iter(range(len(packs.cells)))
    stop, counts = threading.Event(), kernel.counters.counts

    def work(advance: Callable[[float], None]) -> None:
        call = kernel.caller()
        for pack in waiting:
            cells, words, cursors = (first + pack * step for first, step in tables)
            for start in range(0, samples, stride):
                if stop.is_set():
                    return
                if start:  # before 32 bits run out
                    packs.counts[pack] += packs.words[pack, counts]
                    packs.words[pack, counts] = 0
                count = min(stride, samples - start)
                call(cells, words, count, cursors)
                advance(count)

    total = len(packs.cells) * samples
    if threads == 1 and total <= stride:
        work(lambda amount: None)
    else:
        with progress.task("Simulating", total) as advance, ThreadPoolExecutor(threads) as pool:
            try:
                others = [pool.submit(work, advance) for _ in range(threads - 1)]
                work(advance)
                for other in others:
                    other.result()
            finally:
                stop.set()
    packs.counts[:] += packs.words[:, counts]
