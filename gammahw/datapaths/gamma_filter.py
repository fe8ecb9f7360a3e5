"""The adaptive filter on any memory. `docs/arithmetic.md` states the same as equations."""

import math
from collections.abc import Mapping
from functools import lru_cache, partial

from gammahw.datapaths.ports import error_operand
from gammahw.design import Design
from gammahw.design.filter import FROZEN, Adapt, Rule
from gammahw.errors import InputError, required
from gammahw.graph.formats import Format
from gammahw.graph.graph import Graph, Score
from gammahw.graph.nodes import Node, Stored, concatenate, maximum, select, sign
from gammahw.memories import Memory, Parameter, memory_of
from gammahw.memories.base import clear_on_redefinition
from gammahw.memories.clamps import Box, require_stable, require_stable_limits, stable_when_rounded

LEVEL_DECAY = 2.0**-10
"""The fraction of `level` that leaks away on each sample."""

_ADAPT_KEYS = ("weights", "weight_step", "leakage", "delay", "normalize", "level_min")
"""The keys of `[adapt]` that do not depend on the memory."""


@lru_cache(maxsize=64)
def gamma_filter(design: Design) -> Graph:
    """The graph of a filter whose parameters, weights, steps and limits are filled in.

    Its inputs are `u` and `d`, and with `[rtl]` also `freeze`, or `load`, `load_w` and `load_mu`.
    Its outputs are `output`, `error`, the memory's parameters, and the arrays `x` and `w`.

    Raises:
        InputError: The design leaves out a value, or gives one that its memory does not have.
    """
    memory, adapt = memory_of(design), design.adapt or FROZEN
    require_filter_rule(memory, adapt)
    graph = Graph("gamma_filter", design.formats.quantizers())
    port = graph.input("u", "input", offset=design.signal.offset or 0.0)
    d = graph.input("d", "desired", offset=design.signal.desired_offset or 0.0, idle=True)
    u = graph.delay_line("bulk_delay", port, memory.bulk_delay)

    learning = [parameter.name for parameter in learned_parameters(memory, adapt)]
    parameters = memory_parameters(graph, design, memory, learning)
    weights = required(design.require_filter("a filter").weights, "filter.weights")
    w = graph.parameter(
        "weight", "weight", weights, variable=adapt.weights != "off" or design.rtl.load
    )
    operands = {name: graph.cast(f"{name}_operand", held) for name, held in parameters.items()}
    taps = memory.build(u, operands, gradient=memory.gradient_form(adapt) if learning else "ladder")
    x, c = taps.line.named("x"), graph.cast("weight_operand", w)
    y = graph.cast("output", (c * x).named("output_product").sum())
    e = graph.cast("error", d - y)

    learned: dict[Node, Node] = {}
    if adapt.weights != "off" or learning:
        late_e = _delayed("error", error_operand(design, e), adapt.delay)
        level = _level(u, adapt) if adapt.normalize else None
        if adapt.weights != "off":
            late_x = x
            if adapt.delay:  # Apart, so that each register is only as wide as its own format.
                parts = {"input": u, "tap": graph.registers["tap"][: memory.order]}
                late_x = concatenate([_delayed(*part, adapt.delay) for part in parts.items()])
            change = _rule(adapt.weights, late_e, late_x, level, adapt)
            step = required(adapt.weight_step, "adapt.weight_step")
            change = change.times_power_of_two(step)
            if adapt.leakage:
                change = change - w.times_power_of_two(adapt.leakage).named("weight_leak")
            learned[w] = graph.add(w, change)
        for name in learning:
            site = "gradient" if name == learning[0] else f"{name}_gradient"
            g = graph.cast("gradient", taps.gradient(name, c[1:]), name=site)
            late_g = _delayed(site, g, adapt.delay)
            change = _rule(adapt.rule(name), late_e, late_g, level, adapt)
            step = required(getattr(adapt, f"{name}_step"), f"adapt.{name}_step")
            learned[parameters[name]] = graph.add(parameters[name], change.times_power_of_two(step))
    control(graph, design, {"w": w, **parameters}, learned)

    for name, node in {"output": y, "error": e, **parameters, "x": x, "w": w}.items():
        graph.output(name, node)
    graph.score = Score("d", y)
    return graph


def require_filter_rule(memory: Memory, adapt: Adapt) -> None:
    """Refuse the keys of `[adapt]` that a filter on this memory would ignore."""
    own = parameter_keys(memory)
    adapt.require_only([*_ADAPT_KEYS, *own, "gradient"], f"the {memory.title} memory")
    if adapt.leakage and adapt.weights == "off":
        raise InputError('adapt.leakage does not apply with adapt.weights = "off": remove it')
    if adapt.gradient not in (*memory.gradients, FROZEN.gradient):
        raise InputError(
            f"adapt.gradient = {adapt.gradient!r} does not apply to the {memory.title} memory: "
            "remove it"
        )


def parameter_keys(memory: Memory) -> list[str]:
    """The keys of `[adapt]` that belong to a memory's parameters."""
    endings = ("", "_step", "_min", "_max")
    return [f"{parameter.name}{ending}" for parameter in memory.parameters for ending in endings]


def learned_parameters(memory: Memory, adapt: Adapt | None) -> list[Parameter]:
    """Those of a memory's parameters that learn."""
    return [p for p in memory.parameters if (adapt or FROZEN).rule(p.name) != "off"]


def memory_parameters(
    graph: Graph, design: Design, memory: Memory, learning: list[str]
) -> dict[str, Stored]:
    """The memory's parameters: registers if they are `learning` or can be loaded."""
    values, parameters = memory.values(design.require_filter("a memory")), {}
    for parameter in memory.parameters:
        name, ends = parameter.name, []
        for end, widest in (("min", parameter.low), ("max", parameter.high)):
            key = f"adapt.{name}_{end}"
            limit = required(design.value(key), key) if name in learning else design.value(key)
            ends.append(widest if limit is None else limit)
        variable = name in learning or design.rtl.load
        parameters[name] = graph.parameter(
            name, name, values[name], bounds=(ends[0], ends[1]), variable=variable
        )
    require_stable(memory, [values])
    graph.admits = partial(_operands_are_stable, memory, reach_of(design, memory))
    return parameters


def reach_of(design: Design, memory: Memory) -> Box:
    """Where each parameter can be: within its limits if it can move, else at its start.

    What the design leaves out counts as harmless.
    """
    adapt, box = design.adapt or FROZEN, {}
    for p in memory.parameters:
        moves = adapt.rule(p.name) != "off" or design.rtl.load
        low, high = adapt.limits(p.name) if moves else (None, None)
        start = design.value(f"filter.{p.name}") or low or high or p.safest
        box[p.name] = low or start, high or start
    return box


def require_stable_filter(design: Design, memory: Memory) -> None:
    """Refuse a start, clamps or operands with which the memory can be unstable."""
    start = {p.name: design.value(f"filter.{p.name}") or p.safest for p in memory.parameters}
    require_stable(memory, [start])
    box = reach_of(design, memory)
    require_stable_limits(memory, box)
    given = {f"{name}_operand": design.formats[f"{name}_operand"].format for name in box}
    formats = {name: form for name, form in given.items() if form}
    if not _operands_are_stable(memory, box, formats):
        keys = " and ".join(f"formats.{name} = {form}" for name, form in formats.items())
        raise InputError(
            f"{keys} can round the limits in [adapt] to where the {memory.title} memory is not "
            "stable: give them more fraction bits, or narrow the limits"
        )


def _operands_are_stable(memory: Memory, box: Box, formats: Mapping[str, Format]) -> bool:
    """One parameter can round no further than the edge of stability, but two can pass it."""
    if len(box) < 2 or all(low == high for low, high in box.values()):
        return True
    forms = {name: formats.get(f"{name}_operand") for name in box}
    lsbs = {name: form.lsb if form else 2.0**-60 for name, form in forms.items()}
    return stable_when_rounded(memory, box, lsbs)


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
    lowest = round(math.log2(required(adapt.level_min, "adapt.level_min")))
    exponent = level.exponent(lowest, root=rule == "sign-error").named("level_exponent")
    return change.times_power_of_two((-exponent).named("level_shift"))


def control(
    graph: Graph, design: Design, registers: dict[str, Stored], learned: dict[Node, Node]
) -> None:
    """Update the `registers`: `load` overrides `freeze`, which overrides what is `learned`."""
    if design.rtl.freeze:
        freeze = graph.control("freeze")
        learned = {held: select(freeze, held, value) for held, value in learned.items()}
    if design.rtl.load:
        load, loaded = graph.control("load"), dict[Node, Node]()
        for name, held in registers.items():
            new: Node = graph.input(f"load_{name}", str(held.signal), held.shape, idle=True)
            if held.bounds:
                new = graph.clamp(held, new).named(f"{name}_loaded")
            loaded[held] = select(load, new, learned.get(held, held))
        learned = loaded
    for register, value in learned.items():
        graph.assign(register, value)


clear_on_redefinition(gamma_filter.cache_clear)
