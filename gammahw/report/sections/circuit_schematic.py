"""A schematic of the circuit, drawn with schemdraw."""

from itertools import pairwise
from typing import TYPE_CHECKING, Any

from gammahw.analog.topologies.circuit import Circuit
from gammahw.analog.topologies.summing import summed_taps
from gammahw.design.values import show_si
from gammahw.report import style
from gammahw.report.page import Plot

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Point = tuple[float, float]

_MOST_BRANCHES = 4
_WIDTHS = {"buffered": 5.6, "passive": 3.6, "opamp": 6.6, "gm-c": 5.8, "switched-cap": 8.2}


def plot(circuit: Circuit) -> Plot:
    real_sum = "summing" in circuit.parts
    caption = "Parts have the netlist's names. " + (
        "Each tap of the sum has a follower ahead of its resistor."
        if "follower_offset" in circuit.parts
        else "The taps join the sum by name."
        if real_sum
        else "The weighted sum y is ideal."
    )
    size = (9.0, 4.8 if real_sum else 2.0)
    return Plot("circuit-schematic", caption, lambda figure: _draw(figure, circuit), size)


def _draw(figure: "Figure", circuit: Circuit) -> None:
    axes = figure.add_subplot()
    sheet = _Sheet(axes, circuit)
    sheet.ladder()
    if "summing" in circuit.parts:
        sheet.sum()
    sheet.drawing.draw(show=False)
    box = sheet.drawing.get_bbox()
    axes.set(xlim=(box.xmin - 0.8, box.xmax + 0.8), ylim=(box.ymin - 0.2, box.ymax + 0.4))
    axes.set_aspect("equal")
    axes.set_axis_off()


class _Sheet:
    """Parts placed by their coordinates. The ladder runs along y = 0, with the sum below it."""

    def __init__(self, axes: Any, circuit: Circuit) -> None:
        import schemdraw
        from schemdraw import elements

        self.parts, self.circuit = elements, circuit
        self.drawing = schemdraw.Drawing(canvas=axes, show=False)
        self.drawing.config(fontsize=8, lw=1.0, color=style.INK)

    def wire(self, *points: Point) -> None:
        for start, end in pairwise(points):
            self.drawing.add(self.parts.Line().endpoints(start, end))

    def node(self, at: Point, name: str = "", side: str = "top") -> None:
        self.drawing.add(self.parts.Dot(radius=0.06).at(at).right().label(name, loc=side))

    def ground(self, at: Point) -> None:
        self.drawing.add(self.parts.Ground().at(at).right())

    def text(self, at: Point, text: str, halign: str = "center") -> None:
        self.drawing.add(self.parts.Label().at(at).right().label(text, halign=halign))

    def resistor(self, start: Point, length: float, name: str, ohms: float) -> None:
        part = self.parts.Resistor().endpoints(start, (start[0] + length, start[1]))
        self.drawing.add(part.label(f"{name} {show_si(ohms, 'Ω')}"))

    def capacitor(self, x: float, name: str, farads: float) -> None:
        self.drawing.add(self.parts.Capacitor().endpoints((x, 0), (x, -1.9)))
        self.text((x - 0.4, -1.05), f"{name}\n{show_si(farads, 'F')}", "right")
        self.ground((x, -1.9))
        self.node((x, 0))

    def amplifier(self, plus: Point, name: str, *, plus_on_top: bool) -> tuple[Point, Point]:
        """An op-amp by its non-inverting input. Returns its other input and its output."""
        part = self.parts.Opamp().right().anchor("in2").at(plus).scale(0.8)
        placed = self.drawing.add(part.flip() if plus_on_top else part)
        self.text((placed.out.x - 0.3, placed.out.y + 0.6), name)
        return tuple(placed.in1), tuple(placed.out)

    def buffer(self, x: float, end: float, name: str) -> None:
        corners = [(x + 0.5, 0.55), (x + 1.5, 0.0), (x + 0.5, -0.55), (x + 0.5, 0.55)]
        self.wire((x, 0), (x + 0.5, 0))
        self.wire(*corners)
        self.wire((x + 1.5, 0), (end, 0))
        self.text((x + 1.2, 0.7), name)

    def ladder(self) -> None:
        order, x = self.circuit.order, 0.0
        self.node((x, 0), "x0")
        room = 3 if _WIDTHS[self.circuit.spec.topology] > 6 else 4
        taps = range(1, order + 1) if order <= room else [*range(1, room), order]
        for index, tap in enumerate(taps, start=1):
            if tap != index:
                self.drawing.add(self.parts.Line(ls=":").endpoints((x, 0), (x + 1.4, 0)))
                self.node((x := x + 1.4, 0), f"x{tap - 1}")
            x = self.stage(x, tap)
            self.node((x, 0), f"x{tap}")

    def stage(self, x: float, tap: int) -> float:
        """Draw one stage from `x`, and return where it ends."""
        topology = self.circuit.spec.topology
        end = x + _WIDTHS[topology]

        def value(name: str) -> float:
            return float(self.circuit.part(name, tap - 1))

        held = x + 3.2
        if topology == "switched-cap":
            held = x + 5.8
            for phase, start in enumerate((x, x + 2.9), start=1):
                switch = self.parts.Switch().endpoints((start, 0), (start + 2.9, 0))
                self.drawing.add(switch.label(f"φ{phase}"))
            self.capacitor(x + 2.9, f"Cs{tap}", value("sampling"))
        elif topology == "gm-c":
            held = end
            minus, out = self.amplifier((x + 1.2, 0.5), "", plus_on_top=True)
            self.wire((x, 0), (x + 0.7, 0), (x + 0.7, 0.5), (x + 1.2, 0.5))
            self.text((x + 2.4, 1.3), f"B{tap}: gm, {show_si(value('bias'), 'A')}")
            self.follow(minus, out, end)
        else:
            held = end if topology == "passive" else held
            self.resistor((x, 0), held - x, f"R{tap}", value("resistance"))
        self.capacitor(held, f"C{tap}", value("capacitance"))
        if topology == "opamp":
            self.wire((held, 0), (held, 0.5), (held + 1.0, 0.5))
            self.follow(*self.amplifier((held + 1.0, 0.5), f"X{tap}", plus_on_top=True), end)
        elif held != end:
            self.buffer(held, end, f"E{tap}")
        return end

    def follow(self, minus: Point, out: Point, end: float) -> None:
        """Feed an amplifier's output back to its inverting input, and on to the tap."""
        left, right = minus[0] - 0.3, out[0] + 0.2
        self.wire(minus, (left, minus[1]), (left, -1.3), (right, -1.3), (right, 0))
        self.wire(out, (end, 0))
        self.node((right, 0))

    def sum(self) -> None:
        positive, negative = summed_taps(self.circuit)
        x, y = 0.6, -6.0
        if positive:
            x = self.summer((x, y), positive, "p", 0, 0)
            link = float(self.circuit.part("feedback", 1))
            self.wire((x, y - 0.5), (x + 0.6, y - 0.5), (x + 0.6, y), (x + 2.0, y))
            self.resistor((x := x + 2.0, y), 3.6, "Rlink", link)
        self.summer((x, y), negative, "y", 2, 1 if positive else 0)

    def summer(self, at: Point, taps: list[int], output: str, feedback: int, first: int) -> float:
        """An inverting summer whose branches start `first` rows below `at`. Returns its end."""
        x, y = at
        junction = x + 3.6
        many = len(taps) > _MOST_BRANCHES
        shown: list[int | None] = [*taps[:2], None, taps[-1]] if many else list(taps)
        for row, tap in enumerate(shown, start=first):
            level = y - 1.2 * row
            if tap is None:
                self.text((x + 1.8, level + 0.2), f"{len(taps) - 3} more")
                continue
            self.node((x, level), f"x{tap}", "left")
            self.resistor((x, level), 3.6, f"Rw{tap}", float(self.circuit.part("summing", tap)))
            if row:
                self.wire((junction, y), (junction, level))
        plus = (junction + 1.4, y - 1.0)
        minus, out = self.amplifier(plus, f"X{output}", plus_on_top=False)
        end = junction + 3.8
        self.wire((junction, y + 1.4), (junction, y), (minus[0], y))
        self.wire(plus, (plus[0] - 0.4, plus[1]))
        self.ground((plus[0] - 0.4, plus[1]))
        ohms = float(self.circuit.part("feedback", feedback))
        self.resistor((junction, y + 1.4), end - junction, f"Rf{output}", ohms)
        self.wire((end, y + 1.4), (end, out[1]), out)
        self.node((junction, y))
        self.node((end, out[1]), output, "bottom")
        return end
