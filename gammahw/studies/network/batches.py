"""The trials that `study` and `optimize` run on a network, and how each is judged."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from gammahw.arrays import Floats, Ints
from gammahw.design import Design
from gammahw.design.limits import FLOOR
from gammahw.graph.graph import Graph
from gammahw.networks.examples import Examples
from gammahw.networks.forward import outputs
from gammahw.networks.scores import decisions, doubts
from gammahw.studies.network.bench import Bench, as_port
from gammahw.studies.network.variants import run_designs
from gammahw.studies.subject import Batch
from gammahw.traces import Trace

LABEL_FLOOR = 0.08
"""Added to a classifier's error rate, so that one point of accuracy is half a decibel."""
BLOCKS = 64


def _decibels(errors: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(10 * np.log10(errors), nan=np.inf, posinf=np.inf)


class FrozenBatch(Batch):
    """Each trial is a row of `picks`, the indices of some examples, at one of `levels`.

    A level is a gain on the standardised input. A trained net is not linear, so at another level
    its targets no longer hold: there they are the float outputs, plus the gain times what float
    misses at the nominal level.

    A classifier has two views. Its chance of a wrong label shows margins wearing down, but falls
    if clipping makes the scores bolder; so the wrong labels beyond float's are counted too.
    """

    def __init__(self, bench: Bench, examples: Examples, picks: Ints, levels: Floats) -> None:
        gains, kinds = np.unique(levels, return_inverse=True)
        used, places = np.unique(picks + len(examples) * kinds[:, None], return_inverse=True)
        self._bench, self._picks, model = bench, places.reshape(picks.shape), bench.model
        self._examples = examples[used % len(examples)]
        gains, x = (
            gains[used // len(examples), None, None],
            model.input.apply(self._examples.inputs),
        )
        self.inputs, self.every = {"u": as_port(x * gains)}, model.network.stride
        ideal, labels = outputs(model.network, model.arrays, x * gains), self._examples.labels
        if labels is None:
            targets = model.target.apply(examples.targets["output"])
            variance = float(np.nanmean((targets - np.nanmean(targets, axis=(0, 1))) ** 2)) or 1.0
            misses = targets[used % len(examples)] - outputs(model.network, model.arrays, x)
            self._targets = ideal + misses * gains
            counts = np.isfinite(misses).sum(axis=(1, 2))[self._picks].sum(axis=1)
            self._constant = np.maximum(counts, 1) * variance * levels**2
            self.constant_db = np.zeros((len(picks), 1))
        else:
            self._wrong = (decisions(model, ideal, self._examples) != labels)[self._picks].mean(
                axis=1
            )
            guessing = np.full(len(picks), 1 - np.bincount(labels).max() / len(labels))
            self.constant_db = _decibels(self._views(guessing, guessing))

    def graph(self, design: Design) -> Graph:
        return self._bench.graph(design)

    def run(
        self, designs: Sequence[Design], engine: Literal["fixed", "float"], record: Sequence[str]
    ) -> list[Trace]:
        traces = run_designs(designs, self._bench.model, self.inputs["u"], engine)
        return [self._by_trial(trace) for trace in traces]

    def error_db(self, trace: Trace) -> Floats:
        assert trace.score is not None
        return _decibels(trace.score)

    def _by_trial(self, trace: Trace) -> Trace:
        model, labels, picks = self._bench.model, self._examples.labels, self._picks
        frames = trace["output"].reshape(len(self._examples), -1, model.network.outputs or 1)
        if labels is None:
            squares = np.where(np.isnan(self._targets), 0.0, frames - self._targets) ** 2
            total = squares.sum(axis=(1, 2))[picks].sum(axis=1)
            errors = (total / self._constant + FLOOR)[:, None]
        else:
            wrong = decisions(model, frames, self._examples) != labels
            each = doubts(model, frames, self._examples), wrong
            errors = self._views(*(values[picks].mean(axis=1) for values in each))
        peaks = {name: peak[picks].max(axis=1) for name, peak in trace.peaks.items()}
        counts = {name: count[picks].sum(axis=1) for name, count in trace.overflows.items()}
        return Trace({}, {}, peaks, counts, score=errors)

    def _views(self, doubts: Floats, wrong: Floats) -> Floats:
        return np.column_stack([doubts, np.maximum(wrong - self._wrong, 0)]) + LABEL_FLOOR


class JoinedBatch(Batch):
    """Batches whose sequences may differ in length. Trial n is run `order[n]` of them in turn."""

    def __init__(self, parts: Sequence[FrozenBatch], order: Ints) -> None:
        self._parts, self._order = parts, order
        self.inputs, self.every = parts[0].inputs, parts[0].every
        self.constant_db = self._joined([part.constant_db for part in parts])

    def graph(self, design: Design) -> Graph:
        return self._parts[0].graph(design)

    def run(
        self, designs: Sequence[Design], engine: Literal["fixed", "float"], record: Sequence[str]
    ) -> list[Trace]:
        found = []
        for traces in zip(
            *(part.run(designs, engine, record) for part in self._parts), strict=True
        ):
            peaks = {n: self._joined([t.peaks[n] for t in traces]) for n in traces[0].peaks}
            counts = {n: self._joined([t.overflows[n] for t in traces]) for n in traces[0].peaks}
            found.append(
                Trace({}, {}, peaks, counts, score=self._joined([t.score for t in traces]))
            )
        return found

    def error_db(self, trace: Trace) -> Floats:
        return self._parts[0].error_db(trace)

    def _joined(self, arrays: Sequence[Any]) -> Floats:
        return np.concatenate(arrays)[self._order]


class OnlineBatch(Batch):
    """Each trial learns from the model's start, and its last `scored` blocks of `BLOCKS` count."""

    def __init__(self, bench: Bench, u: Floats, d: Floats, scored: int) -> None:
        self._bench, self._scored = bench, scored
        self.inputs, self.every = {"u": u, "d": d}, u.shape[1] // BLOCKS
        variances = d[:, -scored * self.every :].var(axis=1)
        self._variances = np.where(variances > 0, variances, np.nan)
        self.constant_db = np.zeros((len(u), 1))

    def graph(self, design: Design) -> Graph:
        return self._bench.graph(design)

    def error_db(self, trace: Trace) -> Floats:
        assert trace.score is not None
        with np.errstate(over="ignore"):
            errors = trace.score[:, -self._scored :].mean(axis=1) / self._variances
        return _decibels(errors[:, None] + FLOOR)
