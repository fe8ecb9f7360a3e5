"""The DC levels to subtract, since the filter has no bias term."""

import math

import numpy as np

from gammahw.arrays import Floats
from gammahw.datapaths.choices import Choice, Choices
from gammahw.design import Design, adapts
from gammahw.design.limits import FLOOR
from gammahw.memories import Memory
from gammahw.memories.least_squares import delayed
from gammahw.reference.profile import wiener_profile
from gammahw.reference.wiener import DataProblem, Solution
from gammahw.signals.built_in import TRANSIENTS
from gammahw.studies.scoring import Scoring

_MARKED = 0.25
"""A mean of this many standard deviations is a DC level."""
_FITTED_ORDER = 8
_NONE = Choice(0.0)


def choose_offsets(design: Design, memory: Memory, u: Floats, d: Floats | None) -> Choices:
    """`signal.offset` and, with a desired signal, `signal.desired_offset`.

    The two are chosen together: taking the level from one alone would leave a bias.
    """
    signal = design.signal
    offset = _pinned(signal.offset, design, "input")
    desired_offset = _pinned(signal.desired_offset, design, "desired")
    choices = {}
    if offset is None:
        kept = d is not None and desired_offset == 0 and _level(d) != 0
        edge = signal.built_in in TRANSIENTS
        offset = 0.0 if kept or edge else _level(u, needed=adapts(design))
        if signal.horizon is not None and desired_offset is not None:
            offset = desired_offset
    if signal.offset is None:
        choices["signal.offset"] = Choice(offset, "the input's DC level") if offset else _NONE
    if signal.desired_offset is None and d is not None:
        if desired_offset is None:
            desired_offset = _matching(design, memory, u, d, offset)
        choices["signal.desired_offset"] = _desired_level(desired_offset)
    return choices


def _pinned(given: float | None, design: Design, name: str) -> float | None:
    """A format that the design gives was meant for the signal as it is."""
    return 0.0 if given is None and design.formats[name].format else given


def _level(samples: Floats, *, needed: bool = True) -> float:
    """The signal's marked DC level, or 0.

    Unless its removal is `needed` for learning it only saves bits, so a signal that comes near
    zero, as a step does, keeps it.
    """
    low, high = float(samples.min()), float(samples.max())
    if low == high or (not needed and max(low, -high) < (high - low) / 4):
        return 0.0
    scoring = Scoring.of(samples)
    active = samples[scoring.spread(scoring.active)]
    mean, spread = float(active.mean()), float(active.std()) or high - low
    marked = abs(mean) > spread * max(_MARKED, 4 / math.sqrt(len(active)))
    return _rounded(mean, spread / 100) if marked else 0.0


def _matching(design: Design, memory: Memory, u: Floats, d: Floats, offset: float) -> float:
    """The desired signal's offset that leaves the filter no bias to make up."""
    signal = design.signal
    if signal.horizon is not None:
        return offset
    computed = signal.plant or design.target
    if offset == 0 and (computed or _level(u) or not np.ptp(u) or not np.ptp(d)):
        return 0.0
    if not adapts(design):
        values = {
            p.name: design.value(f"filter.{p.name}") or p.bounded(-1.0) for p in memory.parameters
        }
        gains, weights = memory.dc_gains(values), design.value("filter.weights")
        return offset * float(gains @ weights if weights else gains[-1])
    # The means alone disagree by the edges of a short record, so fit a gamma filter, whatever the
    # design's memory is, and take its intercept. The first third may hold the plant's rise.
    scoring = Scoring.of(u, d)
    fitted = scoring.spread(scoring.active)
    fitted[np.flatnonzero(fitted)[: np.count_nonzero(fitted) // 3]] = False
    count = int(np.count_nonzero(fitted))
    rest, level = float(u[fitted].mean()), float(d[fitted].mean())
    order = min(memory.order, _FITTED_ORDER)
    precision = math.sqrt(scoring.variance) / 1e4
    if count < 32 * order or not np.ptp(u[fitted]):  # A constant input shows no gain.
        return _rounded(level, precision) if offset else _level(d)

    def fit(offset: float, desired_offset: float) -> tuple[DataProblem, Solution]:
        problem = DataProblem(
            order, delayed(u - offset, memory.bulk_delay), d - desired_offset, fitted
        )
        return problem, wiener_profile(problem, low=max(4 * order / count, problem.lowest_mu)).best

    problem, best = fit(rest, level)
    bias = float(best.coefficients @ problem.means(best.mu))
    level += float(best.weights.sum() * (offset - rest)) - bias
    harmless = _harmless(best.mse + FLOOR * scoring.variance, count)
    if not offset and (level**2 < harmless or fit(0, 0)[1].mse < best.mse - bias**2 + harmless):
        return 0.0
    return _rounded(level, precision)


def fitted_offset(level: float, error: float, samples: int) -> Choice:
    """The intercept of a fit with this mean square `error`, rounded; 0 if it hardly matters."""
    if level**2 < _harmless(error, samples):
        return _NONE
    return _desired_level(_rounded(level, math.sqrt(error) / 100))


def _desired_level(level: float) -> Choice:
    why = "the desired signal's level while the input rests at its offset"
    return Choice(level, why) if level else _NONE


def _harmless(error: float, samples: int) -> float:
    """The square of a bias that adds little to an error, or that so many samples cannot show."""
    return error * max(0.01, 16 / samples)


def _rounded(value: float, precision: float) -> float:
    return round(value, -math.floor(math.log10(precision)))
