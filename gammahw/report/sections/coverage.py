"""Which cover points a set of vectors hits."""

from collections import Counter
from collections.abc import Sequence

from gammahw.hwverify.golden import Coverage
from gammahw.report.page import Block, Heading, Table, Text


def summary(coverage: Sequence[Coverage]) -> str:
    counts = Counter(row.status for row in coverage)
    return (
        f"Cover points: {counts['hit']} hit, {counts['cannot be hit']} cannot be hit, "
        f"{counts['not reached']} not reached."
    )


def blocks(coverage: Sequence[Coverage]) -> list[Block]:
    """The cover points that were missed one by one, then the hits of each signal."""
    missed = [
        [row.signal, row.corner, row.status, row.reason]
        for status in ("not reached", "cannot be hit")
        for row in coverage
        if row.status == status
    ]
    hits: dict[str, list[str]] = {}
    for row in coverage:
        if row.hits:
            hits.setdefault(row.signal, []).append(f"{row.corner} ({row.hits:,})")
    found: list[Block] = [
        Heading("Coverage"),
        Text(
            f"{summary(coverage)} A cover point cannot be hit only if a proof says "
            "so. One that the search did not reach may or may not be reachable."
        ),
    ]
    if missed:
        found.append(Table(("Signal", "Cover point", "Status", "Because"), missed))
    rows = [[signal, "; ".join(points)] for signal, points in hits.items()]
    return [*found, Table(("Signal", "Cover points hit (samples)"), rows)]
