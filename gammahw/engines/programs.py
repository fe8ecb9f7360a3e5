"""Chooses how graphs are lowered for a job. Every choice gives the same bits."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from gammahw.engines.native.execute import Native
from gammahw.engines.native.options import Options
from gammahw.graph import nodes
from gammahw.graph.graph import Graph
from gammahw.graph.lower_fixed import Tuning, lower_fixed
from gammahw.graph.lower_float import lower_float
from gammahw.graph.ops import signed_bits
from gammahw.graph.program import Program
from gammahw.graph.rounding import SIGN_BLIND
from gammahw.graph.simplify import simplify

_SHORT_WORK, _SEARCH_WORK = 1 << 28, 1 << 33
"""Up to so many operations, a kernel saves less than compiling it costs: one with the lanes that
the given formats need, and one with no more than their operations."""
_FEW_JOBS = 4
"""So few runs seldom share a vector, and each is then bound by its longest chain of operations."""
_TINY_WORK, _TINY_SIZE = 20, 4
"""The most products and casts, and the longest array, that one run takes without vectors."""

Natives = list[tuple[list[int], Native]]
"""Programs, each with the places of the graphs that it runs."""


class Programs:
    """Graphs of one structure, with the programs made of them so far.

    Only `literal` programs, which have their constants in their code, are simplified: what the
    ranges decide changes with the formats, and each change would be another kernel to compile.
    """

    def __init__(self, graphs: tuple[Graph, ...], *, fixed: bool, literal: bool) -> None:
        self._graphs, self._fixed, self._literal = graphs, fixed, literal
        self._tiny = _is_tiny(graphs[0], fixed=fixed)
        self._elements = sum(node.size for node in graphs[0].nodes)
        self._work = 0
        self._made: dict[Tuning | None, Natives] = {}

    def suited(self, runs: int, samples: int) -> Natives:
        """The programs for a job of this size. Earlier jobs count: a long run comes in segments."""
        if not self._fixed:
            return self._tuned(None)
        jobs = len(self._graphs) * runs
        self._work += jobs * samples * self._elements
        if not self._literal and self._work <= _SHORT_WORK:
            return self._tuned("reuse")
        if jobs > _FEW_JOBS:
            brief = not self._literal and self._work <= _SEARCH_WORK
            natives = self._tuned("search" if brief else "throughput")
            if not all(native.declines_lanes(runs, samples) for _, native in natives):
                return natives
        return self._tuned("scalar" if self._tiny else "latency")

    def _tuned(self, tuning: Tuning | None) -> Natives:
        if tuning not in self._made:
            options = Options(self._literal, 64 if tuning == "reuse" else 0, self._tiny)
            split = self._split(tuning)
            self._made[tuning] = [(places, Native(program, options)) for places, program in split]
        return self._made[tuning]

    def _split(self, tuning: Tuning | None) -> list[tuple[list[int], Program]]:
        """Variants that would slow all the others go apart."""
        places, found = list(range(len(self._graphs))), []
        slow = [tuning in ("throughput", "search") and _tests_signs(g) for g in self._graphs]
        for group in _parted(places, slow):
            program = self._lowered(group, tuning)
            if len(parts := _parted(group, _past_64_bits(program))) == 1:
                found.append((group, program))
            else:
                found += [(part, self._lowered(part, tuning)) for part in parts]
        return found

    def _lowered(self, places: Sequence[int], tuning: Tuning | None) -> Program:
        graphs = [self._graphs[at] for at in places]
        if not self._fixed:
            return lower_float(*graphs)
        program = lower_fixed(*graphs, tuning=tuning)
        return simplify(program) if self._literal else program


programs_of = lru_cache(maxsize=96)(Programs)


def _parted(places: list[int], marks: Sequence[bool]) -> list[list[int]]:
    """Those that are marked and those that are not, if there are any."""
    pairs = list(zip(places, marks, strict=True))
    return [[at for at, mark in pairs if mark == kind] for kind in sorted(set(marks))]


def _tests_signs(graph: Graph) -> bool:
    """Whether it has a rounding that takes more operations, which its variants would share."""
    modes = {quantizer.rounding for quantizer in graph.quantizers.values()}
    return not modes <= {*SIGN_BLIND, "stochastic"}


def _past_64_bits(program: Program) -> list[bool]:
    wide = np.zeros(program.variants, dtype=bool)
    for op in program.ops:
        if op.bits > 64:
            wide |= np.frompyfunc(signed_bits, 2, 1)(op.lows, op.highs) > 64
    return list(map(bool, wide))


def _is_tiny(graph: Graph, *, fixed: bool) -> bool:
    """Whether moving values into vectors and out would take one run longer than all of its work."""
    work = sum(node.size for node in graph.nodes if isinstance(node, nodes.Mul | nodes.Fit))
    most = _TINY_WORK if fixed else 2 * _TINY_WORK
    return work <= most and all(node.size <= _TINY_SIZE for node in graph.nodes)
