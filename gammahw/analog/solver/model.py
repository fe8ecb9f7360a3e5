"""A circuit's equations: a state space, with the limits of its active parts."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from gammahw.arrays import Bools, Floats


@dataclass(frozen=True, kw_only=True, eq=False)
class StateSpace:
    """dz/dt = limit(a·z + b·u + drift), and the signals are c·z + d·u + level.

    Leading axes are a batch of trials. State i moves no faster than `slew[i]`, through a tanh if
    `soft[i]` and else a hard limit, and stays within `rails[i]`. `noise` is the intensity of the
    white noise on dz/dt. With a `clock` period the equation gives z[n+1] − z[n] instead.
    """

    a: Floats
    b: Floats
    drift: Floats
    c: Floats
    d: Floats
    level: Floats
    noise: Floats
    slew: Floats
    soft: Bools
    rails: Floats
    clock: float | None = None

    @property
    def linear(self) -> bool:
        return bool(np.isinf(self.slew).all() and np.isinf(self.rails).all())

    def unbiased(self) -> "StateSpace":
        """The same model without its offsets."""
        return replace(self, drift=0 * self.drift, level=0 * self.level)

    def signals(self, rows: slice) -> "StateSpace":
        """The same model with only some of its signals."""
        return replace(
            self, c=self.c[..., rows, :], d=self.d[..., rows], level=self.level[..., rows]
        )

    def trial(self, index: int | tuple[int, ...] | Bools) -> "StateSpace":
        """One model of a batch, or those that a mask picks."""
        names = ("a", "b", "drift", "c", "d", "level", "noise", "slew")
        return replace(self, **{name: getattr(self, name)[index] for name in names})


@dataclass(frozen=True)
class Form:
    """A weighted sum of states (by index), the input "u" and the constant "1"."""

    terms: dict[int | str, Floats] = field(default_factory=dict)

    def __add__(self, other: "Form") -> "Form":
        keys = self.terms | other.terms
        zero = np.zeros(())
        return Form({key: self.terms.get(key, zero) + other.terms.get(key, zero) for key in keys})

    def __sub__(self, other: "Form") -> "Form":
        return self + other * -1.0

    def __mul__(self, factor: ArrayLike) -> "Form":
        return Form({key: value * np.asarray(factor, float) for key, value in self.terms.items()})


INPUT = Form({"u": np.ones(())})
ONE = Form({"1": np.ones(())})


class Equations:
    """Collects a circuit's states one at a time, then gives them as a `StateSpace`."""

    def __init__(self, batch: tuple[int, ...] = (), *, clock: float | None = None) -> None:
        self.clock = clock
        self._batch = batch
        self._slopes: list[Form] = []
        self._limits: list[tuple[ArrayLike, bool, tuple[float, float]]] = []
        self._noises: list[tuple[Form, ArrayLike]] = []
        self._loads: list[tuple[Form, Form]] = []
        self.amplifiers: dict[str, Form] = {}
        """The output of each op-amp, by its designator."""
        self.input = INPUT
        """The voltage that the memory gets."""
        self.ground = Form()
        """The voltage of the signals' ground, which is not exact if the circuit makes it."""

    def state(
        self,
        *,
        slew: ArrayLike = np.inf,
        soft: bool = False,
        rails: tuple[float, float] = (-np.inf, np.inf),
    ) -> Form:
        """A new state. One with limits may depend only on itself and on earlier states."""
        self._slopes.append(Form())
        self._limits.append((slew, soft, rails))
        return Form({len(self._slopes) - 1: np.ones(())})

    def drive(self, state: Form, slope: Form) -> None:
        """Add `slope` to the rate of change of `state`."""
        (index,) = state.terms
        self._slopes[int(index)] += slope

    def slope(self, volts: Form) -> Form:
        """The rate of change of a sum of states, as far as they have been driven."""
        states = ((key, weight) for key, weight in volts.terms.items() if isinstance(key, int))
        return sum((self._slopes[index] * weight for index, weight in states), Form())

    def add_noise(self, reach: Form, intensity: ArrayLike) -> None:
        """A white source that moves each state by its weight in `reach`.

        `intensity` is half of the one-sided density, or the variance of one clock's step.
        """
        self._noises.append((reach, intensity))

    def add_load(self, source: Form, amperes: Form) -> None:
        """A current that is drawn from the node whose voltage is the very object `source`."""
        self._loads.append((source, amperes))

    def current_from(self, source: Form) -> Form:
        return sum((amperes for node, amperes in self._loads if node is source), Form())

    def model(self, signals: list[Form]) -> StateSpace:
        size = len(self._slopes)
        slopes, outputs = self._matrix(self._slopes), self._matrix(signals)
        noise = np.zeros((*self._batch, size, size))
        for reach, intensity in self._noises:
            for row, first in reach.terms.items():
                for column, second in reach.terms.items():
                    noise[..., int(row), int(column)] += first * second * np.asarray(intensity)
        slews, soft, rails = zip(*self._limits, strict=True)
        return StateSpace(
            a=slopes[..., :size],
            b=slopes[..., size],
            drift=slopes[..., size + 1],
            c=outputs[..., :size],
            d=outputs[..., size],
            level=outputs[..., size + 1],
            noise=noise,
            slew=np.stack([np.broadcast_to(slew, self._batch) for slew in slews], axis=-1),
            soft=np.array(soft),
            rails=np.array(rails),
            clock=self.clock,
        )

    def _matrix(self, forms: list[Form]) -> Floats:
        size = len(self._slopes)
        matrix = np.zeros((*self._batch, len(forms), size + 2))
        for row, form in enumerate(forms):
            for key, value in form.terms.items():
                column = key if isinstance(key, int) else size + (key == "1")
                matrix[..., row, column] = value
        return matrix
