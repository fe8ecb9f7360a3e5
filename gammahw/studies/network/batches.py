"""The trials that `study` and `optimize` run on a network, and how each is judged."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from gammahw.arrays import Floats, Ints
from gammahw.design import Design
from gammahw.graph.graph import Graph
from gammahw.networks.examples import Examples
from gammahw.studies.network.bench import FLOOR, Bench, as_port
from gammahw.studies.network.variants import run_designs
from gammahw.studies.subject import Batch
from gammahw.traces import Trace

LABEL_FLOOR = 0.08
"""Added to a classifier's error rate, so that one point of accuracy is half a decibel."""
BLOCKS = 64


def _decibels(errors: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(10 * np.log10(errors), nan=np.inf, posinf=np.inf)[:, None]


class FrozenBatch(Batch):
    """Each trial is a row of `picks`, the indices of some examples, at one of `levels`.

    A level is a gain on the standardised input and targets.
    """

    def __init__(self, bench: Bench, examples: Examples, picks: Ints, levels: Floats) -> None:
        gains, kinds = np.unique(levels, return_inverse=True)
        used, places = np.unique(picks + len(examples) * kinds[:, None], return_inverse=True)
        self._bench, self._picks = bench, places.reshape(picks.shape)
        self._examples, gains = (
            examples[used % len(examples)],
            gains[used // len(examples), None, None],
        )
        self.inputs = {"u": as_port(bench.model.input.apply(self._examples.inputs) * gains)}
        self.every, labels = bench.model.network.stride, self._examples.labels
        if labels is None:
            targets = bench.model.target.apply(examples.targets["output"])
            variance = float(np.nanmean((targets - np.nanmean(targets, axis=(0, 1))) ** 2)) or 1.0
            self._targets = targets[used % len(examples)] * gains
            counts = np.isfinite(self._targets).sum(axis=(1, 2))[self._picks].sum(axis=1)
            self._constant = np.maximum(counts, 1) * variance * levels**2
            self.constant_db = np.zeros((len(picks), 1))
        else:
            commonest = np.bincount(labels).max() / len(labels)
            self.constant_db = _decibels(np.full(len(picks), 1 - commonest + LABEL_FLOOR))

    def graph(self, design: Design) -> Graph:
        return self._bench.graph(design)

    def run(
        self, designs: Sequence[Design], engine: Literal["fixed", "float"], record: Sequence[str]
    ) -> list[Trace]:
        traces = run_designs(designs, self._bench.model, self.inputs["u"], engine)
        return [self._by_trial(trace) for trace in traces]

    def error_db(self, trace: Trace) -> Floats:
        assert trace.score is not None
        return _decibels(trace.score[:, 0])

    def _by_trial(self, trace: Trace) -> Trace:
        model, labels, picks = self._bench.model, self._examples.labels, self._picks
        frames = trace["output"].reshape(len(self._examples), -1, model.network.outputs or 1)
        if labels is None:
            squares = np.where(np.isnan(self._targets), 0.0, frames - self._targets) ** 2
            total = squares.sum(axis=(1, 2))[picks].sum(axis=1)
            errors = total / self._constant + FLOOR
        else:
            errors = self._doubts(frames, labels)[picks].mean(axis=1) + LABEL_FLOOR
        peaks = {name: peak[picks].max(axis=1) for name, peak in trace.peaks.items()}
        counts = {name: count[picks].sum(axis=1) for name, count in trace.overflows.items()}
        return Trace({}, {}, peaks, counts, score=errors[:, None])

    def _doubts(self, frames: Floats, labels: Ints) -> Floats:
        """How far each sequence is from being given its label, from 0 to 1.

        A net is right on nearly all of its training data, so a count of errors there would not
        show that rounding has worn its margins down.
        """
        network = self._bench.model.network
        scores = frames.mean(axis=1) if network.readout == "mean" else frames[:, -1]
        wanted = np.eye(scores.shape[1])[labels]
        if network.output_activation != "linear":
            return np.minimum(((scores - wanted) ** 2).sum(axis=1) / 2, 1.0)
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return 1 - (odds * wanted).sum(axis=1) / odds.sum(axis=1)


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
            return _decibels(trace.score[:, -self._scored :].mean(axis=1) / self._variances + FLOOR)
