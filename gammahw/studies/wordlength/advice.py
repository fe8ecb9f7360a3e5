"""Advice for a failed fixed-point check: which formats to widen and how far, found by runs."""

from collections.abc import Callable, Iterable, Sequence

from gammahw import progress
from gammahw.design import Design
from gammahw.graph.graph import Graph
from gammahw.studies.ranges import SignalUse, format_settings
from gammahw.studies.wordlength.search import Search

_MARGIN = 0.5
"""The fraction of its limit that advice aims to use."""


def widening_advice(
    design: Design,
    graph: Graph,
    uses: Sequence[SignalUse],
    used: Callable[[Sequence[Design]], Iterable[float]],
) -> str | None:
    """Formats for some of `uses` that pass a check; None if none do.

    `used` gives the fraction of the check's limit that each of some designs uses.
    """
    own = {use.name: use.quantizer.format for use in uses}
    roomy = {use.name: use.roomy_format or own[use.name] for use in uses}
    search = Search(
        graph, lambda options: (f / _MARGIN for f in used([*map(design.with_formats, options)]))
    )
    with progress.task("Looking for formats that would do"):
        found = search.given_back(search.widened(roomy, list(own)), own)
    changed = {name: form for name, form in found.items() if form != own[name]}
    if not changed or search.used([found])[0] > 1 / _MARGIN:
        return None
    was = ", ".join(str(own[name]) for name in changed)
    return f"Set {format_settings(changed)} (now {was}): a run with that passes this check."
