"""The parts list of a circuit."""

import csv
import io
from dataclasses import dataclass
from itertools import groupby

from gammahw.analog.topologies.circuit import Circuit
from gammahw.analog.topologies.components import Component
from gammahw.analog.topologies.draws import complete_tolerance
from gammahw.design.values import show_si


@dataclass(frozen=True)
class PartsListRow:
    """`count` equal parts. `value` is in `unit`; a transconductor's is its bias current."""

    names: str
    kind: str
    count: int
    value: float | None = None
    unit: str = ""

    @property
    def shown(self) -> str:
        return "" if self.value is None else show_si(self.value, self.unit)


def parts_list(circuit: Circuit) -> list[PartsListRow]:
    """Every part of one circuit by its reference designator, with equal neighbours on one row."""

    def description(part: Component) -> tuple[str, float | None, str]:
        if part.rating is None:
            return part.kind, None, ""
        return part.kind, float(circuit.value(part.rating)), part.rating.unit

    rows, listed = [], [part for part in circuit.components if part.kind]
    for (kind, value, unit), group in groupby(listed, key=description):
        designators = [part.designator for part in group]
        rows.append(PartsListRow(_abridged(designators), kind, len(designators), value, unit))
    return rows


def bill_of_materials(circuit: Circuit) -> str:
    """The parts of one circuit as CSV, with all that are alike on one row.

    Values are in SI units. The tolerance, in percent, is the one that Monte Carlo takes.
    """
    spreads = complete_tolerance(circuit, strict=False)
    groups: dict[tuple[str, ...], list[str]] = {}
    for part in (part for part in circuit.components if part.kind):
        value = unit = tolerance = ""
        if rating := part.rating:
            value, unit = f"{circuit.value(rating):.6g}", rating.unit.replace("Ω", "ohm")
            spread = rating.spread_key and getattr(spreads, rating.spread_key)
            limit = spread.common + spread.mismatch if spread else 0.0
            if limit or (spread and not circuit.topology.on_chip):  # A chip's is its process's.
                tolerance = f"{100 * limit:.6g}"
        groups.setdefault((part.kind, value, unit, tolerance), []).append(part.designator)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["designators", "quantity", "kind", "value", "unit", "tolerance_percent"])
    writer.writerows([" ".join(names), len(names), *alike] for alike, names in groups.items())
    return text.getvalue()


def _abridged(designators: list[str]) -> str:
    """R1-R4 for three or more that count up from 1, and else each of them."""
    stem = designators[0].removesuffix("1")
    counted = [f"{stem}{number}" for number in range(1, len(designators) + 1)]
    if len(designators) > 2 and designators == counted:
        return f"{designators[0]}-{designators[-1]}"
    return ", ".join(designators)
