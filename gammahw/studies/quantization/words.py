"""Sets of formats: putting them into a design, and words so wide that they do no harm."""

import math
from collections.abc import Mapping

from gammahw.design import Design
from gammahw.errors import InputError
from gammahw.graph.cost import costs
from gammahw.graph.formats import MAX_BITS, MAX_POINT, MIN_BITS, Format
from gammahw.graph.graph import Graph
from gammahw.graph.lower_fixed import MAX_TABLE_BITS
from gammahw.studies.quantization.bench import Bench, worst
from gammahw.studies.subject import Subject

Words = Mapping[str, Format]

_WIDE_BITS = (20, 24, MAX_BITS)
"""Operands are no wider than need be, since products past 64 bits run many times slower."""
_HARMLESS = 0.04
"""The share of the limit on loss that wide words may use."""


def with_words(design: Design, words: Words) -> Design:
    return design.updated({f"formats.{name}.format": form for name, form in words.items()})


def words_of(graph: Graph) -> dict[str, Format]:
    return {name: graph.quantizers[name].format for name in graph.signals}


def most_bits(graph: Graph) -> dict[str, int]:
    """The widest word that each signal may have."""
    addresses = {table.address.signal for table in graph.tables}
    return {name: MAX_TABLE_BITS if name in addresses else MAX_BITS for name in graph.signals}


def word(integer: int, fraction: int, like: Format, most: int = MAX_BITS) -> Format | None:
    """That format with the signedness of `like`, or None if there is no such word."""
    exists = MIN_BITS <= integer + fraction <= most and abs(fraction) <= MAX_POINT
    return Format(integer, fraction, like.signed) if exists else None


def buildable(graph: Graph) -> bool:
    """Whether each bounded value, such as μ, has a code within its bounds."""
    try:
        for node in (*graph.parameters.values(), *graph.registers.values()):
            if node.bounds:
                graph.code_bounds(node)
    except InputError:
        return False
    return True


def integer_bits(peak: float, like: Format) -> int:
    """The fewest integer bits whose range goes past `peak`; those of `like` for a silent signal."""
    return math.frexp(peak)[1] + like.signed if peak > 0 else like.integer


def least_integers(subject: Subject, graph: Graph) -> dict[str, int]:
    """The integer bits of those signals whose range the subject prescribes."""
    integers = {}
    for name, form in words_of(graph).items():
        if asked := subject.ranges.get(name):
            # Saturating just short of a limit such as μ ≤ 1 is harmless. Wrapping there is not.
            spare = 1 - 2.0**-30 if graph.quantizers[name].overflow == "saturate" else 1.01
            integers[name] = integer_bits(asked * spare, form)
    return integers


def holding(subject: Subject, design: Design, peaks: Mapping[str, float]) -> dict[str, int]:
    """The integer bits that hold `peaks`, and the ranges that the subject asks for.

    Idle signals are left out.
    """
    graph = subject.graph(design)
    least = least_integers(subject, graph)
    return {
        name: max(integer_bits(peaks.get(name, 0.0), form), least.get(name, -MAX_POINT))
        for name, form in words_of(graph).items()
        if name not in subject.idle
    }


def wide_design(bench: Bench, design: Design, limit: float, *, headroom: float) -> Design:
    """The design with words that hold `headroom` times their peaks, and cost next to no loss.

    Trials that even such words fail are made void: they hang on tiny differences, in float too.
    """
    subject = bench.subject
    graph, peaks = subject.graph(design), bench.peaks(design)
    own, most = words_of(graph), most_bits(graph)
    integers = holding(subject, design, {name: headroom * peak for name, peak in peaks.items()})

    def sized(bits: int, longest: set[str]) -> Design:
        words = {}
        for name, integer in integers.items():
            width = most[name] if name in longest else min(bits, most[name])
            words[name] = word(integer, width - integer, own[name]) or own[name]
        return with_words(design, words)

    probes = [sized(_WIDE_BITS[0], {name}) for name in ("", *own)]
    base, *areas = (cost.area for cost in costs([subject.graph(probe) for probe in probes]))
    # What no multiplier reads can be as wide as a word may be. A coefficient's source is such.
    free = {name for name, area in zip(own, areas, strict=True) if area <= base * 1.001}
    ideal = bench.losses([design], "float")[0]
    for bits in _WIDE_BITS:
        wide = sized(bits, free)
        losses = bench.losses([wide])[0] - ideal
        if worst(losses) <= _HARMLESS * limit:
            break
    if design == subject.design:
        bench.touchy |= losses > limit
    return wide
