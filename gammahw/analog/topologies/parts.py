"""The parts list of a circuit, with the names that its netlist uses."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from gammahw.analog.spice.library import vendor_part
from gammahw.analog.topologies.circuit import Circuit
from gammahw.analog.topologies.summing import summed_taps
from gammahw.design.values import show_si

_STAGE_PARTS = {
    "resistance": ("R", "resistor", "Ω"),
    "sampling": ("Cs", "capacitor", "F"),
    "capacitance": ("C", "capacitor", "F"),
    "bias": ("B", "transconductor", "A"),
}


@dataclass(frozen=True)
class Part:
    """`count` equal parts. `value` is in `unit`; a transconductor's is its bias current."""

    names: str
    kind: str
    count: int
    value: float | None = None
    unit: str = ""

    @property
    def shown(self) -> str:
        return "" if self.value is None else show_si(self.value, self.unit)


def parts_list(circuit: Circuit) -> list[Part]:
    """Every part of one circuit, with equal neighbours on one line."""
    rows = []
    for (kind, value, unit), group in groupby(_each_part(circuit), key=lambda part: part[1:]):
        names = [part[0] for part in group]
        in_a_row = len(names) > 2 and names[-1].endswith(str(len(names))) and names[0][-1] == "1"
        listed = f"{names[0]}-{names[-1]}" if in_a_row else ", ".join(names)
        rows.append(Part(listed, kind, len(names), value, unit))
    return rows


def _each_part(circuit: Circuit) -> Iterator[tuple[str, str, float | None, str]]:
    parts, taps = circuit.parts, range(1, circuit.order + 1)
    opamp = "op-amp" if circuit.modelled else f"op-amp {vendor_part(circuit.opamp).name}"
    for key, (prefix, kind, unit) in _STAGE_PARTS.items():
        if key in parts:
            yield from ((f"{prefix}{k}", kind, float(parts[key][k - 1]), unit) for k in taps)
    if circuit.clocked:
        for phase, side in enumerate("ab", start=1):
            yield from ((f"S{side}{k}", f"switch on phi{phase}", None, "") for k in taps)
    if "gain" in parts:
        yield from ((f"E{k}", "ideal buffer", None, "") for k in taps)
    if "gbw" in parts:
        yield from ((f"X{k}", opamp, None, "") for k in taps)
    if "summing" not in parts:
        return
    positive, negative = summed_taps(circuit)
    summed = sorted(positive + negative)
    yield from ((f"Rw{k}", "resistor", float(parts["summing"][k]), "Ω") for k in summed)
    for name, value in zip(("Rfp", "Rlink", "Rfy"), parts["feedback"], strict=True):
        if positive or name == "Rfy":
            yield name, "resistor", float(value), "Ω"
    followers = [f"Xf{k}" for k in summed if k and "follower_offset" in parts]
    yield from ((name, opamp, None, "") for name in [*followers, *["Xp"] * bool(positive), "Xy"])
