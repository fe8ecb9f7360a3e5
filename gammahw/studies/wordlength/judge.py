"""The formats that `optimize` may choose, what they cost, and the cheapest that pass."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal

from gammahw.datapaths.ports import error_port
from gammahw.design import Design
from gammahw.design.formats import ERROR_OPERAND
from gammahw.graph.cost import Cost, cost, costs
from gammahw.graph.devices import Device
from gammahw.graph.formats import MIN_BITS
from gammahw.graph.graph import Graph
from gammahw.studies.evaluate import CaseEvaluation
from gammahw.studies.ranges import most_bits
from gammahw.studies.wordlength.acceptance import Acceptance
from gammahw.studies.wordlength.search import Knob, Price, Search
from gammahw.studies.wordlength.words import (
    Words,
    holding_integers,
    least_integers,
    wide_design,
    word,
    words_of,
)

Measure = Literal["area", "registers"] | Device

_LUT_BITS = 64
"""Table bits for a unit of area: what a six-input LUT holds, as it does a bit of a product."""
_NEW_BITS = 16
"""The length at which a signal starts that a similar design does not have."""
_ROOM_BITS = 3
"""Integer bits beyond the peaks of the search's cases, so that wide words clip in no other."""
_NEAR_UNIFORM = 1.5
"""The search also descends from a uniform word that costs less than this many times its best."""


@dataclass(frozen=True, eq=False)
class Candidate:
    """`loss` is the worst case's in dB. `faults` names what else rules the candidate out."""

    words: Words
    design: Design
    graph: Graph
    loss: float
    faults: tuple[str, ...]

    @cached_property
    def cost(self) -> Cost:
        return cost(self.graph)

    @property
    def formats(self) -> Words:
        """Its `words`, with the formats that were locked or that follow from them."""
        return words_of(self.graph)

    @property
    def bits(self) -> int:
        """Of its longest word."""
        return max(form.bits for form in self.words.values())


def cost_data(found: Cost) -> dict[str, Any]:
    """For `report.json`."""
    names = ("area", "register_bits", "multipliers", "table_bits")
    return {name: getattr(found, name) for name in names}


@dataclass(frozen=True)
class Terms:
    """What a search is asked for.

    Attributes:
        limit: The loss in dB that no case may pass.
        measure: The cost to minimise.
        saturate: Signals that only steer the learning may get less range than they reach. No other
            may overflow at or below the nominal level.
        verified: The further limits of `verify` hold too.
    """

    limit: float
    measure: Measure = "area"
    saturate: bool = True
    verified: bool = True


class Judge:
    """Runs formats for `design`, which is the evaluation's reference or that with an option.

    Attributes:
        integers: The integer bits that hold each searched signal's float peak at every level.
        locked: The signals that keep their formats. Unless it is one of them, the port `error`
            follows the desired signal and the output.
        tried: Every candidate that has been run.
    """

    def __init__(self, evaluation: CaseEvaluation, design: Design, terms: Terms) -> None:
        self.evaluation, self.design, self.terms = evaluation, design, terms
        self._core = evaluation.datapath.core
        self._ranges = evaluation.source.ranges_at(max(case.level for case in evaluation.cases))
        self._graph = graph = self._core.graph(design)
        idle, peaks = evaluation.datapath.idle, evaluation.peaks(design)
        working = [name for name in graph.signals if name not in idle]
        self.integers = holding_integers(graph, {n: peaks[n] for n in working}, self._ranges)
        self.locked = [name for name in working if design.formats.is_locked(name)]
        self._follows = ERROR_OPERAND in working and "error" not in self.locked
        kept = [*self.locked, "error"] if self._follows else self.locked
        self._names = [name for name in working if name not in kept]
        self._clippable = [name for name in self._names if self._may_clip(name)]
        self.knobs = [Knob(name, integer) for integer in (False, True) for name in self._names]
        least = least_integers(graph, self._ranges)
        self.search = Search(graph, self._used, self._prices, least)
        self._rough = Search(graph, partial(self._used, rough=True), self._prices, least)
        same = design == evaluation.reference
        self._acceptance = Acceptance(evaluation, terms.limit, terms.verified, same)
        self.tried: dict[Design, Candidate] = {}

    @cached_property
    def ideal(self) -> Design:
        """The design with words that do no harm, for the locked signals too."""
        names, limit = list(self.integers), self.terms.limit
        return wide_design(self.evaluation, self.design, names, self._ranges, limit)

    @property
    def wide(self) -> Words:
        """The formats from which the search comes down."""
        return self._words(self.ideal)

    @property
    def roomy(self) -> Words:
        """The wide formats with range to spare, for data that the search has not seen."""
        return self.search.grown(self.wide, self._names, _ROOM_BITS, 0)

    @property
    def roomy_ideal(self) -> Design:
        """`ideal` with range to spare."""
        words = words_of(self._core.graph(self.ideal))
        return self.design.with_formats(self.search.grown(words, self.integers, _ROOM_BITS, 0))

    def would_pass_unlocked(self) -> bool:
        """Whether wide words for the locked signals too meet the limit and the checks."""
        return self._acceptance.measured([self.ideal])[0].used(self.terms.limit) <= 1

    def design_of(self, words: Words) -> Design:
        clipped = [name for name in self._clippable if words[name].integer < self.integers[name]]
        if self._follows:
            ports = {**words_of(self._graph), **words}
            words = {**words, "error": error_port(self._graph, ports, self.integers["error"])}
        return self.design.with_formats(words).with_overflow_allowed(clipped)

    def candidate(self, words: Words) -> Candidate:
        """The outcome of formats on the present cases."""
        self.search.used([words])
        design = self.design_of(words)
        return self.tried.get(design) or Candidate(words, design, self._graph, math.inf, ())

    def use(self, evaluation: CaseEvaluation) -> None:
        """Judge on other cases from now on."""
        self.evaluation = evaluation
        self._acceptance = replace(self._acceptance, evaluation=evaluation)
        self.search.forget()
        self._rough.forget()

    def with_limit(self, limit: float) -> "Judge":
        """The same judge with another limit on loss."""
        return Judge(self.evaluation, self.design, replace(self.terms, limit=limit))

    def cheapest(self, near: Words | None = None) -> Words | None:
        """The cheapest formats found, or None if not even the wide ones pass.

        `near` are those of a similar design, which spare most of the bisection.
        """
        search, wide = self.search, self.wide
        if not self.evaluation.valid.any() or not search.passes(wide):
            return None
        starts = search.passing([search.widened(self._fitted(near), self._names)]) if near else []
        if not starts:
            spare = {Knob(name): form.bits - MIN_BITS for name, form in wide.items()}
            for name, form in wide.items():
                unused = form.integer - self.integers[name]
                spare[Knob(name, True)] = (
                    form.bits - MIN_BITS if name in self._clippable else unused
                )
            starts = [search.together(wide, self._rough.alone(wide, spare))]
        best = search.descended(starts[0], self.knobs)
        # The corpus's `focused` is cheapest near its best uniform word.
        for even in self.uniform(best, _NEAR_UNIFORM * search.price(best)[0])[:1]:
            best = min(best, search.descended(even, self.knobs), key=search.price)
        return self.or_given(search.exchanged(best, self.knobs))

    def or_given(self, best: Words) -> Words:
        """`best`, unless the design's own formats pass and cost less: then what they lead to."""
        given = self._words(self.design)
        if self.search.price(given) < self.search.price(best) and self.search.passes(given):
            return self.search.descended(given, self.knobs)
        return best

    def measured(self, design: Design) -> int:
        """The cost that is asked for and reported. The search's price has the tables in it too."""
        found = cost(self._core.graph(design))
        if isinstance(self.terms.measure, Device):
            return self.terms.measure.price(found)
        return found.area if self.terms.measure == "area" else found.register_bits

    def costs(self, graphs: Sequence[Graph]) -> list[Cost]:
        """With all that the measure needs. A device's price needs each graph lowered alone."""
        return list(map(cost, graphs)) if isinstance(self.terms.measure, Device) else costs(graphs)

    def uniform(self, like: Words, under: float = math.inf) -> list[Words]:
        """Passing formats of one length, with ranges for every peak or with those of `like`."""
        holding = {n: word(self.integers[n], form.fraction, form) for n, form in like.items()}
        return self.search.uniform([holding, like], under)

    def _words(self, design: Design) -> Words:
        words = words_of(self._core.graph(design))
        return {name: words[name] for name in self._names}

    def _may_clip(self, name: str) -> bool:
        signal = self._graph.signals[name]
        steers = signal.learning_only and signal.role != "port" and name not in self._ranges
        saturates = self._graph.quantizers[name].overflow == "saturate"
        return self.design.formats[name].allow_overflow or (
            self.terms.saturate and steers and saturates
        )

    def _fitted(self, near: Words) -> Words:
        """`near`, with ranges that suit this design."""
        most, fitted = most_bits(self._graph), {}
        for name, wide in self.wide.items():
            like, integer = near.get(name), self.integers[name]
            if like and (name in self._clippable or like.integer == integer - 1):
                integer = min(like.integer, integer)
            fitted[name] = word(
                integer, like.fraction if like else _NEW_BITS - integer, wide, most[name]
            )
        return fitted

    def _used(self, options: Sequence[Words], *, rough: bool = False) -> list[float]:
        designs = [self.design_of(words) for words in options]
        found = self._acceptance.measured(designs, rough=rough)
        for words, design, each in zip(options, designs, found, strict=True):
            graph = self._core.graph(design)
            self.tried[design] = Candidate(words, design, graph, each.loss, each.faults)
        return [each.used(self.terms.limit) for each in found]

    def _prices(self, options: Sequence[Words]) -> list[Price]:
        """The cost that is asked for, then the other, then all the bits, to break ties."""
        found = self.costs([self._core.graph(self.design_of(words)) for words in options])
        prices: list[Price] = []
        for words, each in zip(options, found, strict=True):
            both = each.area + each.table_bits // _LUT_BITS, each.register_bits
            first, second = both[::-1] if self.terms.measure == "registers" else both
            if isinstance(self.terms.measure, Device):
                first = self.terms.measure.price(each)
            prices.append((first, second, sum(form.bits for form in words.values())))
        return prices
