"""Where an adaptive μ may start, and the limits around a start."""

from gammahw.design import Design
from gammahw.design.filter import Adapt
from gammahw.studies.derive.choice import Choice, Choices, octave, tidy_mu
from gammahw.studies.derive.reach import Reach, allowed_mus, promising_starts, reach
from gammahw.studies.derive.record import Record


def mu_limits(design: Design, record: Record, start: float) -> Choices:
    """Limits around the start and the Wiener minimum, so that they hide nothing better."""
    adapt, choices = design.adapt or Adapt(), dict[str, Choice]()
    if adapt.mu == "off" or None not in (adapt.mu_min, adapt.mu_max):
        return choices
    best = record.profile.best_within(*allowed_mus(design, record)).mu
    low, high = min(start, best), max(start, best)
    if adapt.mu_min is None:
        why = "an eighth of the start or of the best μ, whichever is lower"
        choices["adapt.mu_min"] = Choice(2.0 ** octave(low / 8), why)
    if adapt.mu_max is None:
        room = min(0.25, 2 / record.order) * (2 - high)
        top = Choice(tidy_mu(high + room), "a little above the start and the best μ")
        if design.analog.topology == "switched-cap" and high < 1:
            top = Choice(max(high, 0.9375), "a switched capacitor needs μ below 1")
        elif high + room <= 1:
            top = Choice(1.0, "a plain delay line; above it the taps have gain")
        choices["adapt.mu_max"] = top
    return choices


def candidate_starts(design: Design, record: Record) -> list[Reach]:
    """Those within 6 dB of the best; for a signal that changes, also the best for all of it."""
    starts, scale = promising_starts(design, record), record.scoring.relative_db
    best = starts[0]
    starts = [start for start in starts if scale(start.mse) <= scale(best.mse) + 6]
    if scale(record.whole.mse(best.mu, best.weights) / record.duty) > scale(best.mse) + 1:
        starts.append(reach(design, record, promising_starts(design, record, whole=True)[0].mu))
    return starts
