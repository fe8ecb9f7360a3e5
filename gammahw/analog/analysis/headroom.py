"""The `headroom` check: every node within its supplies, and every op-amp within its current."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gammahw.analog.analysis.deviations import Deviations, show_volts
from gammahw.analog.analysis.peaks import extremes, whole_record
from gammahw.analog.topologies.assembly import drive_model
from gammahw.analog.topologies.circuit import Circuit
from gammahw.arrays import Floats
from gammahw.design.values import show_si
from gammahw.results import Check

OUTPUT_CURRENT = 0.01
"""The amperes that the built-in op-amp can give."""
_LOWER_SCALE = "Lower analog.scale, or widen the supplies."


class Use(NamedTuple):
    """The `fraction` of one limit that a circuit uses, in words, and what to do if it is over 1."""

    fraction: float
    detail: str
    advice: str


def check_headroom(uses: Sequence[Use]) -> Check:
    """The limit that is nearest. Where several are passed, all are named."""
    if not uses:
        return Check("headroom", "pass", None, 1.0, detail="no signal clips")
    ranked = sorted(uses, reverse=True)
    named = [use for use in ranked if use.fraction > 1] or ranked[:1]
    return Check.at_most(
        "headroom",
        ranked[0].fraction,
        1.0,
        detail="; ".join(use.detail for use in named),
        advice=" ".join(dict.fromkeys(use.advice for use in named)),
    )


def opamp_uses(circuit: Circuit, u: Floats, current: float | None) -> Iterator[Use]:
    """The rails and the output current of a circuit's op-amps, over the whole record.

    Args:
        circuit: A circuit with op-amps.
        u: The signal, less its offset.
        current: The most amperes from one op-amp. A vendor's model is by default its own limit.
    """
    names, model = drive_model(circuit)
    peaks = extremes(model, whole_record(circuit, u))
    volts, amperes = np.split(peaks.values, [len(names)], axis=1)
    loaded = circuit.spec.load_resistance or circuit.spec.load_capacitance
    lighter = "If it is Xy, lighten its load. " if loaded else ""
    rails = supply_use(names, volts, circuit.opamp.rails)
    if circuit.spec.supply:
        rails = rails._replace(detail=f"{rails.detail}, both from the middle of the supply")
    yield rails._replace(advice=lighter + rails.advice)
    current = current or (None if circuit.has_vendor_opamps else OUTPUT_CURRENT)
    if current and amperes.size:
        drawn = np.abs(amperes).max(axis=0)
        most = show_si(drawn.max(), "A", digits=3)
        yield Use(
            float(drawn.max() / current),
            f"{names[1 + int(drawn.argmax())]} must give {most} of its {show_si(current, 'A')}",
            f"{lighter}Lower analog.capacitance, which raises the resistors; or, for a stronger "
            "op-amp, set limits.headroom to its output current.",
        )


def supply_use(names: Sequence[str], volts: Floats, rails: tuple[float, float]) -> Use:
    """The node nearest to a rail. `volts` has a row of highest values, and one of lowest."""
    ends = np.array(rails[::-1])[:, None]
    side, row = np.unravel_index(np.argmax(volts / ends), volts.shape)
    return Use(
        float(volts[side, row] / ends[side, 0]),
        f"over the whole record {names[int(row)]} reaches {show_volts(volts[side, row])}, and "
        f"the rail is at {show_volts(ends[side, 0])}",
        _LOWER_SCALE,
    )


def clipping(found: Deviations, limit: float) -> Iterator[Use]:
    """The first signal whose distortion is past `limit`, and is mostly that of a flat top."""
    for row in np.flatnonzero(found.distortion > limit).tolist():
        actual, linear = found.actual[row], found.linear[row]
        clipped = np.clip(linear, actual.min(), actual.max())
        if np.linalg.norm(actual - clipped) < 0.5 * np.linalg.norm(actual - linear):
            high = linear.max() - actual.max() > actual.min() - linear.min()
            level, wanted = (each.max() if high else each.min() for each in (actual, linear))
            yield Use(
                1 + float(abs(wanted - level) / max(abs(level), 0.1 * found.swings[row])),
                f"{found.names[row]} clips at {show_volts(level)}, where it should reach "
                f"{show_volts(wanted)}",
                _LOWER_SCALE,
            )
            return
