"""Train a network, and score it on data that it has never seen."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from gammahw.arguments import checked
from gammahw.commands.loading import load_design
from gammahw.datapaths.network import require_datapath
from gammahw.datapaths.online_training import native_method
from gammahw.design import DesignLike, adapts, design_text
from gammahw.design.model import Model, model_of
from gammahw.errors import InputError
from gammahw.files import Content, PathLike, refuse_overwrite
from gammahw.networks.examples import Dataset
from gammahw.networks.fit import Fit, fit
from gammahw.networks.scores import LabelScore, Score, score
from gammahw.networks.seen import having_seen, without_seen
from gammahw.networks.training_data import ARRAYS_FILE, DataLike, TrainingData, load_data
from gammahw.results import Result
from gammahw.signals.selection import SignalLike
from gammahw.signals.signal import Column
from gammahw.studies.assessment import LEARNED_FILE
from gammahw.studies.networks.checks import check_learning
from gammahw.studies.networks.data import require_record
from gammahw.studies.networks.training import FixedPoint, fixed_point

MODEL_FILE = "model.npz"
_SAVE_EVERY = 1.0
"""Seconds between checkpoints."""


@dataclass(frozen=True, eq=False)
class DelayLine:
    """The same gamma net with μ held at 1, which is a time-delay net, trained in the same way."""

    fit: Fit
    score: Score


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class TrainResult(Result):
    """`score` is that of `fit.model` in float, on the test set. The saved designs name `model`.

    The two models are one, unless training went on through the rounding.
    """

    kind: ClassVar[str] = "train"

    model: Model
    source: TrainingData
    fit: Fit
    score: Score
    delay_line: DelayLine | None
    fixed: FixedPoint | None
    """The datapath, which a general gamma net does not have."""

    def data(self) -> dict[str, Any]:
        dataset, model = self.source.dataset, self.model
        scores = {"float": self.score}
        if self.delay_line:
            scores["delay_line"] = self.delay_line.score
        data: dict[str, Any] = self.fixed.frozen.data() if self.fixed else {}
        if self.fixed and self.fixed.untuned:
            scores["untuned"] = self.fixed.untuned
        if self.fixed and self.fixed.online:
            data["online"] = self.fixed.online.data()
        for name, found in scores.items():
            if isinstance(found, LabelScore):
                data.setdefault("accuracy", {})[name] = found.accuracy
                data.setdefault("confusion", {})[name] = found.confusion
            else:
                data.setdefault("error_db", {})[name] = found.error_db
        return data | {
            "labels": model.labels,
            "weights": model.network.weight_count(),
            "mu": {name: array for name, array in model.arrays.items() if name.endswith(".mu")},
            "nu": {name: array for name, array in model.arrays.items() if name.endswith(".nu")},
            "examples": dataset.sizes(),
            "best_epoch": self.fit.best,
            "loss": {"train": self.fit.train_loss, "validation": self.fit.validation_loss},
        }

    def attachments(self, folder: Path) -> dict[str, Content]:
        paths = {"network.model": folder.resolve() / MODEL_FILE}
        if ARRAYS_FILE in self.source.attachments:
            paths["network.data"] = folder.resolve() / ARRAYS_FILE
        design = self.design.updated(paths)
        frozen = self.fixed.frozen.datapath.design.updated(paths) if self.fixed else design
        return {
            **self.source.attachments,
            MODEL_FILE: self.model.to_bytes(),
            "design.toml": design_text(design, folder),
            LEARNED_FILE: design_text(frozen.updated({"adapt": None}), folder),
        }


@checked
def train(
    design: DesignLike,
    input: DataLike | None = None,
    desired: SignalLike | None = None,
    *,
    input_column: Column = None,
    desired_column: Column = None,
    seed: int | None = None,
    start: PathLike | None = None,
    checkpoint: PathLike | None = None,
) -> TrainResult:
    """Train a design's network, derive its formats, and compare fixed point with float.

    Args:
        design: A design with `[network]`, its tables, or its file.
        input: Data in place of the design's: a folder of WAVs, an NPZ of sequences, a mapping of
            the same arrays, or a signal as a path, `Signal` or array.
        desired: The desired signal, if `input` is a signal.
        input_column: The header or number of the input's column, in a file that has several.
        desired_column: The same for the desired signal.
        seed: In place of `network.training.seed`.
        start: A model's file to go on from, in place of `network.training.start`.
        checkpoint: A file that holds the best model so far, so that an interrupted run loses
            nothing.

    Raises:
        InputError: The design, the data or the starting model cannot be used.
    """
    design = load_design(design)
    inputs = design.input_files()
    given = {"network.training.seed": seed, "network.training.start": start}
    if design.network is not None:
        changes = {key: value for key, value in given.items() if value is not None}
        design = design.updated({**changes, "network.model": None})
    source = load_data(
        design, input, desired, input_column=input_column, desired_column=desired_column
    )
    dataset = source.dataset
    if dataset.network.kind != "general":
        require_datapath(source.design)
    if adapts(source.design):
        require_record(source)
    if checkpoint is not None:
        refuse_overwrite([checkpoint], [*inputs, *source.design.input_files()])

    if first := _starting_model(dataset):
        dataset = without_seen(dataset, first)
        source = replace(source, dataset=dataset)
    with _checkpoints(checkpoint, dataset) as on_best:
        method = native_method(dataset)
        fitted = fit(dataset, start=first, on_best=on_best, method=method)
    model = having_seen(fitted.model, dataset)
    design = source.design.updated({"network": model.network.model_dump(exclude_none=True)})
    found = score(model, dataset.test)
    checks, fixed = [check_learning(found)], None
    if model.network.kind != "general":
        fixed = fixed_point(replace(source, design=design), model, found)
        design, model = (fixed.online or fixed.frozen).datapath.design, fixed.frozen.datapath.model
        checks += fixed.checks()
    return TrainResult(
        design=design,
        checks=tuple(checks),
        fixed=fixed,
        inputs=inputs,
        model=model,
        source=source,
        fit=fitted,
        score=found,
        delay_line=_delay_line(dataset),
    )


def _starting_model(dataset: Dataset) -> Model | None:
    path = dataset.network.training.start
    if path is None:
        return None
    model = model_of(dataset.network, path)
    if model.labels != dataset.labels:
        raise InputError(f"{path} has the labels {model.labels}, but the data {dataset.labels}")
    return model


@contextmanager
def _checkpoints(
    path: PathLike | None, dataset: Dataset
) -> Iterator[Callable[[Model], None] | None]:
    """Save each best model, no more often than needed, and the last one however training ends."""
    if path is None:
        yield None
        return
    unsaved: list[Model] = []
    due = 0.0

    def on_best(model: Model) -> None:
        nonlocal due
        unsaved[:] = [model]
        if time.monotonic() >= due:
            having_seen(model, dataset).save(path)
            unsaved.clear()
            due = time.monotonic() + _SAVE_EVERY

    try:
        yield on_best
    finally:
        for model in unsaved:
            having_seen(model, dataset).save(path)


def _delay_line(dataset: Dataset) -> DelayLine | None:
    network = dataset.network
    held_at_1 = network.memory == "gamma" and network.mu == 1 and not network.training.learn_mu
    if network.kind == "msdnn" or held_at_1 or not network.poles():
        return None
    if network.training.start is not None:  # a net that has a head start is no fair comparison
        return None
    fitted = fit(
        dataset.as_delay_line(), method=native_method(dataset), label="Training the delay-line net"
    )
    return DelayLine(fitted, score(fitted.model, dataset.test))
