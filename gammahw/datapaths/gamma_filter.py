"""The adaptive gamma filter. `docs/arithmetic.md` states the same recursion as equations."""

import math
from functools import lru_cache
from typing import TypeVar

import numpy as np

from gammahw.datapaths.gamma_memory import advance_taps, tap_line
from gammahw.design import Design
from gammahw.design.filter import Adapt, Rule
from gammahw.errors import InputError
from gammahw.graph.graph import Graph, Score
from gammahw.graph.nodes import Node, concatenate, dot, maximum, select, sign

LEVEL_DECAY = 2.0**-10
"""The share of `level` that leaks away on each sample."""

_FROZEN = Adapt(weights="off", mu="off")
_T = TypeVar("_T")


@lru_cache(maxsize=64)
def gamma_filter(design: Design) -> Graph:
    """The graph of a design whose μ, weights, steps and limits are filled in.

    Its inputs are `u` and `d`, and with `[rtl]` also `freeze`, or `load`, `load_w` and `load_mu`.
    Its outputs are `output`, `error`, `mu`, and the arrays `x` and `w`.
    """
    memory, adapt = design.require_filter("the gamma filter"), design.adapt or _FROZEN
    order, learns_mu = memory.order, adapt.mu != "off"
    graph = Graph("gamma_filter", design.formats.quantizers())
    u = graph.input("u", "input", offset=design.signal.offset or 0.0)
    d = graph.input("d", "desired", offset=design.signal.desired_offset or 0.0, idle=True)

    bounds = (adapt.mu_min or 0.0, adapt.mu_max or 2.0)
    if learns_mu:
        bounds = (_given(adapt.mu_min, "adapt.mu_min"), _given(adapt.mu_max, "adapt.mu_max"))
    start, weights = _given(memory.mu, "filter.mu"), _given(memory.weights, "filter.weights")
    mu = graph.parameter("mu", "mu", start, bounds=bounds, variable=learns_mu or design.rtl.load)
    w = graph.parameter(
        "weight", "weight", weights, variable=adapt.weights != "off" or design.rtl.load
    )

    stages = order + (learns_mu and adapt.gradient != "ladder")
    taps, line = tap_line(u, stages)
    x = line[: order + 1].named("x")
    m = graph.cast("mu_operand", mu)
    c = graph.cast("weight_operand", w)
    y = graph.cast("output", (c * x).named("output_product").sum())
    e = graph.cast("error", d - y)
    drop = advance_taps(taps, line, m)

    learned: dict[Node, Node] = {}
    if adapt.weights != "off" or learns_mu:
        late_e = _delayed("error", e, adapt.delay)
        level = _level(u, adapt) if adapt.normalize else None
        if adapt.weights != "off":
            late_x = x
            if adapt.delay:  # Apart, so that each register is only as wide as its own format.
                parts = {"input": u, "tap": taps[:order]}
                late_x = concatenate([_delayed(*part, adapt.delay) for part in parts.items()])
            change = _rule(adapt.weights, late_e, late_x, level, adapt)
            step = _given(adapt.weight_step, "adapt.weight_step")
            learned[w] = graph.add(w, change.times_power_of_two(step))
        if learns_mu:
            g = graph.cast("gradient", _gradient(adapt, m, c, drop))
            change = _rule(adapt.mu, late_e, _delayed("gradient", g, adapt.delay), level, adapt)
            step = _given(adapt.mu_step, "adapt.mu_step")
            learned[mu] = graph.add(mu, change.times_power_of_two(step))
    _control(design, w, mu, learned)

    for name, node in {"output": y, "error": e, "mu": mu, "x": x, "w": w}.items():
        graph.output(name, node)
    graph.score = Score("d", y)
    return graph


def _given(value: _T | None, key: str) -> _T:
    if value is None:
        raise InputError(f"{key} is needed here: give it, or let it be derived from a signal")
    return value


def _gradient(adapt: Adapt, m: Node, c: Node, drop: Node) -> Node:
    """∂y/∂μ from the sensitivity ladder, or μ times that from one more tap."""
    graph, order = m.graph, c.size - 1
    if adapt.gradient == "last-tap":
        return (c[order] * drop[order]).named("gradient_product") * order
    if adapt.gradient == "tap":
        return dot((c[1:] * drop[1:]).named("gradient_product"), np.arange(1, order + 1))
    alpha = graph.register("sensitivity", "sensitivity", np.zeros(order))
    before = concatenate([0, alpha])[:-1].named("sensitivity_before")
    alpha_drop = (before - alpha).named("sensitivity_drop")
    graph.assign(alpha, graph.add(alpha, (m * alpha_drop).named("sensitivity_product") + drop))
    return (c[1:] * alpha).named("gradient_product").sum()


def _delayed(name: str, value: Node, samples: int) -> Node:
    for stage in range(1, samples + 1):
        value = value.graph.delay(f"{name}_delay{stage}", value)
    return value


def _level(u: Node, adapt: Adapt) -> Node:
    """A slowly falling peak of u². It rises at once, so no update ever sees a stale, low level."""
    graph = u.graph
    level = graph.register("level", "level", 0.0)
    leaked = graph.add(level, -level.times_power_of_two(LEVEL_DECAY))
    now = maximum(graph.cast("level", u * u, name="power"), leaked).named("level_now")
    graph.assign(level, now)
    return level if adapt.delay else now


def _rule(rule: Rule, e: Node, v: Node, level: Node | None, adapt: Adapt) -> Node:
    """rule(e, v), divided by as much of `level` as makes it independent of the signal's size."""
    if rule == "sign-sign":
        v = sign(v).named("x_sign" if v.shape else "gradient_sign")
    if rule == "lms":
        change = e * v
    else:
        negative, positive = (e < 0).named("error_negative"), (e > 0).named("error_positive")
        change = select(negative, -v, select(positive, v, 0))
    if level is None or rule == "sign-sign":
        return change
    lowest = round(math.log2(_given(adapt.level_min, "adapt.level_min")))
    exponent = level.exponent(lowest, root=rule == "sign-error").named("level_exponent")
    return change.times_power_of_two((-exponent).named("level_shift"))


def _control(design: Design, w: Node, mu: Node, learned: dict[Node, Node]) -> None:
    """Update the weights and μ: `load` overrides `freeze`, which overrides learning."""
    graph = w.graph
    if design.rtl.freeze:
        freeze = graph.control("freeze")
        learned = {held: select(freeze, held, value) for held, value in learned.items()}
    if design.rtl.load:
        load = graph.control("load")
        given = {
            w: graph.input("load_w", "weight", w.shape, idle=True),
            mu: graph.clamp(mu, graph.input("load_mu", "mu", idle=True)).named("mu_loaded"),
        }
        learned = {held: select(load, new, learned.get(held, held)) for held, new in given.items()}
    for held, value in learned.items():
        graph.assign(held, value)
