"""How large an update is under each rule, beside that of plain LMS."""

import math

import numpy as np

from gammahw.datapaths.gamma_filter import LEVEL_DECAY
from gammahw.design.filter import Adapt, Rule
from gammahw.studies.derive.choice import octave
from gammahw.studies.derive.record import Record

_LEVEL_RANGE = 2.0**-10
QUIET_BITS = 7
"""A normalised design is made to learn on a signal this many bits (42 dB) below its record."""


def least_level(record: Record) -> float:
    """The level below which a normalised step stops growing, since the input is silent."""
    peak = float(np.abs(record.input).max()) or 1.0
    return 2.0 ** octave((peak / 2 ** (QUIET_BITS + 1)) ** 2)


def rule_gain(adapt: Adapt, rule: Rule, record: Record, error: float, power: float) -> float:
    """rule(e, v) over e·v, for an error of rms `error` and a v of mean square `power`."""
    if rule == "sign-sign":
        return 1 / (error * (math.sqrt(power) or 1.0))
    level = _usual_level(record) if adapt.normalize else 1.0
    return 1 / (error * math.sqrt(level)) if rule == "sign-error" else 1 / level


def _usual_level(record: Record) -> float:
    """About what `normalize` divides by: the decaying peak of the input's square."""
    starts = np.arange(0, len(record.u), round(1 / LEVEL_DECAY))
    peaks = np.maximum.reduceat(np.abs(record.input), starts)
    loud = peaks[peaks >= peaks.max() * math.sqrt(_LEVEL_RANGE)]
    return 0.5 * float(np.mean(loud**2)) or 1.0
