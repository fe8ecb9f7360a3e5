"""A network's values with its data, on which any choice of formats can be run and judged."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from gammahw.arrays import Floats
from gammahw.datapaths.dispatch import network_graph
from gammahw.design import Design
from gammahw.design.limits import FLOOR
from gammahw.design.model import Model
from gammahw.engines.run import Engine
from gammahw.graph.graph import Graph
from gammahw.networks.examples import Dataset, Examples
from gammahw.networks.scores import LabelScore, Score, decisions, doubts, score
from gammahw.networks.unpadded import run_unpadded
from gammahw.traces import Trace

Part = Literal["train", "validation", "test"]
SEEN: tuple[Part, ...] = ("train", "validation")
"""The parts that a choice may depend on."""


@dataclass(frozen=True, eq=False)
class Run:
    """One engine's run over some examples."""

    trace: Trace
    score: Score

    @property
    def overflows(self) -> dict[str, int]:
        return {name: int(np.sum(count)) for name, count in self.trace.overflows.items()}

    @property
    def peaks(self) -> dict[str, float]:
        return {name: float(np.max(peak)) for name, peak in self.trace.peaks.items()}


def loss(fixed: Score, floating: Score) -> float:
    """What fixed point costs: a share of the examples for a classifier, or else dB of error."""
    if isinstance(fixed, LabelScore):
        assert isinstance(floating, LabelScore)
        return float((floating.confusion - fixed.confusion).trace() / fixed.confusion.sum())
    assert not isinstance(floating, LabelScore)
    errors = [np.logaddexp(s.error_db * np.log(10) / 10, np.log(FLOOR)) for s in (fixed, floating)]
    return float(10 / np.log(10) * (errors[0] - errors[1])) if np.isfinite(errors).all() else np.inf


def as_port(frames: Floats) -> Floats:
    """Frames shaped (..., channels) as a port takes them: one channel has no axis."""
    return frames[..., 0] if frames.shape[-1] == 1 else frames


@dataclass(frozen=True, eq=False)
class Bench:
    """`record` is the whole input and desired signal in real units, if the data is one signal.

    A net that is `online` runs from the start of the record to the end of a part, and is scored on
    that part, each sample before it learns from it.
    """

    model: Model
    dataset: Dataset
    record: tuple[Floats, Floats] | None = None
    online: bool = False

    def graph(self, design: Design, *, probes: bool = False) -> Graph:
        return network_graph(design, self.model, probes=probes)

    def examples(self, part: Part) -> Examples:
        return self._online[part] if self.online else getattr(self.dataset, part)

    def everything(self) -> list[Examples]:
        """All the data, each frame once, as one batch."""
        parts = [self.dataset.train, self.dataset.validation, self.dataset.test]
        if self.record:
            stride, lead = self.model.network.stride, parts[0].targets["output"]
            targets = self.record[1][stride - 1 :: stride][None, :, None].copy()
            targets[:, : np.isfinite(lead).argmax()] = np.nan
            u = self.record[0][None, : targets.shape[1] * stride, None]
            return [Examples(u, None, {"output": targets})]
        return [Examples.joined([part for part in parts if len(part)])]

    def ports(self, part: Part | Examples) -> dict[str, Floats]:
        """A batch for the graph's inputs, in the network's own units."""
        examples = self.examples(part) if isinstance(part, str) else part
        ports = {"u": as_port(self.model.input.apply(examples.inputs))}
        if self.online and self.record:
            ports["d"] = self.model.target.apply(self.record[1][None, : examples.inputs.shape[1]])
        return ports

    def run(self, design: Design, part: Part | Examples, engine: Engine = "fixed") -> Run:
        examples = self.examples(part) if isinstance(part, str) else part
        ports, every = self.ports(examples), self.model.network.stride
        trace = run_unpadded(
            self.graph(design),
            ports,
            examples.lengths,
            engine=engine,
            record=["output"],
            every=every,
        )
        return self.judged(trace, examples)

    def judged(self, trace: Trace, examples: Examples) -> Run:
        """Score a trace that has `output` once for each stride."""
        frames = trace["output"].reshape(len(examples), -1, self.model.network.outputs or 1)
        with np.errstate(over="ignore", invalid="ignore"):
            return Run(trace, score(self.model, examples, frames))

    def change(self, examples: Examples, fixed: Run, floating: Run) -> float:
        """The `loss` that rounding can be expected to cause on data like `examples`.

        A classifier is right on more of its training data, and more surely, than on new data; so
        every decision that rounding changes counts. A small set may have none, so the mean change
        in doubt, which estimates their share, counts too.
        """
        if examples.labels is None:
            return abs(loss(fixed.score, floating.score))
        model, ours, theirs = self.model, fixed.trace["output"], floating.trace["output"]
        moved = np.abs(doubts(model, ours, examples) - doubts(model, theirs, examples))
        changed = decisions(model, ours, examples) != decisions(model, theirs, examples)
        return float(max(changed.mean(), moved.mean()))

    def limit(self, design: Design) -> float:
        """The most `loss` that the design allows."""
        return design.limits.accuracy if self.dataset.labels else design.limits.adaptation

    @cached_property
    def _online(self) -> dict[Part, Examples]:
        assert self.record is not None
        (u, d), sizes = self.record, self.dataset.sizes()
        test, trained = len(u) - sizes["test"], self.dataset.train.inputs.shape[1]
        spans: dict[Part, tuple[int, int]] = {
            "train": (trained * 3 // 4, trained),
            "validation": (trained, trained + sizes["validation"]),
            "test": (test, len(u)),
        }
        parts = {}
        for part, (start, stop) in spans.items():
            targets = np.where(np.arange(stop) < start, np.nan, d[:stop])[None, :, None]
            parts[part] = Examples(u[None, :stop, None], None, {"output": targets})
        return parts
