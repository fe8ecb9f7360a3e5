"""The circuit's schematic as a figure."""

from typing import TYPE_CHECKING

from gammahw.analog.topologies.circuit import Circuit
from gammahw.analog.topologies.schematic import Schematic, surroundings
from gammahw.report import style
from gammahw.report.page import Plot

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot(circuit: Circuit) -> Plot:
    caption = f"Parts have the netlist's names. {circuit.summer.caption}"
    if circuit.has_opamps:
        caption += f" {surroundings(circuit)}"
    ahead = circuit.input_stage.height if circuit.input_stage else 0.0
    size = (9.0, ahead + circuit.topology.height + circuit.summer.height)
    return Plot("circuit-schematic", caption, lambda figure: _draw(figure, circuit), size)


def _draw(figure: "Figure", circuit: Circuit) -> None:
    axes = figure.add_subplot()
    schematic = Schematic(axes, circuit, style.INK)
    schematic.draw_circuit()
    schematic.drawing.draw(show=False)
    box = schematic.drawing.get_bbox()
    axes.set(xlim=(box.xmin - 0.8, box.xmax + 0.8), ylim=(box.ymin - 0.2, box.ymax + 0.4))
    axes.set_aspect("equal")
    axes.set_axis_off()
