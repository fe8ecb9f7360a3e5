"""A network's memory over whole sequences shaped (runs, frames, channels).

Each channel has its own parameters. Gamma stages run as recurrences, and any other memory as a
convolution with its kernels.
"""

from collections.abc import Callable, Mapping

import numpy as np

from gammahw.design.filter import Adapt
from gammahw.design.network import Network
from gammahw.memories import Memory, Values, memory_type
from gammahw.memories.clamps import Box, require_stable, stable_limits
from gammahw.memories.gamma import Gamma
from gammahw.networks.units import Array, Arrays
from gammahw.recurrence import prefix_scan, squarings


def network_memory(network: Network) -> Memory:
    """The memory of a gamma net."""
    return memory_type(network.memory)(network.order)


def starting_values(network: Network) -> Values:
    """Where the memory's parameters start.

    Raises:
        InputError: The memory does not take that order, or is not stable there.
    """
    memory = network_memory(network)
    start = {p.name: network.start_of(f"memory.{p.name}") for p in memory.parameters}
    require_stable(memory, [start])
    return start


def channel_values(memory: Memory, arrays: Mapping[str, Array]) -> list[dict[str, float]]:
    """The parameters of each channel's memory; none if it has no parameter."""
    names = [parameter.name for parameter in memory.parameters]
    columns = (arrays[f"memory.{name}"].tolist() for name in names)
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def training_limits(network: Network) -> Box:
    """The range of each of the memory's parameters while it trains."""
    training = network.training
    return {"mu": (training.mu_min, training.mu_max), "nu": (2.0**-12, 1 - 2.0**-12)}


def online_limits(network: Network, arrays: Mapping[str, Array], adapt: Adapt) -> Box:
    """The clamps of `adapt`, or else those of training, as far as all within them is stable."""
    memory, inner, outer = network_memory(network), {}, {}
    for name in (parameter.name for parameter in memory.parameters):
        (floor, ceiling), values = adapt.limits(name), arrays[f"memory.{name}"]
        low, high = float(values.min()), float(values.max())
        least, most = training_limits(network)[name]
        inner[name] = floor or low, ceiling or high
        outer[name] = floor or min(least, low), ceiling or max(most, high)
    return stable_limits(memory, [inner, outer])


def stabilize(network: Network, arrays: Mapping[str, Array]) -> None:
    """Move the memory's parameters, in place, to where it is stable."""
    memory, training = network_memory(network), network.training
    if network.kind == "focused":
        values = {p.name: arrays[f"memory.{p.name}"] for p in memory.parameters}
        decay = min(training.mu_min, 2 - training.mu_max) / 2
        for name, stable in memory.stabilized(values, decay).items():
            values[name][:] = stable


def run_memory(
    memory: Memory, arrays: Mapping[str, Array], frames: Array
) -> tuple[Array, Callable[[], Arrays]]:
    """The taps, shaped (runs, frames, order + 1, channels), from rest.

    With them comes a function that gives their derivatives by each parameter's array.
    """
    if isinstance(memory, Gamma):
        mu = arrays["memory.mu"]
        x = taps(frames, mu, memory.order)
        return x, lambda: {"memory.mu": sensitivities(x, mu)}
    from scipy.signal import oaconvolve

    channels: list[Values] = [*channel_values(memory, arrays)] or [{}]
    length = frames.shape[1]
    if all(memory.decay(values) > 0 for values in channels):
        length = min(length, 2 * max(map(memory.settling_samples, channels)))

    def convolved(kernels: list[Array]) -> Array:
        stacked = np.transpose(kernels)[None].astype(frames.dtype)
        return np.asarray(oaconvolve(frames[:, :, None], stacked, axes=1)[:, : frames.shape[1]])

    def slopes() -> Arrays:
        return {
            f"memory.{p.name}": convolved(
                [memory.sensitivity_kernels(values, p.name, length) for values in channels]
            )
            for p in memory.parameters
        }

    return convolved([memory.kernels(values, length) for values in channels]), slopes


def leak(drive: Array, mu: Array) -> Array:
    """s[t] = (1 − μ) s[t − 1] + drive[t], from rest.

    Each pass doubles the span of the past that is summed, until its weight is below rounding.
    """
    state, pole = drive.copy(), (1 - mu).astype(drive.dtype)
    negligible = float(np.finfo(drive.dtype).eps) / 4
    powers = squarings(pole, product=np.multiply, negligible=negligible)
    prefix_scan(state, powers, product=np.multiply)
    return state


def delayed(frames: Array) -> Array:
    """The frames one step later, with zeros first."""
    later = np.zeros_like(frames)
    later[:, 1:] = frames[:, :-1]
    return later


def taps(frames: Array, mu: Array, order: int) -> Array:
    """Taps 0 to `order` (Eq. 51), shaped (runs, frames, order + 1, channels)."""
    stages = [frames]
    for _ in range(order):
        stages.append(leak(mu * delayed(stages[-1]), mu))
    return np.stack(stages, axis=2)


def sensitivities(x: Array, mu: Array) -> Array:
    """α = ∂x/∂μ for the taps `x` of a constant μ, where Eq. 105 sums to (k/μ)(x_k − x_{k+1})."""
    beyond = leak(mu * delayed(x[:, :, -1]), mu)
    following = np.concatenate([x[:, :, 1:], beyond[:, :, None]], axis=2)
    return (x - following) * (np.arange(x.shape[2], dtype=x.dtype)[:, None] / mu)
