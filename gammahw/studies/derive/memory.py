"""The weights, a μ that is given as a depth, and the μ of a filter that does not adapt."""

import math

import numpy as np

from gammahw.design import Design, adapts
from gammahw.design.values import show_si
from gammahw.errors import InputError
from gammahw.signals.rate import rate_text
from gammahw.studies.derive.choice import Choice, Choices, tidy_mu
from gammahw.studies.derive.reach import promising_starts
from gammahw.studies.derive.record import Record


def choose_memory(design: Design, record: Record, sample_rate: float) -> Choices:
    """`filter.weights`, and `filter.mu` unless the search for steps is to choose it."""
    memory, choices = design.require_filter("derive"), {}
    weights = memory.weights
    if weights is None:
        learns = design.adapt is not None and design.adapt.weights != "off"
        weights = (0.0,) * memory.order + (0.0 if learns else 1.0,)
        why = "learning starts from zero" if learns else "the last tap alone"
        choices["filter.weights"] = Choice(weights, why)
    if memory.depth is not None:
        mu = memory.order / (memory.depth * sample_rate)
        if mu >= 2:
            raise InputError(
                f"filter.depth = {show_si(memory.depth, 's')} needs mu = {mu:.4g} at "
                f"{rate_text(design.signal.sample_rate)}, and the memory is stable only below 2: "
                f"at order {memory.order} the depth must exceed "
                f"{show_si(memory.depth * mu / 2, 's')}"
            )
        why = f"a depth of {show_si(memory.depth, 's')} at {rate_text(design.signal.sample_rate)}"
        choices |= {"filter.depth": Choice(None), "filter.mu": Choice(mu, why)}
    elif memory.mu is None and not adapts(design):
        if record.d is None:
            choices["filter.mu"] = Choice(
                _passing_mu(record), "the last tap passes the input's band"
            )
        else:
            mu = promising_starts(design.updated({"filter.weights": weights}), record)[0].mu
            choices["filter.mu"] = Choice(tidy_mu(mu), "the least error for these weights")
    return choices


def _passing_mu(record: Record) -> float:
    """The μ, up to 1/2, that puts the last tap's corner near the input's rms frequency."""
    u = record.excerpt(1 << 20).u
    spread = float(u.std()) if np.ptp(u) else 0.0
    frequency = math.sqrt(np.mean(np.diff(u) ** 2)) / spread if spread else 1.0
    mu = max(frequency * math.sqrt(record.order), 8 * record.order / len(u))
    return float(f"{min(mu, 0.5):.2g}")
