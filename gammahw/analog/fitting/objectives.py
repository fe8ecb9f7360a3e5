"""What a circuit's y is to match: a desired signal, or a response over a band of frequencies."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gammahw.analog.solver.linear import discretize, frequency_response, respond
from gammahw.analog.solver.model import StateSpace
from gammahw.arrays import Bools, Complexes, Floats
from gammahw.memories import Memory
from gammahw.reference import laguerre
from gammahw.signals.target import TargetResponse
from gammahw.studies.records.record import Record
from gammahw.studies.scoring import floored_db

_BAND_POINTS = 1024
_PLOTTED_BANDS = 40
_LEAST_BINS = 12
_MOST_TRANSFORMED = 1 << 20
_FEWEST_EARLIER = 32


class Baseline(NamedTuple):
    """A circuit's error beside that of something trivial, which it must beat to be of use."""

    reference: str
    where: str
    error_db: float
    reference_db: float


@dataclass(frozen=True, eq=False)
class Ratio:
    """The complex gain of y over that of what it is to match, at rising frequencies."""

    hertz: Floats
    gains: Complexes

    @property
    def gain_db(self) -> Floats:
        return 20 * np.log10(np.abs(self.gains) + np.finfo(float).tiny)

    @property
    def phase(self) -> Floats:
        """In degrees."""
        return np.degrees(np.unwrap(np.angle(self.gains)))

    @property
    def group_delay(self) -> Floats:
        """By how many seconds y is late."""
        if len(self.hertz) < 2:
            return np.zeros_like(self.hertz)
        return -np.gradient(self.phase, self.hertz) / 360


class Match(NamedTuple):
    """How one circuit does. `mse` is in the desired signal's units, squared.

    `earlier_loss_db` is how much less it gains over a constant on the samples to which it was not
    fitted; None if there are too few of those.
    """

    mse: float
    baselines: list[Baseline]
    ratio: Ratio
    earlier_loss_db: float | None = 0.0


class Objective(ABC):
    """Something for the last signal of a linear model to match.

    Attributes:
        label: It, in a few words.
        power: Its mean square, which is the error of an output of 0.
        variance: What errors are relative to.
        band: The frequencies that matter, if they are stated and not those of the input.
    """

    label: str
    power: float
    variance: float
    band: tuple[float, float] | None = None

    @abstractmethod
    def moments(self, model: StateSpace) -> tuple[Floats, Floats]:
        """The mean products of a model's signals: with each other, and with what is desired."""

    @abstractmethod
    def match(self, model: StateSpace, excess: float) -> Match:
        """How a model's last signal does. `excess` is added to its errors against the baselines."""

    def db(self, mse: float) -> float:
        """An error in decibels of the desired signal's variance."""
        return float(floored_db(mse / self.variance))


class SignalObjective(Objective):
    """A desired signal on its scored samples. The input runs straight from sample to sample."""

    label = "the desired signal"

    def __init__(self, record: Record, memory: Memory, sample_rate: float, predicts: bool) -> None:
        self._record, self._period, self._predicts = record, 1 / sample_rate, predicts
        self._problem = record.least_squares(memory).problem
        self.power, self.variance = self._problem.power, record.scoring.variance

    def moments(self, model: StateSpace) -> tuple[Floats, Floats]:
        # With z − then·u as the state, a step needs no look at the next sample.
        step, now, then = discretize(model, self._period)
        decay = 1 - float(np.abs(np.linalg.eigvals(step)).max())
        system = laguerre.StateSpace(
            step, now + step @ then, laguerre.memory_samples(len(step), decay)
        )
        products, cross = self._problem.moments_of(system)
        signals = np.column_stack([model.d + model.c @ then, model.c])
        return signals @ products @ signals.T, signals @ cross

    def match(self, model: StateSpace, excess: float) -> Match:
        u, d, scoring = self._record.input, self._record.target, self._record.scoring
        last = model.signals(slice(-1, None))
        y = respond(last.unbiased(), np.r_[0.0, u], self._period)[0, 1:]
        scored = scoring.mask
        # The samples that the fit has not seen, less those in which the plant may still rise.
        earlier = scoring.spread(scoring.active) & ~scored
        earlier[np.flatnonzero(earlier)[: np.count_nonzero(earlier) // 8]] = False
        parts = {"the scored samples": scored}
        if np.count_nonzero(earlier) >= _FEWEST_EARLIER:
            parts["the earlier samples, to which it was not fitted"] = earlier
        baselines = []
        for where, mask in parts.items():
            wanted = d[mask]
            references = {"a constant": float(wanted.var())}
            if self._predicts:
                references["repeating the last sample"] = _mean_square(wanted - u[mask])
            error = self.db(_mean_square(wanted - y[mask]) + excess)
            baselines += [
                Baseline(name, where, error, self.db(v)) for name, v in references.items()
            ]
        over = [b.error_db - b.reference_db for b in baselines if b.reference == "a constant"]
        loss = over[1] - over[0] if len(over) > 1 else None
        return Match(_mean_square((d - y)[scored]), baselines, self._ratio(y, d, scored), loss)

    def _ratio(self, y: Floats, d: Floats, scored: Bools) -> Ratio:
        """From the spectra, summed over bands. Noise on `d` does not bias it, as y has none."""
        first, last = np.flatnonzero(scored)[[0, -1]]
        kept = slice(max(first, last + 1 - _MOST_TRANSFORMED), last + 1)
        window = np.hanning(kept.stop - kept.start + 2)[1:-1]
        size = 1 << (len(window) - 1).bit_length()
        built, wanted = (np.fft.rfft(window * (s[kept] - s[kept].mean()), size) for s in (y, d))
        power = np.abs(built) ** 2
        if not power.any():
            return Ratio(np.empty(0), np.empty(0, complex))
        top = int(np.searchsorted(np.cumsum(power), 0.999 * power.sum())) + 1
        count = min(max(top // _LEAST_BINS, 1), _PLOTTED_BANDS)
        starts = np.linspace(0, top, count, endpoint=False).astype(int)
        own, mutual, moment = (
            np.add.reduceat(each[:top], starts)
            for each in (power, wanted * built.conj(), power * np.arange(len(power)))
        )
        driven = (own > 1e-4 * own.max()) & (mutual != 0)
        return Ratio(
            moment[driven] / own[driven] / (size * self._period), own[driven] / mutual[driven]
        )


class BandObjective(Objective):
    """A `[target]`, for an input whose power is spread evenly over its band."""

    def __init__(self, target: TargetResponse) -> None:
        low, high = self.band = target.band
        # Even steps follow a delay's phase, and geometric ones a slow pole.
        edges = np.union1d(
            np.linspace(low, high, _BAND_POINTS),
            np.geomspace(max(low, 1e-6 * high), high, _BAND_POINTS // 4)[1:-1],
        )
        self._hertz, self._weights = (edges[1:] + edges[:-1]) / 2, np.diff(edges) / (high - low)
        self._wanted = target.at(self._hertz)
        self.label = target.label
        self.power = float(self._weights @ np.abs(self._wanted) ** 2)
        self.variance = self.power or 1.0

    def moments(self, model: StateSpace) -> tuple[Floats, Floats]:
        gains = frequency_response(model, self._hertz)
        weighted = gains.conj() * self._weights
        return (weighted @ gains.T).real, (weighted @ self._wanted).real

    def match(self, model: StateSpace, excess: float) -> Match:
        built = frequency_response(model, self._hertz)[-1]
        mse = float(self._weights @ np.abs(built - self._wanted) ** 2)
        silence = Baseline("a constant", "the band", self.db(mse + excess), self.db(self.power))
        passed = np.abs(self._wanted) >= 0.01 * math.sqrt(self.variance)
        return Match(
            mse, [silence], Ratio(self._hertz[passed], built[passed] / self._wanted[passed])
        )


def _mean_square(samples: Floats) -> float:
    return float(samples @ samples) / len(samples)
