"""Time in a report: in seconds where the sample rate is known, and else in samples."""

from typing import NamedTuple

from gammahw.design.values import show_si

_UNITS = (("h", 3600.0), ("min", 60.0), ("s", 1.0), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9))
_LEAST_SPAN = 3
"""An axis takes the longest unit of which it spans this many."""


class Timeline(NamedTuple):
    """An axis of time. A count of samples times `scale` is in `unit`."""

    scale: float
    unit: str

    @classmethod
    def of(cls, sample_rate: float | None, samples: float) -> "Timeline":
        """For an axis that runs up to `samples`."""
        if not sample_rate:
            return cls(1.0, "samples")
        fitting = (each for each in _UNITS if samples / sample_rate >= _LEAST_SPAN * each[1])
        unit, seconds = next(fitting, _UNITS[-1])
        return cls(1 / (sample_rate * seconds), unit)

    @property
    def label(self) -> str:
        return f"Time, {self.unit}"


def duration(samples: float, sample_rate: float | None) -> str:
    """A count of samples in words, with the time that they take if that is known."""
    count = f"{samples:.4g} samples"
    return f"{show_si(samples / sample_rate, 's')} ({count})" if sample_rate else count
