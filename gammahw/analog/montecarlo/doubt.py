"""Runs of the whole segment, where a pass would rest on an estimate of distortion."""

from collections.abc import Sequence

from gammahw.analog.montecarlo.figures import passes
from gammahw.analog.montecarlo.meter import Measurement, Meter
from gammahw.arrays import Floats
from gammahw.engines.parallel import in_parallel

_AT_ONCE = 2
"""Not the number of processors, on which no figure may depend."""
_SPARE = 1.1


def without_doubt(
    meter: Meter, measured: Sequence[Measurement], limits: Floats, may_fail: int
) -> list[Measurement]:
    """Run the circuits that distort most again, until the estimates cannot turn a pass.

    An estimate may at first be low by `meter.doubt`, and then by what those runs have shown.

    Args:
        meter: What measured them.
        measured: Corners or trials, in the order in which they are returned.
        limits: Those of `FIGURES`.
        may_fail: How many of them may miss a limit in a pass.
    """
    found, doubt, shown = list(measured), meter.doubt, 1.0
    estimates = {n: each.worst[-1] for n, each in enumerate(found) if passes(each.worst, limits)}
    while True:
        failed = sum(not passes(each.worst, limits) for each in found)
        doubtful = [n for n, estimate in estimates.items() if estimate * doubt > limits[-1]]
        if not failed <= may_fail < failed + len(doubtful):
            return found
        worst = sorted(doubtful, key=lambda n: -estimates[n])[:_AT_ONCE]
        for n, whole in zip(worst, _confirmed(meter, [found[n] for n in worst]), strict=True):
            estimate, found[n] = estimates.pop(n), whole
            if not whole.problem:
                shown = max(shown, whole.worst[-1] / estimate)
                doubt = _SPARE * shown


def _confirmed(meter: Meter, estimates: list[Measurement]) -> list[Measurement]:
    label = "Confirming distortion"
    return list(in_parallel(label, len(estimates), lambda n, _: meter.confirmed(estimates[n])))
