"""The error as a port, and as the updates see it."""

from collections.abc import Mapping

from gammahw.design import Design
from gammahw.design.formats import ERROR_OPERAND
from gammahw.graph.formats import MAX_BITS, Format
from gammahw.graph.graph import Graph
from gammahw.graph.nodes import Node


def error_operand(design: Design, error: Node) -> Node:
    """The error for the updates: narrowed if the design names `error_operand`, else the port's."""
    return error.graph.cast(ERROR_OPERAND, error) if design.formats.names(ERROR_OPERAND) else error


def with_error_operand(design: Design) -> Design:
    """The same bits, with a format of its own for the error that the updates see."""
    if design.formats[ERROR_OPERAND].format or not design.formats["error"].format:
        return design
    return design.with_formats({ERROR_OPERAND: design.formats.quantizers()["error"].format})


def error_port(graph: Graph, formats: Mapping[str, Format], least_integer: int) -> Format:
    """The format of an `error` that spans the desired signal, in the steps of the output."""
    desired = formats[str(graph.inputs["d"].signal)]
    output = formats[str(graph.outputs["output"].signal)]
    integer = max(desired.integer + (not desired.signed), least_integer)
    return Format(integer, min(max(output.fraction, 2 - integer), MAX_BITS - integer))
