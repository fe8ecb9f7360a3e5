"""How much of the error in y an adaptive filter would win back from its own parts' spread."""

from dataclasses import dataclass

import numpy as np

from gammahw.analog.analysis.compare import magnitudes
from gammahw.analog.montecarlo.runner import TrialRunner
from gammahw.analog.topologies.circuit import Circuit
from gammahw.arrays import Floats

STAGES = ("built", "weights", "weights_and_mu")

_FIRST_STRIDE = 0.2
_HALVINGS = 8
_RIDGE = 1e-12


@dataclass(frozen=True, eq=False)
class Recovery:
    """The error of y in the first trials, shaped (`STAGES`, trials), as a fraction of its swing.

    Adapting means the least-squares optimum on the segment, with the ideal y as the desired
    signal: what LMS would settle on. `tuning` is each trial's factor on the rate of all stages.
    `rms` counts the offset, and `peaks` leaves it out.
    """

    rms: Floats
    peaks: Floats
    tuning: Floats
    offset_fraction: float
    """The fraction of the last stage's mean square that is DC, which no weight can cancel."""

    @property
    def typical(self) -> Floats:
        """The rms error of each stage, over all samples and trials."""
        return np.asarray(np.sqrt(np.mean(self.rms**2, axis=1)))

    @property
    def won_back(self) -> Floats:
        """The fraction of the built circuit's rms error that each stage removes."""
        typical = self.typical
        return 1 - typical / typical[0] if typical[0] > 1e-12 else 0 * typical


def recovery(runner: TrialRunner) -> Recovery:
    """What adaptation wins back in the first trials of `runner`."""

    def job(start: int, stop: int) -> Floats:
        batch = runner.built(runner.deviates(start, stop))
        built, fitted = _fit(runner, batch, np.zeros(stop - start))
        # The search starts where the stages' mean rate is the design's, and halves its stride.
        # It moves all trials at once, in one native run a step, as SciPy's scalar searches cannot.
        rates = batch.topology.rates(batch)
        centre = np.log(batch.rate / rates).mean(axis=-1)
        best = _better(fitted, _fit(runner, batch, centre)[1])
        for stride in _FIRST_STRIDE / 2.0 ** np.arange(_HALVINGS):
            for tuning in (best[2] - stride, best[2] + stride):
                best = _better(best, _fit(runner, batch, tuning)[1])
        return np.stack([built, fitted, best], axis=1)

    count = runner.affordable(128)
    size = max(1, min(32, (1 << 22) // runner.ideal.size))
    found = np.concatenate(list(runner.batches("Adapting each trial", count, job, most=size)), -1)
    rms, peaks, means = found[[0, 1, 3]] / runner.swings[-1]
    offset_fraction = float(np.sum(means[-1] ** 2) / max(np.sum(rms[-1] ** 2), 1e-24))
    return Recovery(rms, peaks, np.exp(found[2, -1]), offset_fraction)


def _better(one: Floats, other: Floats) -> Floats:
    return np.where(other[0] < one[0], other, one)


def _fit(runner: TrialRunner, batch: Circuit, tuning: Floats) -> tuple[Floats, Floats]:
    """With all stages faster by exp(`tuning`): the rms error, the peak error, `tuning` itself and
    the mean error, first with the weights as built and then with the best ones.
    """
    tuned = batch.topology.retuned(batch, np.exp(tuning))
    signals = runner.solve(tuned, keep=range(len(runner.ideal))).kept
    taps, error = signals[:, :-1], runner.ideal[-1] - signals[:, -1]
    gram = taps @ taps.swapaxes(1, 2)
    diagonal = np.einsum("...ii->...i", gram)
    diagonal += _RIDGE * diagonal.max(axis=-1, keepdims=True) + 1e-300
    change = np.linalg.solve(gram, taps @ error[..., None])
    before, after = (
        np.array([np.sqrt(np.mean(e**2, axis=-1)), magnitudes(e - e[:, :1]), tuning, e.mean(-1)])
        for e in (error, error - (change.swapaxes(1, 2) @ taps)[:, 0])
    )
    return before, after
