"""From a network's design and data to a complete design, its graph and a stimulus."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from gammahw.arrays import Floats
from gammahw.datapaths.dispatch import require_datapath
from gammahw.datapaths.focused_net import require_online_rule
from gammahw.design import Design, DesignLike, adapts, design_text, load_design
from gammahw.design.model import Model, model_of
from gammahw.errors import InputError
from gammahw.files import Content
from gammahw.graph.graph import Graph
from gammahw.networks.examples import Dataset
from gammahw.networks.forward import initial_arrays
from gammahw.networks.training_data import ARRAYS_FILE, DataLike, TrainingData, load_data
from gammahw.signals.selection import SignalLike
from gammahw.signals.signal import Column
from gammahw.studies.network.bench import Bench
from gammahw.studies.network.formats import Sizing
from gammahw.studies.network.steps import with_steps

START_FILE = "start.npz"


@dataclass(frozen=True, eq=False)
class Prepared:
    """`design` has every format. `given` is the same without the derived ones.

    `notes` says why each derived key has its value.
    """

    design: Design
    given: Design
    bench: Bench
    notes: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, Content] = field(default_factory=dict)
    """Data that was given as arrays."""

    @property
    def model(self) -> Model:
        return self.bench.model

    @property
    def graph(self) -> Graph:
        return self.bench.graph(self.design)

    def stream(self, frames: int | None = None) -> dict[str, Floats]:
        """One run for the graph's ports, of about `frames` at most, in the network's own units.

        It is the test sequences end to end, or the record of a net that learns as it runs.
        """
        stride = self.model.network.stride
        stop = None if frames is None else max(frames // stride, 1) * stride
        ports = self.bench.ports("test")
        return {name: a.reshape(-1, *a.shape[2:])[:stop] for name, a in ports.items()}

    def attachments(self, folder: Path, design: Design | None = None) -> dict[str, Content]:
        """`design.toml` for a report's folder, with whatever it names that has no file yet."""
        files, design = dict(self.files), self.located(folder, design)
        if self.design.network and self.design.network.model is None:
            files[START_FILE] = self.model.to_bytes()
        return files | {"design.toml": design_text(design, folder)}

    def located(self, folder: Path, design: Design | None = None) -> Design:
        """The design, or a variant of it, naming the files of `attachments`."""
        design, paths = design or self.design, {}
        if design.network and design.network.model is None:
            paths["network.model"] = folder.resolve() / START_FILE
        if ARRAYS_FILE in self.files:
            paths["network.data"] = folder.resolve() / ARRAYS_FILE
        return design.updated(paths)


def prepare(
    design: DesignLike,
    input: DataLike | None = None,
    desired: SignalLike | None = None,
    *,
    input_column: Column = None,
    desired_column: Column = None,
    formats: bool = True,
) -> Prepared:
    """Load a network's model and data, and derive what its design leaves out.

    The network must be trained, unless it learns as it runs: then it starts from seeded random
    weights. Nothing is derived from the test set. `formats=False` leaves the formats as they are.
    """
    design = load_design(design)
    network = require_datapath(design)
    require_learnable(design)
    model = None if adapts(design) and network.model is None else model_of(network)
    if model and model.network.front_end and network.front_end is None:
        design = design.updated({"network.front_end": model.network.front_end.model_dump()})
    columns = {"input_column": input_column, "desired_column": desired_column}
    source = load_data(design, input, desired, known=None, **columns)
    bench = bench_of(source, model, online=adapts(design))
    return completed(bench, source.design, source.attachments, formats=formats)


def completed(
    bench: Bench, design: Design, files: Mapping[str, Content], *, formats: bool = True
) -> Prepared:
    """Derive the steps and formats that the design leaves out."""
    design, notes = with_steps(bench, design) if bench.online else (design, {})
    full, reasons = Sizing(bench, design).complete() if formats else (design, {})
    return Prepared(full, design, bench, notes | reasons, files)


def require_learnable(design: Design) -> None:
    """Refuse an `[adapt]` table that the network's datapath cannot follow."""
    if design.adapt is not None and design.network is not None:
        if design.network.kind != "focused":
            raise InputError('only a network of kind "focused" learns as it runs: remove [adapt]')
        require_online_rule(design.adapt)


def bench_of(source: TrainingData, model: Model | None, *, online: bool) -> Bench:
    """A model with data that suits it. Without a model, the start that `train` would take."""
    if online:
        require_record(source)
    return Bench(_fitting(model, source.dataset), source.dataset, source.record, online)


def unseen_data(
    design: Design, model: Model, input: DataLike, desired: SignalLike | None = None
) -> TrainingData:
    """Other data, read as the design's own was, for `model` to be scored on."""
    spec = design.signal
    if desired is None and spec.desired is not None:
        if spec.desired != spec.source or not isinstance(input, str | Path):
            raise InputError("the desired signal has a file of its own: give --validate-desired")
        desired = input
    return load_data(design, input, desired, known=model.labels)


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
