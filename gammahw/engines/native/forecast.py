"""Expects a program's next job to overflow as its last one did."""

from collections.abc import Mapping

from gammahw.arrays import Ints

_OFTEN = 0.02
"""With more overflows than this in a sample, a cast is faster without a branch."""
_MISPREDICTIONS = 1 << 20
"""So many mispredicted branches take about as long as getting another kernel."""


class Forecast:
    """The signals of one program that overflow often. It is `blank` until a job has been noted."""

    def __init__(self) -> None:
        self.blank = True
        self._rates: dict[str, float] = {}
        self._signals = frozenset[str]()
        self._mispredicted = 0.0

    def note(self, overflows: Mapping[str, Ints], samples: int) -> None:
        """Take in a job's overflows by signal, and the samples of all its runs."""
        rates = {name: counts.sum() / samples for name, counts in overflows.items()}
        self._rates = {name: rate for name, rate in rates.items() if rate > _OFTEN}
        self.blank = False

    def overflowing(self, samples: int, lanes: int) -> frozenset[str]:
        """Those signals, for a job of so many samples. More join them only once that would pay."""
        rates = self._rates
        for name in rates.keys() - self._signals:  # The runs of a pack share their branches.
            self._mispredicted += samples * min(rates[name], 1 / lanes)
        if self._mispredicted > _MISPREDICTIONS:
            self._signals, self._mispredicted = self._signals.union(rates), 0.0
        return self._signals if rates else frozenset()
