"""Training with early stopping (section 5.2.1). It never sees the test set."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from threadpoolctl import threadpool_limits

from gammahw import progress
from gammahw.design.model import Model
from gammahw.errors import InputError
from gammahw.graph.formats import Format
from gammahw.networks import descent
from gammahw.networks.descent import Job, Parameters
from gammahw.networks.examples import Dataset, Examples
from gammahw.networks.forward import initial_arrays
from gammahw.networks.losses import objective
from gammahw.networks.online import learn_online
from gammahw.networks.series import in_windows
from gammahw.networks.settings import settled

Method = Callable[[Job], None]

_ONE_THREAD_BELOW = 100_000
"""Weights below which the matrix products are too small to gain from threads."""


@dataclass(frozen=True, eq=False)
class Fit:
    """The model with the lowest validation loss, which is that of epoch `best`.

    The losses are by epoch, and epoch 0 is the start.
    """

    model: Model
    train_loss: tuple[float, ...]
    validation_loss: tuple[float, ...]
    best: int
    ending: str


def fit(
    data: Dataset,
    *,
    start: Model | None = None,
    formats: Mapping[str, Format] | None = None,
    on_best: Callable[[Model], object] | None = None,
    method: Method | None = None,
    label: str = "Training",
) -> Fit:
    """Train `data.network` from seeded random weights, or on from `start` with its scaling.

    With `formats`, training and validation see those signals rounded (see `forward`): it then
    takes `quantized_epochs` of Adam at a fifth of the rate. `on_best` gets each model that is the
    best so far. `method` stands in for the design's.
    """
    data = replace(data, network=settled(data))
    lowest = math.inf

    def on_better(model: Model, loss: float) -> None:
        nonlocal lowest
        if on_best and loss < lowest:
            on_best(model)
        lowest = min(lowest, loss)

    starts = _random_starts(data) if start is None else [replace(start, network=data.network)]
    fits = (_fit_from(model, data, formats, on_better, method, label) for model in starts)
    return min(fits, key=lambda found: found.validation_loss[found.best])


def _random_starts(data: Dataset) -> Iterator[Model]:
    """The first is at the design's μ. If μ learns, the second is at 1, and others lie below."""
    network, training, scalings = data.network, data.network.training, data.scalings()
    rng, mu = np.random.default_rng([training.seed, 1]), network.mu
    for index in range(training.starts or 1):
        start = network
        if index and training.learn_mu and network.poles():
            mu = 1.0 if index == 1 and mu != 1 else 2 ** rng.uniform(-4, 0)
            mu = min(max(mu, training.mu_min), training.mu_max)
            start = network.changed(mu=mu, nu=None)
        yield Model(network, initial_arrays(start, rng), *scalings, data.labels)


def _fit_from(
    model: Model,
    data: Dataset,
    formats: Mapping[str, Format] | None,
    on_better: Callable[[Model, float], None],
    method: Method | None,
    label: str,
) -> Fit:
    network, training = data.network, data.network.training
    name, epochs, rate = training.method, training.epochs or 1, training.rate or 0.0
    stop_after = training.stop_after
    if formats is not None:
        rate = (rate if name == "adam" else 0.01) / 5
        name, epochs, stop_after = "adam", training.quantized_epochs or epochs, 0
    dtype = np.float32 if name == "adam" else np.float64
    train, validation = (
        part.scaled(model.input, model.target, dtype) for part in (data.train, data.validation)
    )
    if data.signal and (name in ("adam", "sgd") or network.kind == "general"):
        train = in_windows(network, train)
        if network.kind == "general":  # its time loop is in Python: short sequences are quicker
            validation = in_windows(network, validation)

    parameters = Parameters(network, model.arrays, dtype)
    losses: list[tuple[float, float]] = []
    best, ending = 0, ""

    def loss_on(part: Examples) -> float:
        return objective(network, parameters.arrays, part, formats=formats, gradients=False)[0]

    def report(train_loss: float) -> bool:
        nonlocal model, best, ending
        loss = loss_on(validation)
        if not (math.isfinite(loss + train_loss) and np.isfinite(parameters.vector).all()):
            ending = f"the loss became infinite in epoch {len(losses)}"
            return True
        losses.append((train_loss, loss))
        if loss < losses[best][1]:
            arrays = {key: a.astype(np.float64) for key, a in parameters.arrays.items()}
            model, best = replace(model, arrays=arrays), len(losses) - 1
            on_better(model, loss)
        advance(len(losses) > 1)
        if stop_after and has_risen([pair[1] for pair in losses], stop_after):
            ending = f"the validation loss rose in {stop_after} epochs in a row"
        return bool(ending)

    threads = 1 if network.weight_count() < _ONE_THREAD_BELOW else None
    with (
        progress.task(label, epochs) as advance,
        threadpool_limits(threads),
        np.errstate(over="ignore", invalid="ignore"),
    ):
        if not report(loss_on(train)):
            job = Job(network, parameters, train, epochs, rate, formats, report)
            (method or _METHODS[name or "adam"])(job)
    if best == 0 and "infinite" in ending:
        raise InputError(f"{ending}: lower network.training.rate, or smoothing if it is set")
    if not ending:
        ending = "its epochs were used up" if len(losses) > epochs else "the loss stopped falling"
    train_loss, validation_loss = zip(*losses, strict=True)
    return Fit(model, train_loss, validation_loss, best, ending)


def has_risen(losses: list[float], times: int) -> bool:
    """Whether the last `times` epochs each raised the loss."""
    return len(losses) > times and all(a < b for a, b in pairwise(losses[-times - 1 :]))


def _online(job: Job) -> None:
    """Steepest descent after every frame, on each sequence in turn."""
    if job.network.memory != "gamma":
        raise InputError(
            f'method = "online" with the memory {job.network.memory!r} needs a rate that is a '
            "power of two, and targets for all of a frame's outputs or for none"
        )
    arrays = {name: array[None] for name, array in job.parameters.arrays.items()}
    mu_step = job.rate * job.network.training.learn_mu
    inputs, targets = job.examples.inputs, job.examples.targets["output"]
    for _ in range(job.epochs):
        outputs = [
            learn_online(job.network, arrays, x, d, weight_step=job.rate, mu_step=mu_step)
            for x, d in zip(inputs[:, None], targets[:, None], strict=True)
        ]
        errors = (np.concatenate(outputs) - targets)[np.isfinite(targets)]
        if job.report(float(np.mean(errors**2)) / 2):
            return


_METHODS: dict[str, Method] = {
    "adam": descent.adam,
    "sgd": descent.steepest_descent,
    "lbfgs": descent.lbfgs,
    "online": _online,
}
