"""Roles come from a graph's structure, and formats can be swapped without a rebuild."""

import numpy as np

from gammahw.engines.run import run, run_variants
from gammahw.graph.cost import cost, costs
from gammahw.graph.formats import Format, Quantizer
from gammahw.graph.graph import Graph
from gammahw.graph.nodes import concatenate, dot, select
from gammahw.graph.signals import SignalInfo


def quantizers(bits):
    return {name: Quantizer(Format(2, bits - 2)) for name in "abcdefgh"}


def lms(formats):
    """Its signals have letters for names, so that no name can give a role away."""
    graph = Graph("lms", formats)
    u, d = graph.input("u", "a", offset=0.25), graph.input("d", "b", idle=True)
    w = graph.parameter("w", "c", [0.1, 0.2, 0.3], bounds=(-1, 1), variable=True)
    pole = graph.parameter("pole", "d", 0.3, variable=False)
    taps = graph.register("taps", "e", np.zeros(2))
    x = concatenate([u, taps])
    graph.assign(taps, graph.add(taps, pole * (x[:-1] - taps)))
    y = graph.cast("g", dot(graph.cast("f", w), x))
    learned = graph.add(w, (graph.cast("h", d - y) * x).times_power_of_two(0.25))
    loaded = graph.clamp(w, graph.input("load_w", "c", (3,), idle=True))
    graph.assign(w, select(graph.control("load"), loaded, learned))
    for name, node in {"output": y, "x": x, "w": w}.items():
        graph.output(name, node)
    return graph


def test_roles():
    graph = lms({})
    assert list(graph.signals.items()) == [
        ("a", SignalInfo("port", False, False, None, 1, None, ("x",))),
        ("b", SignalInfo("port", False, True, None, 1, None, ())),
        ("c", SignalInfo("coefficient", True, False, None, 3, (-1, 1), ("w",))),
        ("d", SignalInfo("coefficient", False, False, None, 1, None, ())),
        ("e", SignalInfo("state", False, False, None, 2, None, ("x",))),
        ("f", SignalInfo("operand", False, False, "c", 3, None, ())),
        ("g", SignalInfo("operand", False, False, None, 1, None, ("output",))),
        ("h", SignalInfo("operand", False, True, None, 1, None, ())),
    ]
    assert list(graph.parameters) == ["w", "pole"]
    assert list(graph.registers) == ["w", "taps"]
    assert (graph.inputs["u"].offset, graph.inputs["d"].idle) == (0.25, True)


def test_swapped_formats_equal_a_rebuild():
    inputs = dict(zip("ud", np.random.default_rng(0).uniform(-1, 1, (2, 40)), strict=True))
    original, widths = lms(quantizers(16)), (6, 9)
    copies = [original.with_quantizers(quantizers(bits)) for bits in widths]
    together = run_variants(copies, inputs)
    for bits, swapped, trace, price in zip(widths, copies, together, costs(copies), strict=True):
        rebuilt = lms(quantizers(bits))
        expected = run(rebuilt, inputs)["output"]
        assert not np.array_equal(expected, run(original, inputs)["output"])
        assert np.array_equal(trace["output"], expected)
        assert np.array_equal(run(swapped, inputs, engine="fxpmath")["output"], expected)
        assert price == cost(rebuilt)
        assert swapped.structure(fixed=True) == rebuilt.structure(fixed=True)
