"""What every memory knows: its parameters, its graph, its state space and its continuous twin."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

import numpy as np

from gammahw.arrays import Bools, Complexes, Floats
from gammahw.design import Design
from gammahw.design.filter import MEMORY_PARAMETERS, Adapt, Filter
from gammahw.errors import InputError, required, unknown
from gammahw.graph.formats import Rounding
from gammahw.graph.nodes import Bounds, Node
from gammahw.reference.discrete import settling_at_decay
from gammahw.reference.quantization import MEAN_ERROR, error_variance
from gammahw.resolvent import resolve

if TYPE_CHECKING:
    from gammahw.memories.least_squares import LeastSquares

Values = Mapping[str, float]
"""A value for each parameter of a memory, by name."""
System = tuple[Floats, Floats]
"""A and B of a state space. Its first states are the taps x₁ to x_K."""

_MEMORIES: dict[str, type["Memory"]] = {}
_CACHES: list[Callable[[], None]] = []
_FILTER_KEYS = ("memory", "order", "bulk_delay", "weights")
"""The keys of `[filter]` that do not depend on the memory."""


@dataclass(frozen=True)
class Parameter:
    """A number that sets a memory's poles, and that can be learned.

    Its name gives the design's keys: `filter.mu`, `adapt.mu`, `adapt.mu_step`, `adapt.mu_min`,
    `adapt.mu_max`, `formats.mu` and `formats.mu_operand`. It lies strictly between the two ends.
    """

    name: str
    symbol: str
    low: float
    high: float
    safest: float = 0.5
    """A value at which the memory is stable whatever its other parameters are."""

    def room(self, value: float) -> float:
        """The distance from `value` to the nearer end."""
        return min(value - self.low, self.high - value)

    def moved(self, value: float, fraction: float) -> float:
        """`value` changed by a fraction of its room."""
        return value + fraction * self.room(value)

    def scaled(self, value: float, factor: float) -> float:
        """`value` times a factor where it is small, and still within its range where it is not."""
        return self.tidy(self.bounded(self.unbounded(value) + math.log(factor)))

    def tidy(self, value: float) -> float:
        """`value` to four digits of its room."""
        return round(value, 3 - math.floor(math.log10(self.room(value))))

    def unbounded(self, value: float) -> float:
        """`value` on a scale from −∞ to ∞, on which the error changes about evenly."""
        return math.log((value - self.low) / (self.high - value))

    def bounded(self, position: float) -> float:
        """The inverse of `unbounded`."""
        return self.low + (self.high - self.low) / (1 + math.exp(-position))


MU = Parameter("mu", "μ", 0.0, 2.0, safest=1.0)


def in_symbols(parameters: Iterable[Parameter], values: Values) -> list[str]:
    """Each parameter with its value, as a report shows it: `μ = 0.25`."""
    return [f"{p.symbol} = {values[p.name]:.4g}" for p in parameters]


class Taps(NamedTuple):
    """A memory in a graph.

    Attributes:
        line: x₀ to x_K along the first axis. Any further axis is the input's channels.
        gradient: Given a parameter's name and a weight for each of x₁ to x_K, builds the exact
            derivative of the weighted sum by that parameter, for each channel.
    """

    line: Node
    gradient: Callable[[str, Node], Node]


class TapErrors(NamedTuple):
    """What rounding the taps does to the last one, in LSB. None is where no closed form holds."""

    bias: float | None = None
    dead_band: float | None = None
    noise: float | None = None


class Twin(NamedTuple):
    """The figures of a memory's continuous twin, from which its circuits are sized.

    Attributes:
        rate: Its 1/RC, over the sample rate.
        exact_rate: The one at which, with other weights, it equals the discrete filter at every
            sample for an input that runs straight between them; None if there is none.
        gain: The gain at the input of each stage that has one.
        pitch: The angular frequency at which it rings, over its 1/RC.
    """

    rate: float
    exact_rate: float | None
    gain: float = 1.0
    pitch: float = 0.0

    @classmethod
    def of_real_poles(cls, mu: float, gain: float = 1.0) -> Self:
        """That of a memory whose poles all lie at 1 − μ."""
        return cls(mu, -math.log1p(-mu) if mu < 1 else None, gain)


@dataclass(frozen=True)
class Memory(ABC):
    """A linear system whose `order` taps hold the input's past.

    A subclass gives a `name`, by which designs then know it, its `parameters`, `build` and
    `state_space`. All else follows from those, and may be overridden by a closed form.

    Attributes:
        order: K, the number of taps beside x₀.
        bulk_delay: The samples by which x₀ lags the filter's input. Least squares and
            `filling_samples` count it; the graph, state space, kernels and depth start at x₀.
    """

    order: int
    bulk_delay: int = field(default=0, kw_only=True)

    name: ClassVar[str]
    title: ClassVar[str]
    """Its name in a sentence."""
    parameters: ClassVar[tuple[Parameter, ...]] = ()
    options: ClassVar[tuple[str, ...]] = ()
    """The keys of `[filter]` that it takes beside its parameters."""
    gradients: ClassVar[tuple[str, ...]] = ("ladder",)
    """The values of `adapt.gradient` that it can build. The first is exact but for its scale."""
    taps_per_stage: ClassVar[int] = 1
    """Its order is a multiple of this."""
    stable_where: ClassVar[str] = "its poles lie inside the unit circle"

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            cls.title = vars(cls).get("title", cls.name)
            if cls.name in _MEMORIES:
                for forget in _CACHES:
                    forget()
            _MEMORIES[cls.name] = cls
            MEMORY_PARAMETERS.setdefault(cls.name, tuple(p.name for p in cls.parameters))

    @classmethod
    def of(cls, table: Filter) -> Self:
        """The memory that a `[filter]` table describes."""
        return cls(table.order, bulk_delay=table.bulk_delay)

    def derived_options(self, values: Values) -> dict[str, tuple[float, str]]:
        """The `options` that a complete design stores, as they suit these parameters, and why."""
        return {}

    def gradient_form(self, adapt: Adapt) -> str:
        """The form that it builds: `adapt.gradient`, unless that is a default which it lacks."""
        return adapt.gradient

    @abstractmethod
    def build(
        self, u: Node, operands: Mapping[str, Node], *, prefix: str = "", gradient: str = "ladder"
    ) -> Taps:
        """Add the memory to the graph of its input.

        Args:
            u: The input: a scalar, or a row of channels that each get a memory.
            operands: Each parameter as the multipliers see it, shaped like `u`.
            prefix: What the names of its signals and registers start with.
            gradient: The form in which gradients will be asked for.
        """

    @abstractmethod
    def state_space(self, values: Values) -> System:
        """A and B in s[n + 1] = A s[n] + B u[n]."""

    def continuous(self, values: Values, sample_rate: float) -> System | None:
        """A and B in ds/dt = A s + B u, of its continuous twin; None if it has none."""
        return None

    def twin(self, values: Values) -> Twin:
        """The figures of `continuous`, from its slowest pole.

        Raises:
            InputError: It has no continuous twin.
        """
        system = self.continuous(values, 1.0)
        if system is None:
            raise InputError(f"the {self.title} memory has no continuous twin, and so no circuit")
        pole = max(np.linalg.eigvals(system[0]), key=np.real)
        return Twin(float(-pole.real), None, pitch=float(abs(pole.imag / pole.real)))

    def values(self, table: Filter) -> dict[str, float]:
        """The parameters that a complete `[filter]` table gives."""
        return {
            p.name: required(getattr(table, p.name), f"filter.{p.name}") for p in self.parameters
        }

    def moved(self, values: Values, fraction: float) -> dict[str, float]:
        """The parameters with its poles off by about this fraction."""
        return {p.name: p.moved(values[p.name], fraction) for p in self.parameters}

    def decay(self, values: Values) -> float:
        """The distance of the slowest pole from the unit circle; 0 or less if it is unstable."""
        return 1 - float(np.abs(np.linalg.eigvals(self.state_space(values)[0])).max())

    def tidy(self, values: Values, digits: int) -> dict[str, float]:
        """The parameters to so many digits of their room, or of the decay if that is less."""
        decay, found = self.decay(values), {}
        for p in self.parameters:
            size = min(p.room(values[p.name]), decay if decay > 0 else 1.0)
            found[p.name] = round(values[p.name], digits - 1 - math.floor(math.log10(size)))
        return found

    def stabilized(self, values: Mapping[str, Floats], decay: float) -> dict[str, Floats]:
        """Parameters within their own ranges, moved if together they decay more slowly."""
        return dict(values)

    def depth(self, values: Values) -> float:
        """The mean delay of the last tap in samples, by the energy of its kernel."""
        energy = self.kernels(values, min(self.settling_samples(values), 1 << 20))[-1] ** 2
        return float(energy @ np.arange(len(energy)) / energy.sum())

    def filling_samples(self, values: Values) -> int:
        """The samples after which the taps have forgotten how they started, to about −60 dB."""
        time_constants = self.order + 4 * math.sqrt(self.order) + 4
        return self.bulk_delay + math.ceil(time_constants / self.decay(values))

    def settling_samples(self, values: Values) -> int:
        """A length past which next to nothing of any kernel remains."""
        return settling_at_decay(self.order, self.decay(values))

    def sensitivity_space(self, values: Values, parameter: str) -> System:
        """A system whose first states are the taps' derivatives by a parameter."""
        room = next(p.room(values[parameter]) for p in self.parameters if p.name == parameter)
        step = 1e-5 * room
        (a, b), (a_up, b_up), (a_down, b_down) = (
            self.state_space({**values, parameter: values[parameter] + change})
            for change in (0.0, step, -step)
        )
        slope_a, slope_b = (a_up - a_down) / (2 * step), (b_up - b_down) / (2 * step)
        return np.block([[a, slope_a], [np.zeros_like(a), a]]), np.concatenate([slope_b, b])

    def kernels(self, values: Values, samples: int) -> Floats:
        """The impulse responses of x₀ to x_K, one a row."""
        rows = impulse_responses(self.state_space(values), samples)[: self.order]
        return np.vstack([np.eye(1, samples), rows])

    def sensitivity_kernels(self, values: Values, parameter: str, samples: int) -> Floats:
        """The derivatives of `kernels` by a parameter."""
        rows = impulse_responses(self.sensitivity_space(values, parameter), samples)
        return np.vstack([np.zeros(samples), rows[: self.order]])

    def gains(self, values: Values, cycles: Floats) -> Complexes:
        """The complex gains of x₀ to x_K, one a row, at frequencies in cycles a sample."""
        a, b = self.state_space(values)
        taps = resolve(a, b[:, None], np.exp(2j * np.pi * cycles))[: self.order, 0]
        return np.vstack([np.ones(len(cycles)), taps])

    def dc_gains(self, values: Values) -> Floats:
        """The gains of x₀ to x_K for a constant input."""
        a, b = self.state_space(values)
        return np.append(1.0, np.linalg.solve(np.eye(len(a)) - a, b)[: self.order])

    def gradient_scale(self, values: Values, form: str) -> float:
        """About how large a gradient of this form is beside the exact one."""
        return 1.0

    def gradient_kernel(
        self, values: Values, weights: Floats, parameter: str, form: str, samples: int
    ) -> Floats:
        """The impulse response of a parameter's gradient in this form, with weights w₀ to w_K."""
        slopes = self.sensitivity_kernels(values, parameter, samples)
        used = weights[-1] * slopes[-1] if form == "last-tap" else weights @ slopes
        return self.gradient_scale(values, form) * used

    def search_bounds(self, samples: int) -> dict[str, Bounds]:
        """Where to look for each parameter on a record of this length."""
        margin = min(max(2 * self.order / samples, 2.0**-12), 0.25)
        return {p.name: (p.low + margin, p.high - max(margin, 2.0**-6)) for p in self.parameters}

    def limits_around(self, parameter: Parameter, low: float, high: float) -> Bounds:
        """Limits for a parameter that learns, around the values that it is expected to take."""
        least = parameter.low + 2.0 ** math.floor(math.log2((low - parameter.low) / 8))
        room = min(0.25, 2 / self.order) * (parameter.high - high)
        return least, parameter.tidy(high + room)

    def tap_errors(self, values: Values, rounding: Rounding, *, feedback: bool) -> TapErrors:
        """The closed forms for rounding the taps, with error feedback or without."""
        return TapErrors()

    def linear_tap_errors(
        self, values: Values, rounding: Rounding, spread: Floats, *, feedback: bool
    ) -> TapErrors:
        """The bias and the noise of white rounding errors, from the state space.

        Column j of `spread` is what an error in stage j adds to the next state.
        """
        if rounding == "toward-zero":  # Its error has a sign that follows the signal.
            return TapErrors()
        a, last = self.state_space(values)[0], np.eye(1, self.order, self.order - 1)[0]
        samples = min(2 * self.settling_samples(values), 1 << 18)
        # Run backwards from the last tap, one system gives its response to every stage.
        responses = spread.T @ impulse_responses((a.T, last), samples)
        if feedback:
            responses = np.diff(responses, append=0.0)
        bias = MEAN_ERROR.get(rounding, 0.0) * float(responses.sum()) + 0.0
        noise = math.sqrt(error_variance(rounding) * float(np.sum(responses**2)))
        return TapErrors(0.0 if feedback else bias, None, noise)

    def least_squares(self, u: Floats, d: Floats, active: Bools | None = None) -> "LeastSquares":
        """The best weights for matching `d` on the `active` samples, at any parameters."""
        from gammahw.memories.least_squares import LeastSquares

        return LeastSquares(self, u, d, active)


def memory_names() -> list[str]:
    """The name of every memory."""
    return list(_MEMORIES)


def clear_on_redefinition(*caches: Callable[[], None]) -> None:
    """Have these called when a memory is defined again, as in a notebook: designs only name it."""
    _CACHES.extend(caches)


def memory_type(name: str) -> type[Memory]:
    """The memory of that name."""
    if name not in _MEMORIES:
        raise unknown("memory", name, _MEMORIES)
    return _MEMORIES[name]


def memory_of(design: Design) -> Memory:
    """The memory of a filter's design.

    Raises:
        InputError: The design is no filter, names no known memory, or gives a key of `[filter]`
            that its memory does not have.
    """
    table = design.require_filter("a memory")
    kind = memory_type(table.memory)
    known = {*_FILTER_KEYS, *kind.options, *(parameter.name for parameter in kind.parameters)}
    for key, value in table:
        if key not in known and value != Filter.model_fields[key].default:
            raise InputError(f"filter.{key} does not apply to the {kind.title} memory: remove it")
    return kind.of(table)


def impulse_responses(system: System, samples: int) -> Floats:
    """Each state's response, one a row. Every pass doubles the length."""
    power, columns = system[0], system[1][:, None]
    while columns.shape[1] < samples:
        columns, power = np.hstack([columns, power @ columns]), power @ power
    return np.pad(columns, ((0, 0), (1, 0)))[:, :samples]
