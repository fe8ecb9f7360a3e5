"""The loudest level at which `optimize` can ask a design to work, and steps that bear it."""

import math
from collections.abc import Sequence

from gammahw.datapaths.cases import TestCases, cases
from gammahw.datapaths.protocol import Datapath
from gammahw.design.formats import PORTS
from gammahw.studies.adaptation.steps import steadied
from gammahw.studies.evaluate import CaseEvaluation
from gammahw.studies.ranges import LEVEL_MARGIN, merged_peaks


def carried_levels(
    datapath: Datapath, source: TestCases, levels: Sequence[float]
) -> tuple[tuple[float, ...], list[str]]:
    """The levels, with none louder than the locked formats can carry, and a remark if any was."""
    formats, signals = datapath.design.formats, datapath.graph.signals
    names = [name for name in PORTS if name in signals and formats.is_locked(name)]
    if not names or levels[-1] <= 1:
        return tuple(levels), []
    # The confirmation must fit through the ports too. Case i is on unseen piece i.
    chosen = cases(8) + cases(2 * (source.pieces or 0), unseen=True)
    batches = (chosen[first : first + 16] for first in range(0, len(chosen), 16))
    peaks = merged_peaks(*(CaseEvaluation(datapath, source, each).peaks() for each in batches))
    quantizers = formats.quantizers()
    room = {
        name: quantizers[name].format.max / (LEVEL_MARGIN * peaks[name] or 1e-30) for name in names
    }
    name = min(room, key=room.__getitem__)
    if (top := max(math.floor(10 * room[name]) / 10, 1.0)) >= levels[-1]:
        return tuple(levels), []
    said = f"The locked formats.{name} would clip a louder signal, so the top level is {top:g}×."
    return tuple(sorted({min(level, top) for level in levels})), [said]


def steadied_at(datapath: Datapath, source: TestCases, level: float) -> tuple[Datapath, list[str]]:
    """With the derived steps lowered as little as keeps float stable at `level`, and a remark.

    They stay if that would cost more than the limit on loss at the nominal level.
    """
    design, keys = datapath.design, [key for key in datapath.steps if key in datapath.notes]
    if level <= 1 or not keys:
        return datapath, []
    if not (lower := steadied(design, keys, source.batch(cases(8, (LEVEL_MARGIN * level,))))):
        return datapath, []
    nominal = CaseEvaluation(datapath, source, cases(8))
    losses = nominal.losses([design.updated(lower)], "float")[0, nominal.valid]
    loss = max(float(losses.mean()), 0.0) if len(losses) else 0.0
    settings = " and ".join(f"{key} = {step:g}" for key, step in lower.items())
    said = f"Float is stable at {level:g}× the level only with {settings}, below what is derived."
    if loss <= design.limits.adaptation:
        datapath = datapath.with_design(design.updated(lower))
        said += f" design.toml has that, which costs {loss:.2f} dB at the nominal level."
    else:
        said += f" That would cost {loss:.2f} dB at the nominal level, so it is not taken."
    return datapath, [f"{said} adapt.normalize, or a lower --level, would spare it."]
