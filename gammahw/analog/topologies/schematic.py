"""The symbols from which a topology draws its schematic, with schemdraw."""

from itertools import pairwise
from typing import Any

from gammahw.analog.topologies.circuit import Circuit
from gammahw.analog.topologies.components import Component
from gammahw.design.values import show_si

Point = tuple[float, float]


class Schematic:
    """A drawing of `circuit` on Matplotlib `axes`, with parts placed by their coordinates.

    The memory runs along y = 0, with the sum below it. For a symbol that has no method here, add
    one of schemdraw's `elements` to `drawing`. Unless it is `whole`, like parts may be left out to
    fit a page.
    """

    def __init__(self, axes: Any, circuit: Circuit, colour: str, *, whole: bool = False) -> None:
        import schemdraw
        from schemdraw import elements

        self.elements, self.circuit, self.whole = elements, circuit, whole
        self.drawing = schemdraw.Drawing(canvas=axes, show=False)
        self.drawing.config(fontsize=8, lw=1.0, color=colour)

    def rating(self, part: Component) -> str:
        """A part's value with its unit."""
        if part.rating is None:
            return ""
        return show_si(float(self.circuit.value(part.rating)), part.rating.unit)

    def wire(self, *points: Point) -> None:
        for start, end in pairwise(points):
            self.drawing.add(self.elements.Line().endpoints(start, end))

    def dotted(self, start: Point, end: Point) -> None:
        self.drawing.add(self.elements.Line(ls=":").endpoints(start, end))

    def node(self, at: Point, name: str = "", side: str = "top") -> None:
        self.drawing.add(self.elements.Dot(radius=0.06).at(at).right().label(name, loc=side))

    def ground(self, at: Point) -> None:
        self.drawing.add(self.elements.Ground().at(at).right())

    def signal_ground(self, at: Point) -> None:
        """Ground, or on one supply the reference."""
        if self.circuit.spec.supply:
            self.node(at, self.circuit.ground, "bottom")
        else:
            self.ground(at)

    def text(self, at: Point, text: str, halign: str = "center") -> None:
        self.drawing.add(self.elements.Label().at(at).right().label(text, halign=halign))

    def resistor(
        self, part: Component, start: Point, length: float, trim: Component | None = None
    ) -> None:
        """A resistor that runs to the right, with any `trim` that is in series named below it."""
        symbol = self.elements.Resistor().endpoints(start, (start[0] + length, start[1]))
        if trim is not None:
            symbol.label(f"+ {trim.designator} {self.rating(trim)}", loc="bottom")
        self.drawing.add(symbol.label(f"{part.designator} {self.rating(part)}"))

    def switch(self, label: str, start: Point, length: float) -> None:
        """A switch that runs to the right."""
        symbol = self.elements.Switch().endpoints(start, (start[0] + length, start[1]))
        self.drawing.add(symbol.label(label))

    def shunt_capacitor(self, part: Component, x: float, y: float = 0.0) -> None:
        """A capacitor from (`x`, `y`) down to ground."""
        self.drawing.add(self.elements.Capacitor().endpoints((x, y), (x, y - 1.9)))
        self.text((x - 0.4, y - 1.05), f"{part.designator}\n{self.rating(part)}", "right")
        self.ground((x, y - 1.9))
        self.node((x, y))

    def buffer(self, part: Component, start: float, end: float) -> None:
        """A buffer along y = 0."""
        back, tip = start + 0.5, start + 1.5
        self.wire((start, 0), (back, 0))
        self.wire((back, 0.55), (tip, 0.0), (back, -0.55), (back, 0.55))
        self.wire((tip, 0), (end, 0))
        self.text((start + 1.2, 0.7), part.designator)

    def amplifier(self, label: str, plus: Point, *, plus_on_top: bool) -> tuple[Point, Point]:
        """An amplifier placed by its non-inverting input. Returns its other input and output."""
        symbol = self.elements.Opamp().right().anchor("in2").at(plus).scale(0.8)
        placed = self.drawing.add(symbol.flip() if plus_on_top else symbol)
        self.text((placed.out.x - 0.3, placed.out.y + 0.6), label)
        return tuple(placed.in1), tuple(placed.out)

    def follower(self, label: str, x: float, end: float, y: float = 0.0) -> None:
        """An amplifier with its input 0.5 above (`x`, `y`), fed back and led to `end`."""
        minus, out = self.amplifier(label, (x, y + 0.5), plus_on_top=True)
        left, right = minus[0] - 0.3, out[0] + 0.2
        self.wire(minus, (left, minus[1]), (left, y - 1.3), (right, y - 1.3), (right, y))
        self.wire(out, (end, y))
        self.node((right, y))

    def draw_circuit(self) -> None:
        """The input stage, the memory and the sum, under a line on what lies around them."""
        circuit = self.circuit
        if circuit.input_stage:
            circuit.input_stage.draw(self)
        circuit.topology.draw(self)
        circuit.summer.draw(self)
        if self.whole and circuit.has_opamps:
            self.text((0, self.drawing.get_bbox().ymax + 0.8), surroundings(circuit), "left")


def surroundings(circuit: Circuit) -> str:
    """The supplies of a circuit's op-amps, its source and its load, in words."""
    spec, (low, high) = circuit.spec, circuit.opamp.rails
    supplies = (
        f"vpos = {spec.supply:g} V and ground" if spec.supply else f"{high:+g} V and {low:+g} V"
    )
    text = f"The op-amps run on {supplies}."
    if spec.source_resistance:
        text += f" The source has {show_si(spec.source_resistance, 'Ω')}."
    loads = ((spec.load_resistance, "Ω"), (spec.load_capacitance, "F"))
    if shown := [show_si(value, unit) for value, unit in loads if value]:
        text += f" y drives {' and '.join(shown)} to ground."
    return text


def schematic_svg(circuit: Circuit) -> str:
    """The schematic of one circuit with every part on it, as SVG."""
    schematic = Schematic("svg", circuit, "black", whole=True)
    schematic.drawing.config(bgcolor="white", font="Arial, sans-serif", margin=1.0)
    schematic.draw_circuit()
    return str(schematic.drawing.get_imagedata("svg").decode())
