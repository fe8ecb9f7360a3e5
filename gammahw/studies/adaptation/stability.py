"""The `stability` check: by what factor the steps can grow before a float run bursts."""

import math
from collections.abc import Sequence
from dataclasses import replace

from gammahw.datapaths.cases import Batch
from gammahw.datapaths.choices import Choice, Choices
from gammahw.datapaths.protocol import Datapath
from gammahw.design import Design
from gammahw.results import Check
from gammahw.studies.adaptation.steps import MARGIN, steadied
from gammahw.studies.checks import PASSES, key_settings

_LEAST_TRIED = 8


def grown(design: Design, keys: Sequence[str], factor: float) -> Design:
    """The design with these steps times a power of two."""
    return design.updated({key: min(design.value(key) * factor, 2.0**100) for key in keys})


def with_margin(
    design: Design,
    keys: Sequence[str],
    free: Sequence[str],
    batches: Sequence[Batch],
    factor: float,
) -> dict[str, float] | None:
    """Those of the steps `free` that must fall for all of `keys` to bear `factor`, if any can."""
    factor, lower = 2.0 ** math.ceil(math.log2(factor)), dict[str, float]()
    for batch in batches:
        found = steadied(grown(design.updated(lower), keys, factor), free, batch)
        if found is None:
            return None
        lower |= {key: max(step / factor, 2.0**-100) for key, step in found.items()}
    return lower


def margin_choices(datapath: Datapath, batch: Batch) -> Choices:
    """The derived steps, lowered if on this batch they lack the tuner's margin."""
    design, keys = datapath.design, list(datapath.steps)
    derived = [key for key in keys if key in datapath.notes]
    factor = max(2**MARGIN, design.limits.stability)
    lower = with_margin(design, keys, derived, [batch], factor) if derived else None
    why = "lowered to stay well clear of divergence in a longer run"
    return {key: Choice(step, why) for key, step in (lower or {}).items()}


def check_stability(datapath: Datapath, *, advise: bool) -> Check:
    """In float, since saturation would hide a burst. The factor is a power of two, like a step.

    A loop leaves out the start of a record, so the record is also run as it is.
    """
    design, keys = datapath.design, list(datapath.steps)
    limit, batches = design.limits.stability, [datapath.replay, datapath.own]
    factors = [2**n for n in range(math.ceil(math.log2(max(limit, _LEAST_TRIED))) + 1)]
    designs = [grown(design, keys, factor) for factor in factors]
    bursts = [
        factor
        for batch in batches
        for factor, trace in zip(factors, batch.run(designs, "float"), strict=True)
        if batch.diverged(trace).any()
    ]
    if not bursts:
        value, detail = factors[-1], f"no burst up to {factors[-1]} times the steps, the most tried"
    elif min(bursts) == 1:
        value, detail = 0, "the error bursts with the steps as they are"
    else:
        value, detail = min(bursts) // 2, f"the error bursts at {min(bursts)} times the steps"
    check = Check.at_least("stability", value, limit, unit="×", detail=detail)
    if value >= limit or not advise:
        return check
    if lower := with_margin(design, keys, keys, batches, limit):
        changed = datapath.with_design(design.updated(lower))
        if check_stability(changed, advise=False).status == "pass":
            return replace(check, advice=f"Set {key_settings(lower)}: {PASSES}")
    return check
