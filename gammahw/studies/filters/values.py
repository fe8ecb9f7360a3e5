"""A filter's weights and parameters, where they need no run."""

import math
from collections.abc import Sequence

import numpy as np

from gammahw.datapaths.choices import Choice, Choices, with_choices
from gammahw.datapaths.gamma_filter import learned_parameters
from gammahw.design import Design, adapts
from gammahw.design.filter import FROZEN
from gammahw.design.values import show_si
from gammahw.errors import InputError, required
from gammahw.memories import Memory, Values, memory_of
from gammahw.signals.activity import BLOCK, block_powers
from gammahw.signals.rate import rate_text, sample_rate
from gammahw.studies.filters.starts import Starts
from gammahw.studies.records.record import Record

_VARYING = 3.0


def choose_plain_values(design: Design, memory: Memory) -> Choices:
    """The weights, a μ that is given as a depth, and what follows from the kind of memory."""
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
    learning = learned_parameters(memory, design.adapt)
    if design.adapt and learning and memory.gradient_form(design.adapt) != design.adapt.gradient:
        why = f"the {memory.title} memory's own form"
        choices["adapt.gradient"] = Choice(memory.gradient_form(design.adapt), why)
    if all(getattr(table, p.name) is not None for p in memory.parameters):
        choices |= _options(design, memory, memory.values(table))
    return choices


def choose_options(design: Design, memory: Memory, record: Record) -> Choices:
    """The memory's options, where the parameters that they follow from are left out too."""
    moderate = {p.name: p.bounded(-1.0) for p in memory.parameters}
    if not (missing := _options(design, memory, moderate)):
        return {}
    if record.d is None:
        return _options(design, memory, {"mu": _passing_rate(record, memory.order)})
    if not (design.adapt and design.adapt.weights != "off"):
        raise InputError(
            f"weights that do not learn mean nothing without {', '.join(missing)} or filter.mu: "
            "give one"
        )
    best = record.least_squares(memory).best_within(Starts(design, memory, record).allowed())
    return _options(design, memory, best.values)


def _options(design: Design, memory: Memory, values: Values) -> Choices:
    derived = {f"filter.{key}": Choice(*how) for key, how in memory.derived_options(values).items()}
    return {key: choice for key, choice in derived.items() if design.value(key) is None}


def choose_normalization(design: Design, steps: Sequence[str], record: Record) -> Choices:
    """On where the level varies, unless a step is given: its meaning would change."""
    adapt = required(design.adapt, "[adapt]")
    if adapt.normalize is not None or design.analog.learning or any(map(design.value, steps)):
        return {}
    if adapt.weights == "sign-sign":
        return {}
    powers = block_powers(record.input, max(min(len(record.u) // 16, BLOCK), 1))
    if not powers.max() > _VARYING * powers.mean():
        return {}
    why = f"the input's loudest block has {powers.max() / powers.mean():.0f} times its mean power"
    return {"adapt.normalize": Choice(True, why)}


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
    if others := [p.name for p in missing if p.name != "mu"]:
        raise InputError(f"give filter.{others[0]}, or a desired signal from which to derive it")
    why = "the last tap passes the input's band"
    return {f"filter.{p.name}": Choice(_passing_rate(record, memory.order), why) for p in missing}


def _passing_rate(record: Record, order: int) -> float:
    """The rate a sample, up to 1/2, that puts the last tap's corner near the input's band."""
    u = record.excerpt(1 << 20).u
    spread = float(u.std()) if np.ptp(u) else 0.0
    frequency = math.sqrt(np.mean(np.diff(u) ** 2)) / spread if spread else 1.0
    return float(f"{min(max(frequency * math.sqrt(order), 8 * order / len(u)), 0.5):.2g}")


def needed_keys(design: Design) -> list[str]:
    """The keys that a filter's graph cannot do without, but for its weights and formats."""
    memory, adapt = memory_of(design), design.adapt or FROZEN
    keys = [f"filter.{p.name}" for p in memory.parameters]
    for p in learned_parameters(memory, adapt):
        keys += [f"adapt.{p.name}_{end}" for end in ("step", "min", "max")]
    if adapt.weights != "off":
        keys.append("adapt.weight_step")
    if adapt.normalize and adapts(design):
        keys.append("adapt.level_min")
    return keys


def with_any_values(design: Design) -> Design:
    """The design with values that build its graph, good or not, for all but its formats."""
    memory = memory_of(design)
    design = with_choices(
        design.updated({"filter.depth": None}), choose_plain_values(design, memory)
    )
    keys: dict[str, float] = {}
    if design.adapt:
        keys = {"adapt.weight_step": 1.0, "adapt.level_min": 1.0}
    for p in memory.parameters:
        given = (
            design.value(key)
            for key in (f"filter.{p.name}", f"adapt.{p.name}_min", f"adapt.{p.name}_max")
        )
        keys[f"filter.{p.name}"] = value = next(filter(None, given), p.safest)
        if design.adapt:
            keys |= {
                f"adapt.{p.name}_step": 1.0,
                f"adapt.{p.name}_min": value,
                f"adapt.{p.name}_max": value,
            }
    return design.updated({key: value for key, value in keys.items() if design.value(key) is None})
