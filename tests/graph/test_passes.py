"""Views, rates, simplification and equations: what is read off a graph and its program."""

from fractions import Fraction

import numpy as np
import pytest

from gammahw.engines.run import run
from gammahw.graph import nodes, ops
from gammahw.graph.cost import cost
from gammahw.graph.equations import equations
from gammahw.graph.formats import Format, Quantizer
from gammahw.graph.graph import Graph
from gammahw.graph.lower_fixed import lower_fixed
from gammahw.graph.nodes import concatenate, enabled, select
from gammahw.graph.simplify import simplify

FORMATS = {
    "x": Quantizer(Format(1, 7)),
    "w": Quantizer(Format(1, 7)),
    "wide": Quantizer(Format(9, 7)),
}


@pytest.mark.parametrize(
    "arrange",
    [
        lambda a, join: a[1:, ::-2][..., 1],
        lambda a, join: a.transpose(2, 0, 1).reshape(-1)[5:],
        lambda a, join: a[:, [2, 0, 2]],
        lambda a, join: join([a, a[:, :1]], 1),
        lambda a, join: join([a[..., 2:], a], -1).sum(0),
        lambda a, join: a[0, 0] * a[:, None, 1, :1].sum(1),
    ],
)
def test_rearranging_follows_numpy(arrange):
    graph, samples = Graph("views", {}), np.arange(24.0).reshape(1, 2, 3, 4)
    graph.output("y", arrange(graph.input("u", "x", (2, 3, 4)), concatenate))
    found = run(graph, {"u": samples}, engine="float")["y"][0]
    np.testing.assert_array_equal(found, arrange(samples[0], np.concatenate))


def test_slices_of_slices_are_one_view():
    u = Graph("views", {}).input("u", "x", (4, 6))
    view = u[1:].transpose()[::2]
    assert isinstance(view, nodes.View) and view.args == (u,)
    assert (view.shape, view.rule.offset, view.rule.strides) == ((3, 3), 6, (2, 6))


def test_multiplications_follow_the_rates():
    graph = Graph("rates", FORMATS)
    u, matrix = graph.input("u", "x", (5,)), graph.coefficients("w", "w", np.full((4, 5), 0.7))
    third = graph.decimate("third", 3)
    sixth = graph.decimate("sixth", 2, enable=third)
    assert sixth.rate == Fraction(1, 6)
    shared = graph.project(matrix, u)
    graph.output("slow", graph.cast("x", enabled(sixth, shared * u[0])))
    graph.output("held", graph.delay("held", graph.cast("wide", shared), enable=third))
    graph.output("fast", graph.cast("x", u * u, name="square"))
    assert cost(graph).multipliers == 29
    assert cost(graph).multiplications == pytest.approx(20 / 3 + 4 / 6 + 5)
    assert run(graph, {"u": np.ones((60, 5)) / 2})["slow"].any(axis=1).sum() == 10


def test_simplification_leaves_only_the_peak_of_what_cannot_act():
    graph = Graph("idle", FORMATS)
    u = graph.input("u", "x")
    one = graph.constant(3) - 2
    graph.output("y", graph.cast("wide", select(u < 5, u * one, -u)))
    before = lower_fixed(graph)
    kinds = [type(op) for op in before.ops]
    assert [type(op) for op in simplify(before).ops] == [ops.Input, ops.Peak]
    assert [type(op) for op in before.ops] == kinds and ops.Fit in kinds
    trace = run(graph, {"u": [0.25, -0.75]})
    assert (trace.peaks["wide"], trace.overflows["wide"]) == (0.75, 0)


def test_equations():
    graph = Graph("leaky", FORMATS)
    u, d = graph.input("u", "x"), graph.input("d", "x", offset=0.5)
    w = graph.parameter("w", "w", [0, 0], bounds=(-0.5, 0.5), variable=True)
    late = graph.delay_line("late", u, 100)
    x = graph.scan("x", "x", late, 2, lambda previous: graph.cast("x", -(previous - w)))
    e = graph.cast("wide", d - (w[::-1] * x).sum(), name="e")
    change = (e * x).times_power_of_two(0.25) - w * 0.125
    graph.assign(w, graph.add(w, change), enable=graph.control("learn"))
    graph.output("output", e)
    assert equations(graph) == [
        "late = u delayed by 100",
        "x_previous = [late, x[:-1]]",
        "x = Q(-(x_previous - w))",
        "e = Q((d - 0.5) - sum(w[::-1] * x))",
        "w <= learn ? clamp(w + R(2^-2 * e * x - w * 0.125), -0.5, 0.5) : w",
        "output = e",
    ]
