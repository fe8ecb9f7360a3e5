"""A filter's weights and parameters, where they need no run."""

import math

import numpy as np

from gammahw.datapaths.gamma_filter import learned_parameters
from gammahw.datapaths.protocol import Choice, Choices
from gammahw.design import Design
from gammahw.design.values import show_si
from gammahw.errors import InputError
from gammahw.memories import Memory
from gammahw.signals.rate import rate_text, sample_rate
from gammahw.studies.filters.starts import Starts
from gammahw.studies.records.record import Record


def choose_plain_values(design: Design, memory: Memory) -> Choices:
    """The weights, a μ that is given as a depth, and no rule for a μ that does not exist."""
    table, choices = design.require_filter("a filter"), {}
    if table.weights is None:
        learns = design.adapt is not None and design.adapt.weights != "off"
        why = "learning starts from zero" if learns else "the last tap alone"
        choices["filter.weights"] = Choice((0.0,) * table.order + (0.0 if learns else 1.0,), why)
    if design.adapt and design.adapt.mu != "off" and not learned_parameters(memory, design.adapt):
        choices["adapt.mu"] = Choice("off")
    if table.depth is not None:
        rate, at = sample_rate(design), rate_text(design.signal.sample_rate)
        if (mu := table.order / (table.depth * rate)) >= 2:
            raise InputError(
                f"filter.depth = {show_si(table.depth, 's')} needs mu = {mu:.4g} at "
                f"{at}, and the memory is stable only below 2: at order "
                f"{table.order} the depth must exceed {show_si(table.depth * mu / 2, 's')}"
            )
        why = f"a depth of {show_si(table.depth, 's')} at {at}"
        choices |= {"filter.depth": Choice(None), "filter.mu": Choice(mu, why)}
    return choices


def choose_constant_parameters(design: Design, memory: Memory, record: Record) -> Choices:
    """Those that a filter in which nothing learns leaves out."""
    missing = [p for p in memory.parameters if design.value(f"filter.{p.name}") is None]
    if not missing:
        return {}
    if record.d is not None:
        best = Starts(design, memory, record).promising()[0].values
        return {
            f"filter.{p.name}": Choice(best[p.name], "the least error for these weights")
            for p in missing
        }
    why = "the last tap passes the input's band"
    return {f"filter.{p.name}": Choice(_passing_rate(record, memory.order), why) for p in missing}


def _passing_rate(record: Record, order: int) -> float:
    """The rate a sample, up to 1/2, that puts the last tap's corner near the input's band."""
    u = record.excerpt(1 << 20).u
    spread = float(u.std()) if np.ptp(u) else 0.0
    frequency = math.sqrt(np.mean(np.diff(u) ** 2)) / spread if spread else 1.0
    return float(f"{min(max(frequency * math.sqrt(order), 8 * order / len(u)), 0.5):.2g}")
