"""The filter: what any datapath on a record shows, with its learning beside the Wiener minimum."""

from collections.abc import Iterator

from gammahw.datapaths.assessment import Validation
from gammahw.memories.base import in_symbols
from gammahw.report.datapaths import record
from gammahw.report.page import Block
from gammahw.report.sections import learning
from gammahw.report.timeline import duration
from gammahw.studies.filters.comparison import FilterComparison

closing = record.closing


def summary(runs: FilterComparison, validation: Validation | None) -> Iterator[str]:
    yield from record.summary(runs, validation)
    values = runs.frozen.values
    learned, benefit = runs.datapath.learned_parameters, runs.benefit
    places = ", ".join(in_symbols(learned, values))
    symbols = " and ".join(p.symbol for p in learned)
    if learned and (benefit is None or benefit.moves):
        depth = runs.datapath.memory.depth(values) + runs.datapath.memory.bulk_delay
        lasting = duration(depth, runs.design.signal.sample_rate)
        yield f"Learned: {places}, a mean depth of {lasting}."
    elif benefit:
        yield (
            f"{symbols} does not learn: it stays near its start, at {places}, and from 10% away it "
            f"comes only {max(benefit.recovered, 0):.0%} of the way back."
        )
    if benefit and not benefit.gains:
        keys = " and ".join(f'adapt.{p.name} = "off"' for p in learned)
        yield (
            f"Learning {symbols} gains nothing on this record: with {keys}, a run in float is as "
            f"good to within 0.1 dB, and takes {benefit.multipliers_held} multipliers in place "
            f"of {benefit.multipliers}."
        )


def blocks(runs: FilterComparison, validation: Validation | None) -> list[Block]:
    own = learning.blocks(runs.datapath, runs.learning) if runs.learning else []
    return record.blocks(runs, validation, tuple(own))
