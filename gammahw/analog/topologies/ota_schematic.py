"""The transistors of one stage of the sky130 ladder, and its bias mirror, as a drawing."""

from gammahw.analog.topologies.components import Component
from gammahw.analog.topologies.ota_devices import PMOS, Chip, Transistor
from gammahw.analog.topologies.schematic import Point, Schematic

_VSS, _ROW = 3.2, 1.9
_MIRROR, _LEFT, _RIGHT = 3.0, 10.0, 15.0


def draw_transistors(schematic: Schematic, chip: Chip, source: Component) -> None:
    """Draw the first stage and the mirror above the ladder."""
    low, middle, pair, top, vdd = (_VSS + _ROW * row for row in range(5))
    tail, first, second, *loads = chip.stage(1)
    centre = (_LEFT + _RIGHT) / 2

    schematic.wire((_MIRROR, vdd), (_RIGHT + 3, vdd))
    schematic.wire((_MIRROR, low), (_RIGHT + 3, low))
    schematic.text((_RIGHT + 3.2, vdd), f"vdd: {chip.supply:g} V above vss", "left")
    schematic.text((_RIGHT + 3.2, low), f"vss: {chip.spec.common_mode:g} V below ground", "left")

    reference = _transistor(schematic, chip.reference, (_MIRROR, top), gate_on_right=True)
    schematic.wire(reference, _transistor(schematic, tail, (centre, top), gate_on_right=False))
    schematic.wire((_MIRROR, top), (reference[0], top), reference)
    schematic.node(reference)
    schematic.node((_MIRROR + 4, reference[1]), "vbias, to every stage")
    schematic.drawing.add(schematic.elements.SourceI().endpoints((_MIRROR, top), (_MIRROR, low)))
    label = f"{source.designator}\n{schematic.rating(source)}"
    schematic.text((_MIRROR - 0.8, (top + low) / 2), label, "right")

    schematic.wire((_LEFT, top), (_RIGHT, top))
    schematic.node(_transistor(schematic, first, (_LEFT, pair), gate_on_right=False), "x0", "left")
    feedback = _transistor(schematic, second, (_RIGHT, pair), gate_on_right=True)
    schematic.wire(feedback, (feedback[0], pair))
    schematic.wire((_RIGHT, pair), (_RIGHT + 3, pair))
    schematic.node((_RIGHT + 3, pair), "x1, to XC1", "right")

    for row, (left, right) in zip((middle, low), (loads[:2], loads[2:]), strict=True):
        gate = _transistor(schematic, left, (_LEFT, row), gate_on_right=True)
        schematic.wire(gate, _transistor(schematic, right, (_RIGHT, row), gate_on_right=False))
        schematic.node((centre, gate[1]))
    schematic.wire((_LEFT, pair), (centre, pair), (centre, low + _ROW / 2))
    joints = [(_MIRROR, top), (centre, vdd), (centre, top), (feedback[0], pair)]
    for joint in (*joints, *((x, y) for x in (_LEFT, _RIGHT) for y in (pair, low))):
        schematic.node(joint)


def _transistor(
    schematic: Schematic, part: Transistor, foot: Point, *, gate_on_right: bool
) -> Point:
    """One transistor from `foot` up by a row, with its name opposite its gate. Returns the gate."""
    x, y = foot[0], foot[1] + _ROW / 2
    side = 1 if gate_on_right else -1
    channel, plate, gate = x + 0.45 * side, x + 0.6 * side, (x + 1.4 * side, y)
    for end in (-1, 1):
        schematic.wire((x, y + end * _ROW / 2), (x, y + end * 0.35), (channel, y + end * 0.35))
    schematic.wire((channel, y - 0.5), (channel, y + 0.5))
    schematic.wire((plate, y - 0.35), (plate, y + 0.35))
    if part.role.model == PMOS:
        bubble = schematic.elements.Dot(open=True, radius=0.11)
        schematic.drawing.add(bubble.at((plate + 0.11 * side, y)).right())
    schematic.wire((plate, y), gate)
    label = f"{part.designator}\n{part.width:g}/{part.length:g}"
    schematic.text((x - 0.15 * side, y), label, "right" if gate_on_right else "left")
    return gate
