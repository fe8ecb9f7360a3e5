"""The search for bits, on noise that has a closed form."""

from itertools import product

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gammahw.datapaths.gamma_filter import gamma_filter
from gammahw.graph.formats import Format
from gammahw.graph.graph import Graph
from gammahw.studies.wordlength.search import Knob, Search, shortest
from gammahw.studies.wordlength.words import words_of
from tests.studies.wordlength.helpers import quick

NAMES = ("a", "b", "c")
LEAST = dict.fromkeys(NAMES, Format(1, 5))
GRAPH = Graph("three", {})
for name in NAMES:
    GRAPH.output(name, GRAPH.input(name, name))


def noise_of(needs, elsewhere=0.0):
    def used(options):
        bits = np.array([[words[name].fraction for name in NAMES] for words in options])
        return elsewhere + (0.3 * 4.0 ** (np.array(needs) - bits)).sum(axis=1)

    return used


@given(st.lists(st.integers(0, 18), min_size=3, max_size=3))
def test_each_signal_gets_about_the_bits_that_it_needs(needs):
    found = Search(GRAPH, noise_of(needs)).widened(LEAST, NAMES)
    assert noise_of(needs)([found])[0] <= 1
    for name, need in zip(NAMES, needs, strict=True):
        assert 5 <= found[name].fraction <= max(need, 5) + 1


def test_noise_from_elsewhere_stops_the_widening():
    assert Search(GRAPH, noise_of([3, 3, 3], elsewhere=50)).widened(LEAST, NAMES) == LEAST


@given(
    st.lists(st.integers(4, 12), min_size=3, max_size=3),
    st.lists(st.integers(1, 9), min_size=3, max_size=3),
)
def test_the_descent_ends_near_the_cheapest_of_all_formats(needs, costs):
    def prices(options):
        return [
            (sum(c * words[n].bits for c, n in zip(costs, NAMES, strict=True)),)
            for words in options
        ]

    search, knobs = Search(GRAPH, noise_of(needs), prices), [Knob(name) for name in NAMES]
    wide = dict.fromkeys(NAMES, Format(1, 24))
    found = search.descended(
        search.together(wide, search.alone(wide, dict.fromkeys(knobs, 22))), knobs
    )
    near = product(*(range(need - 1, need + 4) for need in needs))
    best = search.passing(
        [{n: Format(1, f) for n, f in zip(NAMES, each, strict=True)} for each in near]
    )[0]
    assert search.passes(found) and search.price(found)[0] <= 1.05 * search.price(best)[0]


@given(st.integers(0, 40))
def test_the_shortest_length_is_the_first_that_passes(need):
    lengths = (8, 10, 12, 14, 16, 20, 24)
    assert shortest(lengths, lambda bits: bits >= need) == next(
        (n for n in lengths if n >= need), None
    )


@given(st.integers(4, 20), st.integers(0, 90))
def test_a_uniform_word_is_found_only_if_it_costs_less_than_asked(need, under):
    found = Search(GRAPH, noise_of([need, 0, 0])).uniform([LEAST], under)
    assert found[:1] == ([dict.fromkeys(NAMES, Format(1, need))] if 3 * (need + 1) < under else [])


def test_a_clamped_signal_keeps_its_fraction_when_all_get_more_range():
    """A word has 32 bits at most, and a floor drags a μ that loses any of them."""
    graph = gamma_filter(quick({"formats.mu": "UQ1.31", "formats.weight": "Q3.29"}))
    words = words_of(graph)
    roomy = Search(graph, list).turned(words, {Knob(name, True): 3 for name in words})
    assert (roomy["mu"], roomy["weight"]) == (Format(1, 31, False), Format(6, 26))
