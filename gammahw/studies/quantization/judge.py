"""The test that a set of formats must pass in a search, and what each set costs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from gammahw.arrays import Bools, Floats
from gammahw.design import Design
from gammahw.graph.cost import Cost, costs
from gammahw.graph.formats import Format
from gammahw.studies.quantization.bench import Bench, Paired, worst
from gammahw.studies.quantization.words import Words, buildable, holding, with_words

Measure = Literal["area", "registers"]
_LUT_BITS = 64
"""Table bits for a unit of area: what a six-input LUT holds, as it does a bit of a product."""


@dataclass(frozen=True, eq=False)
class Candidate:
    """`loss` is the worst trial's in dB. `faults` names what else rules the candidate out."""

    words: Words
    design: Design
    cost: Cost
    loss: float
    faults: tuple[str, ...]


class Judge:
    """Runs sets of formats for `design` on a bench, and remembers how they did.

    With `saturate`, the subject's `may_saturate` signals may be given less range than they reach.
    No other may overflow at or below the nominal level. With `strains`, the subject's further
    limits hold too.
    """

    def __init__(
        self,
        bench: Bench,
        design: Design,
        limit: float,
        *,
        measure: Measure,
        saturate: bool,
        strains: bool,
    ) -> None:
        self.bench, self.design, self.limit, self.measure = bench, design, limit, measure
        self.subject, self._strains = bench.subject, strains
        self.integers = holding(self.subject, design, bench.peaks(design))
        """The integer bits that hold each signal's float peak at every level."""
        quantizers = self.subject.graph(design).quantizers
        self.clippable = [
            name
            for name in self.integers
            if design.formats[name].allow_overflow
            or (
                saturate
                and name in self.subject.may_saturate
                and quantizers[name].overflow != "wrap"
            )
        ]
        self.tried: dict[tuple[Format, ...], Candidate] = {}
        self._current: set[tuple[Format, ...]] = set()

    def design_of(self, words: Words) -> Design:
        clipped = [name for name in self.clippable if words[name].integer < self.integers[name]]
        marks = {f"formats.{name}.allow_overflow": True for name in clipped}
        return with_words(self.design.updated(marks) if marks else self.design, words)

    def price(self, candidate: Candidate) -> tuple[int, int, int]:
        """The cost that is asked for, then the other, then all the bits, to break ties."""
        cost = candidate.cost
        both = cost.area + cost.table_bits // _LUT_BITS, cost.register_bits
        first, second = both if self.measure == "area" else both[::-1]
        return first, second, sum(form.bits for form in candidate.words.values())

    def passes(self, candidate: Candidate | None, share: float = 1.0) -> bool:
        return (
            candidate is not None and not candidate.faults and candidate.loss <= share * self.limit
        )

    def use(self, bench: Bench) -> None:
        """Judge on other trials from now on."""
        self.bench, self._current = bench, set()

    def __call__(self, options: Sequence[Words | None]) -> list[Candidate | None]:
        """Each option's result; None for one that is None or cannot be built."""
        keys = [tuple(w[name] for name in self.integers) if w else None for w in options]
        new = {
            k: w for k, w in zip(keys, options, strict=True) if k and w and k not in self._current
        }
        designs = {key: self.design_of(words) for key, words in new.items()}
        graphs = {key: self.subject.graph(design) for key, design in designs.items()}
        built = [key for key in new if buildable(graphs[key])]
        chosen = [designs[key] for key in built]
        strains = self.subject.strains(chosen, whole=False) if self._strains and chosen else {}
        prices = costs([graphs[key] for key in built])
        for at, (key, runs) in enumerate(zip(built, self.bench.paired(chosen), strict=True)):
            faults = strained(strains, at) + ("overflow",) * bool(
                overflowed(self.bench, runs).any()
            )
            loss = float(worst(runs.losses))
            self.tried[key] = Candidate(new[key], runs.design, prices[at], loss, faults)
        self._current.update(new)
        return [self.tried.get(key) if key else None for key in keys]


def strained(strains: Mapping[str, Floats], at: int = 0) -> tuple[str, ...]:
    """The checks that design `at` fails."""
    return tuple(name for name, values in strains.items() if not values[at] <= 0)


def overflowed(bench: Bench, runs: Paired) -> Bools:
    """For each trial at or below the nominal level, whether it overflows as `verify` forbids."""
    design, counts = runs.design, np.zeros(len(bench.trials))
    for name, count in runs.trace.overflows.items():
        if not design.formats[name].allow_overflow and name not in bench.subject.idle:
            counts += count
    nominal = np.array([trial.level <= 1 for trial in bench.trials])
    return (counts > design.limits.overflow) & nominal & bench.valid
