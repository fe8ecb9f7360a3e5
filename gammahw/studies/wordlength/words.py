"""Sets of formats, and words so wide that they do no harm."""

from collections.abc import Mapping

import numpy as np

from gammahw.design import Design
from gammahw.errors import InputError
from gammahw.graph.cost import costs
from gammahw.graph.formats import MAX_BITS, MAX_POINT, MIN_BITS, Format
from gammahw.graph.graph import Graph
from gammahw.studies.evaluate import Evaluation, worst
from gammahw.studies.ranges import ROUNDING_MARGIN, integer_bits, most_bits, reach

Words = Mapping[str, Format]

_WIDE_BITS = (20, 24, MAX_BITS)
"""Operands are no wider than need be, since products past 64 bits run many times slower."""
_HARMLESS = 0.04
"""The fraction of the limit on loss that wide words may use."""
_CHAOTIC = 50
"""Rounding alone makes no case lose this many times what the median one does. Without this, the
corpus's `focused-online` gets words of 30 bits."""


def words_of(graph: Graph) -> dict[str, Format]:
    return {name: graph.quantizers[name].format for name in graph.signals}


def word(integer: int, fraction: int, like: Format, most: int = MAX_BITS) -> Format:
    """That format with the signedness of `like`, its fraction moved as far as a word needs."""
    fraction = min(max(fraction, MIN_BITS - integer, -MAX_POINT), most - integer, MAX_POINT)
    return Format(integer, fraction, like.signed)


def buildable(graph: Graph, words: Words) -> bool:
    """Whether, with these formats, each bounded value such as μ has a code within its bounds,
    and the graph admits them.
    """
    for name, signal in graph.signals.items():
        if signal.bounds and name in words:
            low, high = words[name].codes_within(*signal.bounds)
            if low > high:
                return False
    own = {name: quantizer.format for name, quantizer in graph.quantizers.items()}
    return graph.admits is None or graph.admits({**own, **words})


def least_integers(graph: Graph, ranges: Mapping[str, float]) -> dict[str, int]:
    """The integer bits of those signals whose range is prescribed."""
    integers = {}
    for name, form in words_of(graph).items():
        if asked := ranges.get(name):
            # Saturating just short of a limit such as μ ≤ 1 is harmless. Wrapping there is not.
            spare = (
                1 - 2.0**-30 if graph.quantizers[name].overflow == "saturate" else ROUNDING_MARGIN
            )
            integers[name] = integer_bits(asked * spare, signed=form.signed)
    return integers


def holding_integers(
    graph: Graph, peaks: Mapping[str, float], ranges: Mapping[str, float]
) -> dict[str, int]:
    """For each signal of `peaks`, the integer bits that hold that and its prescribed range."""
    least, words, found = least_integers(graph, ranges), words_of(graph), {}
    for name, peak in peaks.items():
        form = words[name]
        integer = integer_bits(peak, signed=form.signed) if peak else form.integer
        found[name] = max(integer, least.get(name, integer))
    return found


def wide_design(
    evaluation: Evaluation,
    design: Design,
    names: list[str],
    ranges: Mapping[str, float],
    limit: float,
) -> Design:
    """The design with words for `names` that hold their peaks, and cost next to no loss.

    Cases that even such words fail are excluded from `evaluation`, if the design is its reference.
    """
    graph, peaks = evaluation.batch.graph(design), evaluation.peaks(design)
    own, most = words_of(graph), most_bits(graph)
    integers = holding_integers(graph, {n: reach(graph, n, peaks[n]) for n in names}, ranges)

    def sized(bits: int, longest: set[str]) -> Design:
        widths = {name: most[name] if name in longest else min(bits, most[name]) for name in names}
        try:
            words = {n: word(integers[n], widths[n] - integers[n], own[n], most[n]) for n in names}
        except InputError:
            raise InputError("a signal's peak is beyond every format: rescale the input") from None
        return design.with_formats(words)

    probes = [sized(_WIDE_BITS[0], {name}) for name in ("", *names)]
    base, *areas = (cost.area for cost in costs(list(map(evaluation.batch.graph, probes))))
    # What no multiplier reads can be as wide as a word may be. A coefficient's source is such.
    free = {name for name, area in zip(names, areas, strict=True) if area <= base * 1.001}
    own_run = design == evaluation.reference
    ideal = 0.0 if own_run else evaluation.losses([design], "float")[0]
    for bits in _WIDE_BITS:
        wide = sized(bits, free)
        losses = evaluation.losses([wide])[0] - ideal
        if own_run and evaluation.valid.any():
            # Where a run is chaotic, every further bit only delays the parting from float.
            usual = np.nanmedian(np.abs(losses))
            evaluation.excluded |= np.abs(losses) > max(_CHAOTIC * usual, limit / 5)
        if worst(np.where(evaluation.excluded, np.nan, losses)) <= _HARMLESS * limit:
            break
    if own_run:
        evaluation.excluded |= losses > limit
    return wide
