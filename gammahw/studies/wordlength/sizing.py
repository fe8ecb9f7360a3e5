"""Formats for a design that gives none: each range from runs, each precision from the search."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from gammahw.datapaths.choices import Choice, Choices
from gammahw.design import Design
from gammahw.graph.formats import Format
from gammahw.graph.graph import Graph
from gammahw.studies.evaluate import Evaluation, largest_peaks
from gammahw.studies.noise import NoiseTest
from gammahw.studies.ranges import holding, integer_bits, merged_peaks, reach
from gammahw.studies.wordlength.search import Search
from gammahw.studies.wordlength.words import Words
from gammahw.traces import Trace

SQNR_MARGIN_DB = 6.0
LOSS_FRACTION = 0.4
"""How much of a limit on loss the derived formats may use on the record itself."""

_LEAST_BITS, _LEAST_RESOLVED_BITS = 4, 6
"""Of any word, and of a signal: no run shows what coarser ones would do on other data."""
_PASSES = 4
_NOISE_SAMPLES = 1 << 14


@dataclass(frozen=True, eq=False)
class Demands:
    """What the formats of a design must do.

    Attributes:
        graph: That of `design`.
        peaks: Of its float runs.
        losses: Float runs, each with the loss in dB that it allows. The first is the design's own.
        noise_test: Gives the test of the datapath frozen where a run on the first of those ends.
        output_db: The SQNR that the test's output must have.
        tops: The ranges that do not follow from a peak.
        unsigned: The signals that are never negative.
        fractions: The fewest fraction bits of some signals, for what no run shows.
        spare: Fraction bits to add to some signals once all are sized.
        like: For some signals, another whose step they must be as fine as.
        rehearsals: Shorter runs than `losses`, on which most of the search is done.
    """

    design: Design
    graph: Graph
    peaks: Mapping[str, float]
    losses: Sequence[tuple[Evaluation, float]]
    noise_test: Callable[[Design, Trace], NoiseTest]
    output_db: float
    tops: Mapping[str, float] = field(default_factory=dict)
    unsigned: Collection[str] = ()
    fractions: Mapping[str, int] = field(default_factory=dict)
    spare: Mapping[str, int] = field(default_factory=dict)
    like: Mapping[str, str] = field(default_factory=dict)
    rehearsals: Sequence[tuple[Evaluation, float]] = ()


class Sizing:
    """Sizes the datapath frozen where it ends for its SQNR, and as it runs for its loss."""

    def __init__(self, demands: Demands) -> None:
        self._demands, self._design, self._graph = demands, demands.design, demands.graph
        self._missing = [n for n in self._graph.signals if not self._design.formats[n].format]
        self._peaks = dict(demands.peaks)

    def choices(self) -> Choices:
        """The formats that the design does not give, each with its reason."""
        demands = self._demands
        own = demands.losses[0][0]
        words = self._quiet(self._least(), own.floating)
        words = self._within(words, demands.rehearsals)
        # The fixed run takes its own path. Size again for where it ends, until nothing changes.
        for _ in range(_PASSES):
            before = words = self._within(words, demands.losses)
            trace = own.outcome(self._design.with_formats(words)).trace
            if not own.batch.diverged(trace).any():
                self._peaks = merged_peaks(self._peaks, largest_peaks(trace))
                words = self._quiet(words, trace)
            if words == before:
                break
        words = self._ranged({n: f.fraction + demands.spare.get(n, 0) for n, f in words.items()})
        return {f"formats.{n}.format": Choice(f, self._reason(n, f)) for n, f in words.items()}

    def _least(self) -> Words:
        fractions = {}
        for name in self._missing:
            resolved = _LEAST_RESOLVED_BITS - integer_bits(self._top(name), signed=True)
            fractions[name] = max(resolved, self._demands.fractions.get(name, resolved))
        return self._ranged(fractions)

    def _top(self, name: str) -> float:
        return self._demands.tops.get(name) or reach(self._graph, name, self._peaks[name]) or 1.0

    def _ranged(self, fractions: Mapping[str, int]) -> Words:
        """Formats with these fraction bits, and the ranges for the peaks seen so far."""
        fractions, given = dict(fractions), self._design.formats
        for name in self._missing:
            source = self._graph.signals[name].source
            if source and self._graph.signals[source].role == "coefficient":
                # Bits that its register lacks are of no use to an operand.
                if register := given[source].format:
                    fractions[name] = min(fractions[name], register.fraction)
                else:
                    fractions[source] = max(fractions[source], fractions[name])
            if other := self._demands.like.get(name):
                form = given[other].format
                fractions[name] = max(fractions[name], form.fraction if form else fractions[other])
        return {
            name: holding(
                name,
                self._top(name),
                fractions[name],
                signed=name not in self._demands.unsigned,
                least_bits=_LEAST_BITS,
            )
            for name in self._missing
        }

    def _again(self, words: Words) -> Words:
        return self._ranged({name: form.fraction for name, form in words.items()})

    def _quiet(self, words: Words, run: Trace) -> Words:
        """With the bits that the datapath, frozen where `run` ends, needs for its SQNR."""
        whole = self._demands.noise_test(self._design.with_formats(self._again(words)), run)
        self._peaks = merged_peaks(self._peaks, whole.float_peaks())
        words, limits = self._again(words), dict.fromkeys(whole.stages, self._design.limits.sqnr)
        if whole.output:
            limits[whole.output.output] = self._demands.output_db
        test = whole.excerpt(_NOISE_SAMPLES)

        def used(options: Sequence[Words]) -> list[float]:
            noises = test.measure([test.design.with_formats(each) for each in options])
            return [
                max(noise.used([name], db + SQNR_MARGIN_DB) for name, db in limits.items())
                for noise in noises
            ]

        names = [name for name in self._missing if name in test.signals]
        return self._again(Search(self._graph, used).widened(words, names))

    def _within(self, words: Words, losses: Sequence[tuple[Evaluation, float]]) -> Words:
        """With the bits that keep each of these losses."""
        counted = [
            (evaluation, allowed) for evaluation, allowed in losses if evaluation.valid.any()
        ]

        def used(options: Sequence[Words]) -> list[float]:
            # A gain over float is luck, and as much a sign of short words as a loss is.
            fractions = [
                np.abs(each.losses([each.reference.with_formats(w) for w in options])) / allowed
                for each, allowed in counted
            ]
            return np.nanmax(np.hstack(fractions), axis=1).tolist()

        names = self._missing if counted else []
        return self._again(Search(self._graph, used).widened(words, names))

    def _reason(self, name: str, form: Format) -> str:
        top = self._demands.tops.get(name)
        holds = f"up to {top:.4g}" if top else f"a peak of {self._peaks[name]:.3g}"
        return f"holds {holds}, in steps of {form.lsb:.2g}"
