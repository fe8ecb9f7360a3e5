"""The filter: what any datapath on a record shows, with its learning beside the Wiener minimum."""

from collections.abc import Iterator

from gammahw.datapaths.protocol import Validation
from gammahw.report.datapaths import record
from gammahw.report.page import Block
from gammahw.report.sections import learning
from gammahw.studies.filters.comparison import FilterComparison

closing = record.closing


def summary(runs: FilterComparison, validation: Validation | None) -> Iterator[str]:
    yield from record.summary(runs, validation)
    values = runs.frozen.values
    if learned := [f"{p.symbol} = {values[p.name]:.4g}" for p in runs.datapath.learned_parameters]:
        depth = runs.datapath.memory.depth(values)
        yield f"Learned: {', '.join(learned)}, a mean depth of {depth:.4g} samples."


def blocks(runs: FilterComparison, validation: Validation | None) -> list[Block]:
    own = learning.blocks(runs.datapath, runs.learning) if runs.learning else []
    return record.blocks(runs, validation, tuple(own))
