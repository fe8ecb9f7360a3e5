"""Generated C against the native engine, under the sanitizers and with warnings as errors."""

import re
from itertools import product

import pytest

from gammahw.codegen.c.helpers import helpers
from gammahw.codegen.c.printer import print_code
from gammahw.codegen.c.words import Words, narrowest, number
from gammahw.codegen.ports import Hardware
from gammahw.datapaths.gamma_filter import gamma_filter
from gammahw.files import write_files
from gammahw.hwverify.target import load_target
from gammahw.hwverify.vectors import Vectors, loaded, respond
from tests.codegen.c.helpers import SANITIZERS, build_and_run, run_self_tests
from tests.engines.helpers import TRACED, expected_trace, vector_design
from tests.graph.random_graphs import RandomGraph
from tests.hwverify.helpers import random_hardware, random_network, random_vectors, without_comments
from tests.memories.test_bits import NAMES, varied

long = pytest.mark.long


def random_graph(seed):
    return Hardware(RandomGraph(seed).graph)


def other_memory(seed):
    """A Laguerre or gamma II filter, most with a bulk delay."""
    design = varied(NAMES[seed // 2 % len(NAMES)], seed, remedies=seed % 5 > 0)
    return Hardware(gamma_filter(design))


def cases(make, seeds):
    return {f"seed{seed}": (each := make(seed), random_vectors(each, seed)) for seed in seeds}


@pytest.mark.parametrize(
    ("make", "seeds"),
    [
        (random_graph, [*range(6), 273]),
        (random_hardware, range(2)),
        (other_memory, [1, 2]),
        (random_network, range(1, 4)),
        pytest.param(random_graph, range(100, 400), marks=long),
        pytest.param(random_hardware, range(1000, 1300), marks=long),
        pytest.param(other_memory, range(100, 200), marks=long),
        pytest.param(random_network, range(100, 160), marks=long),
    ],
)
def test_no_bit_differs_under_the_sanitizers(make, seeds, tmp_path):
    run_self_tests(tmp_path, cases(make, seeds))


@long
@pytest.mark.parametrize("make", [random_graph, random_hardware, random_network])
def test_optimized_code_is_the_same_and_draws_no_warning(make, tmp_path):
    run_self_tests(tmp_path, cases(make, range(30)), ["-O2"])


def test_the_shipped_vectors_come_out_of_the_c(tmp_path):
    found = {}
    for name in TRACED:
        hardware, table = load_target(vector_design(name)).hardware, expected_trace(name)
        vectors = Vectors.joined([loaded(hardware, {"u": table["u"], "d": table["d"]})])
        y = respond(hardware, vectors).outputs["out_y"][:, 0]
        assert (hardware.ports["out_y"].values(y) == table["output"]).all()
        found[name.replace("-", "_") + "_filter"] = hardware, vectors
    run_self_tests(tmp_path, found, ())


def test_wide_arithmetic_equals_pythons(tmp_path):
    words = Words(128)
    values = [0, -1, 2**64 - 1, -(3**70), 5**50, -(2**127)]
    claims = []

    def wide(value):
        return f"(wide){number(value, words.wide)}"

    for a, b in product(values, repeat=2):
        for name, exact in {"add": a + b, "sub": a - b, "mul": a * b}.items():
            claims.append(f"same(wide_{name}({wide(a)}, {wide(b)}), {wide(exact)})")
        claims.append(f"wide_less({wide(a)}, {wide(b)}) == {int(a < b)}")
    for a, places in product(values, (0, 1, 32, 45, 127, 300)):
        claims.append(f"same(wide_shift({wide(a)}, {places}), {wide(a << places)})")
        claims.append(f"same(wide_shift({wide(a)}, {-places}), {wide(a >> places)})")
    claims += [f"wide_bit_length({wide(a)}) == {a.bit_length()}" for a in values if a >= 0]
    main = [
        "static bool same(wide a, wide b) { return !memcmp(&a, &b, sizeof a); }",
        "int main(void) {",
        *(f"assert(({claim}));" for claim in claims),
        "}",
    ]
    heads = [f"#include <{name}.h>" for name in ("assert", "stdbool", "stdint", "string")]
    write_files(tmp_path, {"wide.c": "\n".join([*heads, *helpers(main, words), *main, ""])})
    assert build_and_run(tmp_path, ["wide.c"], "-fsanitize=undefined", SANITIZERS[1]) == ""


@pytest.mark.parametrize(
    ("low", "high", "name"),
    [
        (-128, 127, "int8_t"),
        (0, 255, "uint8_t"),
        (-1, 128, "int16_t"),
        (0, 2**32 - 1, "uint32_t"),
        (-1, 2**31, "int64_t"),
    ],
)
def test_the_narrowest_type(low, high, name):
    assert narrowest(low, high).name == name


def test_the_benchmark_is_plain_c_of_one_length_at_every_order():
    def source(order):
        design = vector_design("benchmark").updated({"filter.order": order, "filter.weights": None})
        return print_code(load_target(design).hardware).source

    short, deep = map(without_comments, (source(8), source(200)))
    assert len(short.split(";")) == len(deep.split(";"))
    assert not re.search(r"\b(float|double|malloc|wide)\b", short)
    assert re.findall(r"int64_t (\w+) =", short) == ["output_exact", "gradient_exact"]


def test_a_decimated_layer_runs_only_when_it_is_due():
    hardware = next(each for seed in range(1, 20, 2) if (each := random_network(seed)).decimates)
    step = print_code(hardware).source.partition("_step(")[2]
    assert re.search(r"\n    if \(layer\d_valid\) \{\n(        .*\n|\n)+?.*_WEIGHT\[", step)
