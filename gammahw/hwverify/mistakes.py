"""The usual mistakes of RTL that shares its arithmetic over several clocks, as changed graphs.

A graph updates all of its registers at once, and sums exactly. Folded RTL has loops, memories and
an accumulator instead. Each mistake here is a change to a stage: the arithmetic that ends in one
rounding, back to the registers and casts that it reads.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from gammahw.graph import nodes
from gammahw.graph.editing import cone, editable_copy, recomputed, sort_nodes
from gammahw.graph.formats import MAX_BITS, Format, Quantizer, Rounding
from gammahw.graph.graph import Graph
from gammahw.graph.lower_fixed import lower_fixed
from gammahw.graph.nodes import Node, Round

Edit = Callable[..., None]
Mistake = tuple[str, Edit, Sequence[Node]]
"""Its description, and a function that makes it when it is given these nodes of a copy."""

_ARITHMETIC = (nodes.Elementwise, nodes.View, nodes.Concatenate, nodes.Sum, nodes.Project)
_CASTS = (Round, nodes.Fit, nodes.Clamp, nodes.Table)
_MOST_UNROLLED = 64
"""Elements of a register that is tried in place. The changed graph grows as their square."""
_MOST_TRIED = 24
"""Mistakes of one family, since each needs a kernel of its own."""


def mistaken_graphs(graph: Graph) -> Iterator[dict[str, Graph]]:
    """One family of mistakes after another, the likeliest first: graphs by their descriptions."""
    places: dict[Node, int] = {node: at for at, node in enumerate(graph.nodes)}
    for family in (_in_place, _updated_first, _accumulators, _loop_bounds, _operands):
        found = {}
        for text, edit, edited in list(family(graph))[:_MOST_TRIED]:
            # A mistake may need a word that is too long, or close a loop within one sample.
            with suppress(ValueError):
                changed = editable_copy(graph)
                edit(*[changed.nodes[places[node]] for node in edited])
                sort_nodes(changed)
                lower_fixed(changed)
                found[text] = changed
        yield found


def _in_place(graph: Graph) -> Iterator[Mistake]:
    chains = [
        register
        for register in graph.registers.values()
        if register.shape
        and 1 < register.shape[0] <= _MOST_UNROLLED
        and any(register in node.args for node in _update(graph, register) if _rearranges(node))
    ]
    groups = [[register] for register in chains]
    if len(chains) > 1:
        groups.append(chains)
    for group in groups:
        text = (
            f"{' and '.join(map(_called, group))} are updated in place, so each element reads "
            "its neighbour's new value"
        )
        yield text, partial(_update_in_place, shared=False), group
        if any(_shared_uses(graph, register) for register in group):
            text += ", as does all that shares that arithmetic"
            yield text, partial(_update_in_place, shared=True), group


def _update_in_place(*registers: Node, shared: bool) -> None:
    """Each round of the update, with the neighbours of the last, gets one more element right."""
    for register in registers:
        graph = register.graph
        update, inside = graph.updates[register], _update(graph, register)
        reads, uses = set(filter(_rearranges, inside)), _shared_uses(graph, register)
        for _ in range(register.shape[0] - 1):
            swaps = {register: graph.updates[register]}
            swaps = {node: recomputed(node, swaps, reads) for node in inside if node in reads}
            graph.updates[register] = recomputed(update, swaps, inside)
        for user in uses if shared else ():
            user.args = tuple(a if a in reads else swaps.get(a, a) for a in user.args)


def _shared_uses(graph: Graph, register: Node) -> list[Node]:
    """The nodes outside a register's update that use some of its arithmetic."""
    inside = _update(graph, register)
    arithmetic = {
        node
        for node in inside
        if _is_exact(node)
        and not _rearranges(node)
        and any(register in each.args for each in cone([node], _is_exact))
    }
    return [node for node in graph.nodes if node not in inside and arithmetic & set(node.args)]


def _updated_first(graph: Graph) -> Iterator[Mistake]:
    for register in graph.registers.values():
        earlier = set(cone([graph.updates[register]], lambda _: True))
        readers = [
            end
            for end in _stage_ends(graph)
            if end not in earlier
            and end.args[0] is not register
            and any(register in node.args for node in _reading(end, register))
        ]
        called, old = _called(register), "ones" if register.shape else "one"
        for end in readers:
            text = f"{_computed(end)} from the new {called.removeprefix('the ')}, not the old {old}"
            yield text, _read_updated, [register, end]
        if len(readers) > 1:
            verb = "are updated before they are" if register.shape else "is updated before it is"
            yield f"{called} {verb} used", _read_updated, [register, *readers]


def _read_updated(register: Node, *ends: Round) -> None:
    for end in ends:
        _swap(end, register, register.graph.updates[register], _reading(end, register))


def _reading(end: Round, register: Node) -> list[Node]:
    """A stage, with the casts that narrow `register` on its way there."""

    def passes(node: Node) -> bool:
        if isinstance(node, nodes.Fit):
            return passes(node.args[0]) and isinstance(node.args[0], Round)
        return node.args[0] is register if isinstance(node, Round) else _is_exact(node)

    return cone(end.args, passes)


def _accumulators(graph: Graph) -> Iterator[Mistake]:
    for end, total in _sums(graph):
        name, edited = _named(end), [end, total]
        yield f"the accumulator of {name} is not cleared between samples", _uncleared, edited
        yield f"the accumulator of {name} starts from its last result", _from_last, edited
        modes: dict[Rounding, str] = {
            "floor": "truncated",
            graph.quantizer(end).rounding: "rounded",
        }
        for mode, verb in modes.items():
            text = f"each product in {name} is {verb}, where the design rounds only their sum"
            yield text, partial(_round_terms, mode=mode), edited


def _uncleared(end: Round, total: Node) -> None:
    """The accumulator is wider than any word, so it is kept as two."""
    graph, fraction = end.graph, end.graph.quantizer(end).format.fraction
    upper = Format(MAX_BITS - fraction, fraction)
    lower = Format(-fraction, MAX_BITS + fraction, signed=False)
    parts = []
    for name, form in (("accumulator_upper", upper), ("accumulator_lower", lower)):
        graph.quantizers = {**graph.quantizers, name: Quantizer(form, "floor", "wrap")}
        parts.append(graph.register(name, name, np.zeros(total.shape)))
    running = total + parts[0] + parts[1]
    for part in parts:
        graph.assign(part, graph.cast(part.name, running))
    _swap(end, total, running)


def _from_last(end: Round, total: Node) -> None:
    graph, signal = end.graph, str(end.signal)
    last = graph.register("last_result", signal, np.zeros(end.shape))
    _swap(end, total, total + last)
    graph.assign(last, graph.cast(signal, end, name="last_result"))


def _round_terms(end: Round, total: Node, *, mode: Rounding) -> None:
    graph = end.graph
    quantizer = replace(graph.quantizer(end), rounding=mode, error_feedback=False)
    graph.quantizers = {**graph.quantizers, "each_product": quantizer}
    _swap(end, total, graph.round("each_product", total.args[0]).sum())


def _loop_bounds(graph: Graph) -> Iterator[Mistake]:
    for which, rest in (("last", slice(-1)), ("first", slice(1, None))):
        for end, total in _sums(graph):
            text = f"the sum for {_named(end)} leaves out its {which} term"
            yield text, partial(_sum_part, terms=rest), [end, total]
        for register in graph.registers.values():
            if register.shape and register.shape[0] > 1:
                text = f"the {which} of {_called(register)} is never updated"
                yield text, partial(_update_part, elements=rest), [register]


def _sum_part(end: Round, total: Node, *, terms: slice) -> None:
    _swap(end, total, total.args[0][..., terms].sum())


def _update_part(register: Node, *, elements: slice) -> None:
    graph, updated = register.graph, np.zeros(register.shape)
    updated[elements] = 1
    graph.assign(register, nodes.select(graph.constant(updated), graph.updates[register], register))


def _operands(graph: Graph) -> Iterator[Mistake]:
    for end in _stage_ends(graph):
        for node in graph.nodes:
            if isinstance(node, nodes.Add) and node.args[1] is end:
                text = f"{_called(node.args[0])}: the sum is rounded, not the increment"
                yield text, _round_sum, [end, node]
        read = (arg for node in (end, *_stage(end)) for arg in node.args)
        for cast in dict.fromkeys(read):
            if isinstance(cast, nodes.Fit) and isinstance(cast.args[0], Round):
                start, name = _computed(end), _named(cast.args[0])
                yield f"{start} from the previous sample's {name}", _read_late, [end, cast]
                yield f"{start} from {name} before its rounding", _read_exact, [end, cast]


def _round_sum(end: Round, total: Node) -> None:
    end.args = (total.args[0] + end.args[0],)
    total.args = (end.graph.constant(0), end)


def _read_late(end: Round, cast: Node) -> None:
    _swap(end, cast, end.graph.delay("late_operand", cast))


def _read_exact(end: Round, cast: Node) -> None:
    _swap(end, cast, cast.args[0].args[0])


def _swap(end: Round, old: Node, new: Node, within: Sequence[Node] | None = None) -> None:
    """Have one stage read `new` for `old`. Others that share its arithmetic do not."""
    end.args = (recomputed(end.args[0], {old: new}, within or _stage(end)),)


def _stage_ends(graph: Graph) -> list[Round]:
    """The roundings, apart from those that a scan repeats."""
    scanned = {inner for node in graph.nodes if isinstance(node, nodes.Scan) for inner in node.body}
    return [node for node in graph.nodes if isinstance(node, Round) and node not in scanned]


def _stage(end: Round) -> list[Node]:
    return cone(end.args, _is_exact)


def _sums(graph: Graph) -> Iterator[tuple[Round, Node]]:
    for end in _stage_ends(graph):
        for node in _stage(end):
            if isinstance(node, nodes.Sum) and node.args[0].shape[-1] > 1:
                yield end, node


def _update(graph: Graph, register: Node) -> list[Node]:
    """The stage that gives a register its next value, with its casts."""

    def passes(node: Node) -> bool:
        return _is_exact(node) or (isinstance(node, _CASTS) and node.signal == register.signal)

    return cone([graph.updates[register]], passes)


def _is_exact(node: Node) -> bool:
    return isinstance(node, _ARITHMETIC) and not isinstance(node, _CASTS)


def _rearranges(node: Node) -> bool:
    return isinstance(node, nodes.View | nodes.Concatenate)


def _called(register: Node) -> str:
    """A register's name, in the plural for an array."""
    name = register.name
    if not register.shape:
        return name
    if name.endswith("y"):
        return f"the {name[:-1]}ies"
    return f"the {name}es" if name.endswith("s") else f"the {name}s"


def _named(end: Round) -> str:
    register = end.graph.registers.get(end.site)
    return end.site if register is None else f"the update of {_called(register)}"


def _computed(end: Round) -> str:
    register = end.graph.registers.get(end.site)
    if register is None:
        return f"{end.site} is computed"
    return f"{_called(register)} {'are' if register.shape else 'is'} updated"
