import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gammahw.datapaths.gamma_filter import gamma_filter
from gammahw.graph.cost import cost, costs
from gammahw.graph.formats import Format, Quantizer
from gammahw.graph.functions import tanh
from gammahw.graph.graph import Graph
from tests.studies.wordlength.helpers import roomy, uniform


def priced(bits=15, changes=None):
    return cost(gamma_filter(uniform(roomy(), bits).updated(changes or {})))


def test_uniform_words_cost_what_the_equations_say():
    # 15 products of two words, and 8 of μ with a difference, which is a bit wider.
    assert (priced().multipliers, priced().area) == (23, 15 * 15 * 15 + 8 * 15 * 16)
    assert priced().area == 5295
    assert priced().register_bits == 15 * (1 + 5 + 4 + 4)


@pytest.mark.parametrize(
    ("changes", "multipliers"),
    [
        ({"adapt.gradient": "tap"}, 20),
        ({"adapt.gradient": "last-tap"}, 17),
        ({"adapt.weights": "sign-error"}, 18),
        ({"adapt.weights": "sign-sign", "adapt.mu": "sign-sign"}, 17),
        ({"adapt.normalize": True, "adapt.level_min": 2.0**-10, "formats.level": "UQ1.19"}, 24),
    ],
)
def test_signs_and_small_constants_take_no_multiplier(changes, multipliers):
    assert priced(15, changes).multipliers == multipliers


def test_remedies_pay_for_their_registers():
    plain = priced()
    dithered = priced(15, {"formats.mu.rounding": "stochastic"})
    fed_back = priced(15, {"formats.tap.error_feedback": True})
    assert dithered.register_bits - plain.register_bits == 32
    # Each tap keeps the 14 bits that μ's fraction adds to its increment, and a sign.
    assert fed_back.register_bits - plain.register_bits == 4 * 15
    assert dithered.area == fed_back.area == plain.area


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(4, 20), st.integers(4, 20), st.integers(0, 2))
def test_each_element_of_the_line_is_paid_for_at_its_own_width(first, tap, delay):
    keys = {"formats.input": f"Q2.{first}", "formats.tap": f"Q1.{tap}", "adapt.delay": delay}
    x0, xk = first + 2, tap + 1
    drops = (max(first, tap) + 3) + 3 * (xk + 1)
    expected = 2 * 15 * (x0 + 4 * xk) + 15 * drops + 4 * 15 * 16 + 5 * 15 * 15
    assert priced(15, keys).area == expected
    assert priced(15, keys).register_bits == 150 + 4 * xk + delay * (30 + x0 + 4 * xk)


def test_an_operand_finer_than_its_register_pays_for_no_zeros():
    finer = {"formats.weight": "Q3.11", "formats.weight_operand": "Q3.13"}
    assert priced(15, finer).area == priced(15, finer | {"formats.weight_operand": "Q3.11"}).area


def test_each_element_pays_for_its_table():
    graph = Graph("units", {"sum": Quantizer(Format(3, 3)), "unit": Quantizer(Format(1, 7))})
    address = graph.cast("sum", graph.input("u", "sum", (5,)))
    graph.output("units", graph.table("unit", tanh, address))
    assert cost(graph).table_bits == 5 * 64 * 8


def test_variants_together_cost_what_they_do_alone():
    designs = [uniform(roomy({"adapt.gradient": g}), n) for g in ("tap", "ladder") for n in (6, 19)]
    graphs = list(map(gamma_filter, designs))
    assert costs(graphs) == [cost(graph) for graph in graphs]


def test_a_projection_has_a_multiplier_for_each_coefficient():
    graph = Graph("layer", {name: Quantizer(Format(1, 7)) for name in ("in", "weight")})
    matrix = graph.coefficients("matrix", "weight", np.full((3, 5), -0.9))
    graph.output("sums", graph.project(matrix, graph.input("u", "in", (5,))))
    assert (cost(graph).multipliers, cost(graph).area) == (15, 15 * 8 * 8)
