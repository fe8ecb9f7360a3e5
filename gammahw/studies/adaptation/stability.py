"""The `stability` check: by what factor the steps can grow before a float run bursts."""

import math
from collections.abc import Sequence

from gammahw.datapaths.cases import Batch
from gammahw.datapaths.protocol import Choice, Choices, Datapath
from gammahw.design import Design
from gammahw.results import Check
from gammahw.studies.adaptation.steps import MARGIN, steadied

_LEAST_TRIED = 8


def grown(design: Design, keys: Sequence[str], factor: float) -> Design:
    """The design with these steps times a power of two."""
    return design.updated({key: min(design.value(key) * factor, 2.0**100) for key in keys})


def with_margin(
    design: Design, keys: Sequence[str], free: Sequence[str], batch: Batch, factor: float
) -> dict[str, float] | None:
    """Those of the steps `free` that must fall for all of `keys` to bear `factor`, if any can."""
    factor = 2.0 ** math.ceil(math.log2(factor))
    lower = steadied(grown(design, keys, factor), free, batch)
    return lower and {key: max(step / factor, 2.0**-100) for key, step in lower.items()}


def margin_choices(datapath: Datapath, batch: Batch) -> Choices:
    """The derived steps, lowered if on this batch they lack the tuner's margin."""
    design, keys = datapath.design, list(datapath.steps)
    derived = [key for key in keys if key in datapath.notes]
    factor = max(2**MARGIN, design.limits.stability)
    lower = with_margin(design, keys, derived, batch, factor) if derived else None
    why = "lowered to stay well clear of divergence in a longer run"
    return {key: Choice(step, why) for key, step in (lower or {}).items()}


def check_stability(datapath: Datapath, *, advise: bool) -> Check:
    """In float, since saturation would hide a burst. The factor is a power of two, like a step."""
    design, keys, batch = datapath.design, list(datapath.steps), datapath.replay
    limit = design.limits.stability
    factors = [2**n for n in range(math.ceil(math.log2(max(limit, _LEAST_TRIED))) + 1)]
    traces = batch.run([grown(design, keys, factor) for factor in factors], "float")
    bursts = [f for f, trace in zip(factors, traces, strict=True) if batch.diverged(trace).any()]
    if not bursts:
        value, detail = factors[-1], f"no burst up to {factors[-1]} times the steps, the most tried"
    elif bursts[0] == 1:
        value, detail = 0, "the error bursts with the steps as they are"
    else:
        value, detail = bursts[0] // 2, f"the error bursts at {bursts[0]} times the steps"
    advice = ""
    if value < limit and advise and (lower := with_margin(design, keys, keys, batch, limit)):
        settings = ", ".join(f"{key} = {step!r}" for key, step in lower.items())
        advice = f"Set {settings}: a run with {limit:g} times that has no burst."
    return Check.at_least("stability", value, limit, unit="×", detail=detail, advice=advice)
