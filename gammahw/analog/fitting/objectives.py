"""What a circuit's y is to match: a desired signal, or a response over a band of frequencies."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gammahw.analog.solver.linear import discretize, frequency_response, operating_point, respond
from gammahw.analog.solver.model import StateSpace
from gammahw.analog.solver.transient import resting_level
from gammahw.arrays import Bools, Complexes, Floats
from gammahw.design import Design
from gammahw.memories import memory_of
from gammahw.reference import laguerre
from gammahw.reference.wiener import DataProblem
from gammahw.signals.rate import sample_rate
from gammahw.signals.target import TargetResponse
from gammahw.studies.records.record import Record
from gammahw.studies.scoring import LEARNING_DB, floored_db

_BAND_POINTS = 1024
_PLOTTED_BANDS = 40
_LEAST_BINS = 12
_MOST_TRANSFORMED = 1 << 20
_FEWEST_EARLIER = 32
_MOST_LEVELLING = 30.0
_DRIFT_BLOCKS = 32
_CHANCE_DB = 6.0
"""What a fit of one random walk to another may gain on samples that it has not seen."""


class Baseline(NamedTuple):
    """A circuit's error beside that of something trivial, which it must beat by `margin` dB."""

    reference: str
    where: str
    error_db: float
    reference_db: float
    margin: float = LEARNING_DB

    @property
    def shortfall(self) -> float:
        """In decibels. Above 0, the circuit is of no use."""
        shortfall = self.error_db - self.reference_db + self.margin
        return math.inf if math.isnan(shortfall) else shortfall


class Moments(NamedTuple):
    """The mean products of a model's signals: with each other, and with what is desired.

    `moves` is each signal's power without the input's DC level, on which a weight's spread gives
    only an offset.
    """

    products: Floats
    cross: Floats
    moves: Floats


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
    fitted; None if there are too few of those. `record_mse` is over every active sample. `level`
    must be added to its output.
    """

    mse: float
    baselines: list[Baseline]
    ratio: Ratio
    earlier_loss_db: float | None = 0.0
    record_mse: float = 0.0
    level: float = 0.0

    @property
    def worst(self) -> Baseline:
        return max(self.baselines, key=lambda each: each.shortfall)


class Objective(ABC):
    """Something for the last signal of a linear model to match.

    Attributes:
        label: It, in a few words.
        power: Its mean square, which is the error of an output of 0.
        variance: What errors are relative to.
        whole: It is a whole record, and not the scored samples alone.
    """

    label: str
    power: float
    variance: float
    whole = False

    @abstractmethod
    def moments(self, model: StateSpace) -> Moments:
        """Those of a model's signals."""

    @abstractmethod
    def match(self, model: StateSpace, excess: float) -> Match:
        """How a model's last signal does. `excess` is added to its errors against the baselines."""

    def db(self, mse: float) -> float:
        """An error in decibels of the desired signal's variance."""
        return float(floored_db(mse / self.variance))


class SignalObjective(Objective):
    """A desired signal. The input runs straight from sample to sample.

    The fit is on the scored samples, and the earlier ones test it. A fit on the `whole` record is
    for one whose end does not show the job, as that of a step does not. The design's offsets came
    from that end too, so such a fit has a level of its own.
    """

    label = "the desired signal"

    def __init__(self, design: Design, record: Record, *, whole: bool = False) -> None:
        u, d, scoring = record.input, record.target, record.scoring
        self._period, self._predicts = 1 / sample_rate(design), bool(design.signal.horizon)
        self._scored, self._active = scoring.mask, scoring.spread(scoring.active)
        if whole and self._predicts:
            gains = _levelling(u, self._scored, self._active)
            u, d = u * gains, d * gains
        if whole:
            scoring = scoring.scoring(d, scoring.active)
        self._u, self._d, self._fitted, self.whole = u, d, scoring.mask, whole
        memory = memory_of(design)
        self._rest = -record.offset
        if design.signal.built_in is None and np.ptp(u):
            twin = memory.twin(memory.values(design.require_filter("a circuit")))
            self._rest = resting_level(u, 0, memory.order / twin.rate)
        self._mean_input, self._level = float(u.mean()), float(d[self._fitted].mean())
        self._problem = DataProblem(memory.order, u - self._rest, d - self._level, self._fitted)
        self.power = self._problem.power + (0.0 if whole else self._level**2)
        self.variance = scoring.variance

    def moments(self, model: StateSpace) -> Moments:
        # With z − then·u as the state, a step needs no look at the next sample.
        step, now, then = discretize(model, self._period)
        decay = 1 - float(np.abs(np.linalg.eigvals(step)).max())
        system = laguerre.StateSpace(
            step, now + step @ then, laguerre.memory_samples(len(step), decay)
        )
        products, cross = self._problem.moments_of(system)
        signals = np.column_stack([model.d + model.c @ then, model.c])
        # The problem has the input less its resting level, and the desired signal less its mean.
        moved = signals @ self._problem.means_of(system)
        covariance, cross = signals @ products @ signals.T - np.outer(moved, moved), signals @ cross
        gains = model.c @ operating_point(model.unbiased(), 1.0) + model.d
        means = moved + gains * self._rest
        moves = np.diag(covariance).clip(0) + (means - gains * self._mean_input) ** 2
        if self.whole:
            return Moments(covariance, cross, moves)
        return Moments(covariance + np.outer(means, means), cross + means * self._level, moves)

    def match(self, model: StateSpace, excess: float) -> Match:
        u, d, scored, active = self._u, self._d, self._scored, self._active
        last = model.signals(slice(-1, None))
        y = respond(last.unbiased(), np.r_[self._rest, u], self._period)[0, 1:]
        ratio, earlier = self._ratio(y, d, self._fitted), active & ~scored
        if self.whole:
            return self._whole_match(d - y, excess, earlier, ratio)
        # The plant may still rise in the first few.
        earlier[np.flatnonzero(earlier)[: np.count_nonzero(earlier) // 8]] = False
        parts = {"the scored samples": scored}
        if np.count_nonzero(earlier) >= _FEWEST_EARLIER:
            parts["the earlier samples, to which it was not fitted"] = earlier
        baselines = []
        for where, mask in parts.items():
            error = _mean_square((d - y)[mask]) + excess
            baselines += self._baselines(where, mask, error, float(d[mask].mean()))
        over = [each.shortfall for each in baselines if each.reference == "a constant"]
        loss = over[1] - over[0] if len(over) > 1 else None
        if loss is not None and not self._predicts and _drifts((d - y)[scored]):
            baselines[-1] = baselines[-1]._replace(margin=_CHANCE_DB)
        mse, record_mse = (_mean_square((d - y)[mask]) for mask in (scored, active))
        return Match(mse, baselines, ratio, loss, record_mse)

    def _whole_match(self, errors: Floats, excess: float, earlier: Bools, ratio: Ratio) -> Match:
        """No samples are left to test the fit, so its error is raised by what chance would gain.
        It must also do no harm on either part of the record.
        """
        level = float(errors[self._fitted].mean())
        errors = errors - level
        kept, parameters = errors[self._fitted], self._problem.order + 3
        mse, optimism = _mean_square(kept), math.exp(3 * parameters / len(kept))
        unseen = mse * optimism + excess
        baselines = self._baselines("the whole record", self._fitted, unseen, self._level)
        if mse and not self._predicts:
            # Two random walks fit each other well, until the error's own slow drift is taken out.
            pole = float(kept[1:] @ kept[:-1] / (kept @ kept))
            own, wanted = (
                _mean_square(each[1:] - pole * each[:-1])
                for each in (kept, self._d[self._fitted] - self._level)
            )
            fraction = self.db(own * optimism / wanted * self.variance)
            baselines.append(Baseline("a constant", "the record's changes", fraction, 0.0))
        parts = {"the earlier samples": earlier, "the scored samples": self._scored}
        for where, mask in parts.items():
            found = self._baselines(where, mask, _mean_square(errors[mask]), self._level)
            baselines += [each._replace(margin=-LEARNING_DB) for each in found]
        return Match(mse, baselines, ratio, record_mse=mse, level=level)

    def _baselines(self, where: str, mask: Bools, error: float, constant: float) -> list[Baseline]:
        wanted = self._d[mask]
        references = {"a constant": wanted - constant}
        if self._predicts:
            references["repeating the last sample"] = wanted - self._u[mask]
        return [
            Baseline(name, where, self.db(error), self.db(_mean_square(misses)))
            for name, misses in references.items()
        ]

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

    def moments(self, model: StateSpace) -> Moments:
        gains = frequency_response(model, self._hertz)
        weighted = gains.conj() * self._weights
        products = (weighted @ gains.T).real
        return Moments(products, (weighted @ self._wanted).real, np.diag(products))

    def match(self, model: StateSpace, excess: float) -> Match:
        built = frequency_response(model, self._hertz)[-1]
        mse = float(self._weights @ np.abs(built - self._wanted) ** 2)
        silence = Baseline("a constant", "the band", self.db(mse + excess), self.db(self.power))
        passed = np.abs(self._wanted) >= 0.01 * math.sqrt(self.variance)
        return Match(
            mse, [silence], Ratio(self._hertz[passed], built[passed] / self._wanted[passed])
        )


def _levelling(u: Floats, scored: Bools, active: Bools) -> Floats:
    """A gain for each sample that makes the scored ones as loud as the earlier.

    A predictor works alike at any level, and would otherwise give up the quiet end of a word.
    """
    early, late = float(u[active & ~scored].std()), float(u[scored].std())
    gain = min(early / late, _MOST_LEVELLING) if early and late else 1.0
    return np.where(np.arange(len(u)) < scored.argmax(), 1.0, gain)


def _drifts(errors: Floats) -> bool:
    """Whether most of their variance is in the means of long blocks, as a random walk's is."""
    blocks = np.array_split(errors, np.clip(len(errors) // 8, 1, _DRIFT_BLOCKS))
    return bool(np.var([block.mean() for block in blocks]) > errors.var() / 2)


def _mean_square(samples: Floats) -> float:
    return float(samples @ samples) / len(samples)
