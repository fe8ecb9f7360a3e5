"""Sequences as test cases of a network in which nothing learns, and the metric on them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gammahw.arrays import Bools, Floats, Ints
from gammahw.datapaths.cases import Arithmetic, Batch
from gammahw.datapaths.network import NetworkCore, as_port
from gammahw.datapaths.network_variants import run_designs
from gammahw.design import Design
from gammahw.graph.graph import Graph
from gammahw.networks.examples import Examples
from gammahw.networks.forward import outputs
from gammahw.networks.scores import decisions, doubts
from gammahw.networks.unpadded import run_unpadded
from gammahw.studies.batches import PARTS, without_spiking_parts
from gammahw.studies.scoring import block_parts, floored_db
from gammahw.traces import Trace

LABEL_FLOOR = 0.08
"""Added to a classifier's error rate, so that one point of accuracy is half a decibel."""


class SequenceBatch(Batch):
    """Each case is a row of `picks`, the indices of some examples, at one of `levels`.

    By default there is one case, of all the examples, and its peaks leave their padding out. If
    `output` is recorded, the trace's array `frames` has it for every sequence that was run.

    A level is a gain on the standardised input. A trained net is not linear, so at another level
    its targets no longer hold: there they are the float outputs, plus the gain times what float
    misses at the nominal level.

    A classifier has two views. Its chance of a wrong label shows margins wearing down, but falls
    if clipping makes the scores bolder; so the wrong labels beyond float's are counted too.
    """

    def __init__(
        self,
        core: NetworkCore,
        examples: Examples,
        picks: Ints | None = None,
        levels: Sequence[float] = (1.0,),
    ) -> None:
        self._whole = picks is None
        self._exact = self._whole and bool(np.ptp(examples.lengths))
        picks = np.arange(len(examples))[None] if picks is None else picks
        gains, kinds = np.unique(levels, return_inverse=True)
        used, places = np.unique(picks + len(examples) * kinds[:, None], return_inverse=True)
        self.core, self._picks, model = core, places.reshape(picks.shape), core.model
        self.examples = examples[used % len(examples)]
        gains, x = gains[used // len(examples), None, None], model.input.apply(self.examples.inputs)
        self.u, self.every = as_port(x * gains), core.stride
        if (labels := self.examples.labels) is None:
            targets = model.target.apply(examples.targets["output"])
            variance = float(np.nanmean((targets - np.nanmean(targets, axis=(0, 1))) ** 2)) or 1.0
            self._targets = targets[used % len(examples)]
            if (gains != 1).any():
                ideal, nominal = (outputs(model.network, model.arrays, x * by) for by in (gains, 1))
                self._targets = ideal + (self._targets - nominal) * gains
            counts = np.isfinite(self._targets).sum(axis=(1, 2))[self._picks].sum(axis=1)
            self._constant = np.maximum(counts, 1) * variance * np.square(levels)
            self.constant_db = floored_db(np.ones((len(picks), 1)))
        else:
            ideal = outputs(model.network, model.arrays, x * gains)
            self._wrong = (decisions(model, ideal, self.examples) != labels)[self._picks].mean(
                axis=1
            )
            guessing = np.full(len(picks), 1 - np.bincount(labels).max() / len(labels))
            self.constant_db = floored_db(self._views(guessing, guessing)[:, :2], LABEL_FLOOR)

    def graph(self, design: Design) -> Graph:
        return self.core.graph(design)

    def run(
        self, designs: Sequence[Design], engine: Arithmetic, record: Sequence[str] = ()
    ) -> list[Trace]:
        traces: Iterator[Trace]
        if self._exact:
            ports, lengths = {"u": self.u}, self.examples.lengths
            options: dict[str, Any] = {"engine": engine, "record": ["output"], "every": self.every}
            traces = (run_unpadded(self.graph(each), ports, lengths, **options) for each in designs)
        else:
            traces = run_designs(designs, self.core, self.u, engine)
        pairs = zip(designs, traces, strict=True)
        return [
            self._by_case(self.graph(design), trace, "output" in record) for design, trace in pairs
        ]

    def error_db(self, trace: Trace) -> Floats:
        score = np.asarray(trace.score)
        return (
            floored_db(score)
            if self.examples.labels is None
            else floored_db(score[:, :2], LABEL_FLOOR)
        )

    def without_spikes(self, reference: Trace) -> Callable[[Trace], Floats] | None:
        return without_spiking_parts(reference)

    def outcome(self, trace: Trace) -> Floats:
        if self.examples.labels is None:
            return super().outcome(trace)
        return 1 - np.asarray(trace.score)[:, 2]

    def _by_case(self, graph: Graph, trace: Trace, keep: bool) -> Trace:
        model, examples, picks = self.core.model, self.examples, self._picks
        frames = trace["output"].reshape(len(examples), -1, model.network.outputs or 1)
        arrays = {"frames": frames} if keep else {}
        with np.errstate(over="ignore", invalid="ignore"):
            if examples.labels is None:
                squares = np.where(np.isnan(self._targets), 0.0, frames - self._targets) ** 2
                score = (squares.sum(axis=(1, 2))[picks].sum(axis=1) / self._constant)[:, None]
                if self._whole:
                    scored = squares.sum(axis=2)[np.isfinite(self._targets).any(axis=2)]
                    arrays[PARTS] = block_parts(scored / self._constant)[None]
            else:
                wrong = decisions(model, frames, examples) != examples.labels
                each = doubts(model, frames, examples), wrong
                score = self._views(*(values[picks].mean(axis=1) for values in each))
        peaks = {name: peak[picks].max(axis=1) for name, peak in trace.peaks.items()}
        counts = {}
        for name, count in trace.overflows.items():
            loaded = graph.signals[name].role == "coefficient"  # once, for all the sequences
            counts[name] = count[picks].max(axis=1) if loaded else count[picks].sum(axis=1)
        return Trace({}, arrays, peaks, counts, score=score)

    def _views(self, doubts: Floats, wrong: Floats) -> Floats:
        """The two views, and last the wrong labels themselves."""
        return np.column_stack([doubts, np.maximum(wrong - self._wrong, 0), wrong])


@dataclass(frozen=True, eq=False, repr=False)
class _JoinedTrace(Trace):
    """`parts` has the trace of each batch."""

    parts: Sequence[Trace] = ()


class JoinedBatch(Batch):
    """Batches whose runs may differ in length. Case n is run `order[n]` of them in turn."""

    def __init__(self, parts: Sequence[Batch], order: Sequence[int] | Ints | None = None) -> None:
        self._parts, self._order, self.every = parts, order, parts[0].every
        self.constant_db = self._joined([part.constant_db for part in parts])

    def graph(self, design: Design) -> Graph:
        return self._parts[0].graph(design)

    def run(
        self, designs: Sequence[Design], engine: Arithmetic, record: Sequence[str] = ()
    ) -> list[Trace]:
        """Each score has the errors in dB, then whether the run diverged, then its `outcome`."""
        found: list[Trace] = []
        for traces in zip(
            *(part.run(designs, engine, record) for part in self._parts), strict=True
        ):
            peaks = {n: self._joined([t.peaks[n] for t in traces]) for n in traces[0].peaks}
            counts = {n: self._joined([t.overflows[n] for t in traces]) for n in traces[0].peaks}
            scores = []
            for part, trace in zip(self._parts, traces, strict=True):
                scores.append(
                    np.column_stack(
                        [part.error_db(trace), part.diverged(trace), part.outcome(trace)]
                    )
                )
            found.append(
                _JoinedTrace({}, {}, peaks, counts, score=self._joined(scores), parts=traces)
            )
        return found

    def error_db(self, trace: Trace) -> Floats:
        return np.asarray(trace.score)[:, :-2]

    def without_spikes(self, reference: Trace) -> Callable[[Trace], Floats] | None:
        assert isinstance(reference, _JoinedTrace)
        pairs = zip(self._parts, reference.parts, strict=True)
        measures = [part.without_spikes(trace) or part.error_db for part, trace in pairs]

        def error_db(trace: Trace) -> Floats:
            assert isinstance(trace, _JoinedTrace)
            pairs = zip(measures, trace.parts, strict=True)
            return self._joined([measure(each) for measure, each in pairs])

        return error_db

    def diverged(self, trace: Trace) -> Bools:
        return np.asarray(trace.score)[:, -2] > 0

    def outcome(self, trace: Trace) -> Floats:
        return np.asarray(trace.score)[:, -1]

    def _joined(self, arrays: Sequence[Any]) -> Floats:
        joined = np.concatenate(arrays)
        return joined if self._order is None else joined[self._order]
