"""The methods that train on batches: Adam, steepest descent and L-BFGS.

Each changes `Parameters` in place, and after every epoch calls `report` with the training loss.
It ends when the epochs are used up or `report` returns True.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import islice, repeat
from typing import Any

import numpy as np

from gammahw.design.network import Network
from gammahw.graph.formats import Format
from gammahw.networks.augment import variations
from gammahw.networks.examples import Examples
from gammahw.networks.losses import objective
from gammahw.networks.memory import stabilize, training_limits
from gammahw.networks.smoothing import smoothing_step
from gammahw.networks.units import Array, Arrays

LBFGS_STEPS = 10
"""Steps of L-BFGS, each over the whole training set, that count as one epoch."""


class Parameters:
    """A network's arrays as views of one vector, with the limits of each element."""

    def __init__(self, network: Network, arrays: Mapping[str, Array], dtype: type) -> None:
        self._network, self._names = network, list(arrays)
        self.vector: Array = self.flat(arrays).astype(dtype)
        parts = np.split(self.vector, np.cumsum([a.size for a in arrays.values()])[:-1])
        self.arrays: Arrays = {
            name: part.reshape(arrays[name].shape) for name, part in zip(arrays, parts, strict=True)
        }
        self.is_weight = self._where(".weight")
        self.low: Array = np.full_like(self.vector, -np.inf)
        self.high: Array = np.full_like(self.vector, np.inf)
        for name, (low, high) in training_limits(network).items():
            pole = self._where(f".{name}")
            if network.training.learn_mu:
                self.low[pole], self.high[pole] = low, high
            else:
                self.low[pole] = self.high[pole] = self.vector[pole]

    def move_to(self, vector: Array) -> None:
        """Take the nearest values that are within the limits, and stable."""
        np.clip(vector, self.low, self.high, out=self.vector)
        if self._network.training.learn_mu:
            stabilize(self._network, self.arrays)

    def _where(self, ending: str) -> Array:
        return self.flat({n: np.full(a.shape, n.endswith(ending)) for n, a in self.arrays.items()})

    def flat(self, arrays: Mapping[str, Array]) -> Array:
        return np.concatenate([arrays[name].ravel() for name in self._names])


@dataclass(frozen=True)
class Job:
    """What a method works on. The examples are scaled."""

    network: Network
    parameters: Parameters
    examples: Examples
    epochs: int
    rate: float
    formats: Mapping[str, Format] | None
    report: Callable[[float], bool]

    def evaluate(self, examples: Examples) -> tuple[float, Array]:
        arrays = self.parameters.arrays
        loss, gradients = objective(self.network, arrays, examples, formats=self.formats)
        return loss, self.parameters.flat(gradients)


def steepest_descent(job: Job) -> None:
    """Δw = −rate · ∂E/∂w at a constant rate, as in both papers."""
    _in_batches(job, lambda gradient, step: gradient, lambda done: 1.0)


def adam(job: Job) -> None:
    """The rate rises over the first twentieth of the steps, and then falls evenly to zero."""
    mean, square = np.zeros((2, len(job.parameters.vector)), job.parameters.vector.dtype)

    def direction(gradient: Array, step: int) -> Array:
        mean[:] += 0.1 * (gradient - mean)
        square[:] += 0.01 * (gradient * gradient - square)
        return mean / (np.sqrt(square / (1 - 0.99**step)) + 1e-8) / (1 - 0.9**step)

    _in_batches(job, direction, lambda done: min(20 * done, 1.0) * (1 - done))


def _in_batches(
    job: Job, direction: Callable[[Array, int], Array], schedule: Callable[[float], float]
) -> None:
    training, parameters = job.network.training, job.parameters
    rng = np.random.default_rng([training.seed, 2])
    vector = parameters.vector
    decay = ((training.decay or 0.0) * parameters.is_weight).astype(vector.dtype)
    smoothed = [a for name, a in parameters.arrays.items() if name.endswith(".weight")]
    batches = math.ceil(len(job.examples) / training.batch)
    step = 0
    epochs = variations(job.examples, rng) if training.augment else repeat(job.examples)
    for shown in islice(epochs, job.epochs):
        total = 0.0
        for chosen in np.array_split(rng.permutation(len(shown)), batches):
            loss, gradient = job.evaluate(shown[chosen])
            total += loss * len(chosen)
            step += 1
            fraction = schedule((step - 0.5) / (job.epochs * batches))
            change = fraction * job.rate * (direction(gradient, step) + decay * vector)
            for weight in smoothed if training.smoothing else ():
                pull = smoothing_step(weight, training.smoothing_rule)
                weight += fraction * training.smoothing * pull
            parameters.move_to(vector - change)
        if job.report(total / len(shown)):
            return


def lbfgs(job: Job) -> None:
    """A quasi-Newton method on the whole training set, which suits small nets and has no rate."""
    from scipy.optimize import Bounds, minimize

    parameters = job.parameters
    decay = (job.network.training.decay or 0.0) * parameters.is_weight
    steps, stopped = 0, False

    def cost(vector: Array) -> tuple[float, Array]:
        parameters.move_to(vector)
        loss, gradient = job.evaluate(job.examples)
        # Past the edge of stability the loss is that at the edge, and a spring pulls back.
        beyond = vector - parameters.vector
        loss += float(decay @ vector**2 + beyond @ beyond) / 2
        gradient = np.where(beyond == 0, gradient, beyond)
        # A step of the line search may make a net with feedback blow up; a large cost undoes it.
        if not (loss < 1e30 and np.isfinite(gradient).all()):
            return 1e30, np.zeros_like(vector)
        return loss, gradient + decay * vector

    def end_epoch(result: Any) -> bool:
        parameters.move_to(result.x)
        return job.report(result.fun - float(decay @ result.x**2) / 2)

    def after_step(intermediate_result: Any) -> None:
        nonlocal steps, stopped
        steps += 1
        if steps % LBFGS_STEPS == 0 and (stopped := end_epoch(intermediate_result)):
            raise StopIteration

    most = job.epochs * LBFGS_STEPS
    result = minimize(
        cost,
        parameters.vector.copy(),
        method="L-BFGS-B",
        jac=True,
        bounds=Bounds(parameters.low, parameters.high),
        callback=after_step,
        options={"maxiter": most, "maxfun": 20 * most, "maxcor": 30, "ftol": 0, "gtol": 1e-12},
    )
    if not stopped and (steps % LBFGS_STEPS or not steps):
        end_epoch(result)
