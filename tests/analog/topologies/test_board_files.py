"""The bill of materials and the whole schematic have every part of the netlist."""

import csv
import re
from xml.etree import ElementTree

import pytest

from gammahw.analog.topologies.assembly import circuit_netlist
from gammahw.analog.topologies.parts_list import bill_of_materials
from gammahw.analog.topologies.schematic import schematic_svg
from gammahw.analog.topologies.sizing import size_circuit
from tests.analog.helpers import design

WEIGHTS = [0.31, 0.52, 0.77, 1.23, 0.9, 0.11, -0.6]


BOARDS = pytest.mark.parametrize(
    "keys",
    [
        {"topology": "passive"},
        {"topology": "opamp", "source_resistance": 600},
        {"topology": "opamp", "source_resistance": 600, "supply": 3.3},
    ],
    ids=["passive", "split supplies", "one supply"],
)


def board(keys):
    made = design(6, summing="opamp", series="E24", **keys)
    circuit = size_circuit(made.updated({"analog.weights": WEIGHTS, "signal.offset": 1.23}))
    memory = circuit_netlist(circuit).text.partition(".subckt gamma_memory")[2]
    lines = [line.split() for line in memory.splitlines() if re.match("[RCX](?!noise)", line)]
    return circuit, {words[0]: words[-1] for words in lines}


@BOARDS
def test_the_bill_of_materials_is_the_netlists(keys):
    circuit, elements = board(keys)
    rows = list(csv.DictReader(bill_of_materials(circuit).splitlines()))
    listed = {name: row for row in rows for name in row["designators"].split()}
    assert listed.keys() == elements.keys() and "Rt0" in listed
    assert sum(int(row["quantity"]) for row in rows) == len(elements)
    for name in (name for name in listed if name[0] != "X"):
        assert float(listed[name]["value"]) == float(elements[name])
        tolerance = "" if name.startswith("Cd") else {"R": "1", "C": "5"}[name[0]]
        assert listed[name]["tolerance_percent"] == tolerance


@BOARDS
def test_the_schematic_names_every_part(keys):
    circuit, elements = board(keys)
    words = " ".join(ElementTree.fromstring(schematic_svg(circuit)).itertext()).split()
    assert elements.keys() <= set(words)


@pytest.mark.parametrize(
    "keys", [{"memory": "gamma2", "nu": 0.2}, {"memory": "laguerre", "gain": 2}]
)
def test_other_memories_are_drawn_whole(keys):
    made = design(6, 0.1, topology="opamp").updated({f"filter.{k}": v for k, v in keys.items()})
    circuit = size_circuit(made)
    words = " ".join(ElementTree.fromstring(schematic_svg(circuit)).itertext()).split()
    assert {part.designator for part in circuit.components if part.kind} <= set(words)
