"""Element numbers as text in loop variables."""

from collections.abc import Sequence

from gammahw.graph.affine import Affine

Where = Sequence[str | int]
"""The element being printed: for each axis a loop variable, or a fixed place."""


def index_text(rule: Affine, where: Where) -> str:
    """The element that `rule` reads at `where`."""
    offset, terms = rule.offset, []
    for stride, place in zip(rule.strides, where, strict=False):
        if isinstance(place, int):
            offset += stride * place
        elif stride:
            terms.append({1: place, -1: f"-{place}"}.get(stride, f"{stride}*{place}"))
    if offset or not terms:
        terms.append(str(offset))
    terms.sort(key=lambda term: term.startswith("-"))
    return "+".join(terms).replace("+-", "-")
