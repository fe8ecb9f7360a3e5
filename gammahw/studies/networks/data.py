"""A network's model with its data set, and each part of that as a batch."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from gammahw.arrays import Floats
from gammahw.datapaths.cases import Arithmetic, Batch
from gammahw.datapaths.network import NetworkCore, as_port
from gammahw.design import Design
from gammahw.design.model import Model
from gammahw.errors import InputError
from gammahw.networks.examples import Dataset, Examples
from gammahw.networks.forward import initial_arrays
from gammahw.networks.scores import Score, decisions, doubts, score
from gammahw.networks.training_data import TrainingData
from gammahw.networks.unpadded import run_unpadded
from gammahw.studies.batches import RecordBatch
from gammahw.studies.evaluate import Evaluation, Outcome
from gammahw.studies.networks.batches import SequenceBatch
from gammahw.studies.scoring import Scoring, block_for, settled_from

Part = Literal["train", "validation", "test", "all"]
SEEN: tuple[Part, ...] = ("train", "validation")
"""The parts that a choice may depend on."""


@dataclass(frozen=True, eq=False)
class NetworkData:
    """A net that is `online` runs from the start of the record to the end of a part, and is scored
    on that part, each sample before it learns from it."""

    model: Model
    source: TrainingData
    online: bool
    _batches: dict[Part, Batch] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, source: TrainingData, model: Model | None, *, online: bool) -> "NetworkData":
        """A model with data that suits it. Without a model, the start that `train` would take."""
        if online:
            require_record(source)
        return cls(_fitting(model, source.dataset), source, online)

    @property
    def dataset(self) -> Dataset:
        return self.source.dataset

    @cached_property
    def core(self) -> NetworkCore:
        return NetworkCore.of(self.model)

    def examples(self, part: Part) -> Examples:
        """Of "all", each frame once."""
        dataset, record = self.dataset, self.source.record
        parts = [dataset.train, dataset.validation, dataset.test]
        if not self.online and part != "all":
            return getattr(dataset, part)
        if record is None:
            return Examples.joined([each for each in parts if len(each)])
        (start, stop), stride = self._span(part), self.core.stride
        targets = record[1][stride - 1 : stop : stride][None, :, None].copy()
        targets[:, :start] = np.nan
        return Examples(
            record[0][None, : targets.shape[1] * stride, None], None, {"output": targets}
        )

    def ports(self, part: Part) -> dict[str, Floats]:
        """A batch for the graph's inputs."""
        u, record = self.examples(part).inputs, self.source.record
        d = record[1][None, : u.shape[1]] if self.online and record else None
        return self.core.ports(as_port(u), d)

    def batch(self, part: Part) -> Batch:
        """The part as one case."""
        if part not in self._batches:
            if self.online:
                ports = self.ports(part)
                found: Batch = online_batch(self.core, ports["u"], ports["d"], self._span(part)[0])
            else:
                found = SequenceBatch(self.core, self.examples(part))
            self._batches[part] = found
        return self._batches[part]

    def score(self, design: Design, part: Part, engine: Arithmetic = "fixed") -> Score:
        """The confusion of a classifier, or else the outputs beside their targets."""
        examples, graph, every = self.examples(part), self.core.graph(design), self.core.stride
        ports, lengths = self.ports(part), examples.lengths
        trace = run_unpadded(graph, ports, lengths, engine=engine, record=["output"], every=every)
        frames = trace["output"].reshape(len(examples), -1, self.model.network.outputs or 1)
        with np.errstate(over="ignore", invalid="ignore"):
            return score(self.model, examples, frames)

    def evaluation(self, design: Design, part: Part) -> Evaluation:
        """The float run on a part, with what `change` needs."""
        return Evaluation(self.batch(part), design, ["output"] if self.dataset.labels else [])

    def change(self, evaluation: Evaluation, fixed: Outcome) -> float:
        """The loss that rounding can be expected to cause on data like that of `evaluation`.

        A classifier is right on more of its training data, and more surely, than on new data; so
        every decision that rounding changes counts. A small set may have none, so the mean change
        in doubt, which estimates their fraction, counts too.
        """
        batch, model = evaluation.batch, self.model
        if not isinstance(batch, SequenceBatch) or not self.dataset.labels:
            return abs(float(fixed.gap_db[0, 0]))
        ours = fixed.trace["frames"]
        theirs = evaluation.floating["frames"]
        examples = batch.examples
        moved = np.abs(doubts(model, ours, examples) - doubts(model, theirs, examples))
        changed = decisions(model, ours, examples) != decisions(model, theirs, examples)
        return float(max(changed.mean(), moved.mean()))

    def limit(self, design: Design) -> float:
        """The most that the design may lose: a fraction of the examples, or else dB of error."""
        return design.limits.accuracy if self.dataset.labels else design.limits.adaptation

    def _span(self, part: Part) -> tuple[int, int]:
        """The first output frame of the record that a part scores, and its last input sample."""
        assert self.source.record is not None
        dataset, samples = self.dataset, len(self.source.record[0])
        sizes, trained = dataset.sizes(), dataset.train.inputs.shape[1]
        return {
            "train": (settled_from(trained), trained),
            "validation": (trained, trained + sizes["validation"]),
            "test": (samples - sizes["test"], samples),
            "all": (int(np.isfinite(dataset.train.targets["output"]).argmax()), samples),
        }[part]


def online_batch(core: NetworkCore, u: Floats, d: Floats, first: int) -> RecordBatch:
    """Rows in the network's own units, each scored from the sample `first` on."""
    block = block_for(u.shape[1])
    starts = np.arange(0, u.shape[1], block)
    scored = starts >= min(first, starts[-1])
    return RecordBatch(core, {"u": u, "d": d}, [[Scoring.on(row, block, scored)] for row in d])


def require_record(source: TrainingData) -> None:
    if source.record is None:
        raise InputError(
            "[adapt] learns from one long signal (CSV, NPY or WAV), not from separate sequences: "
            "remove it, and use `gammahw train`"
        )


def _fitting(model: Model | None, dataset: Dataset) -> Model:
    network = dataset.network
    if model is None:
        arrays = initial_arrays(network, np.random.default_rng([network.training.seed, 1]))
        return Model(network, arrays, *dataset.scalings(), dataset.labels)
    for key in ("inputs", "outputs"):
        if (ours := getattr(model.network, key)) != (theirs := getattr(network, key)):
            raise InputError(f"the model has {ours} {key}, but the data has {theirs}")
    if model.labels != dataset.labels:
        raise InputError(
            f"the model has the labels {', '.join(model.labels) or 'none'}, "
            f"but the data has {', '.join(dataset.labels) or 'none'}"
        )
    trained = model.network.front_end
    if trained and network.front_end and trained != network.front_end:
        raise InputError(
            "network.front_end is not the one that the model was trained with: "
            f"{trained.model_dump(exclude_none=True)}"
        )
    return model
