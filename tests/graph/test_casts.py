"""Casts against APyTypes, over every code of small formats, and corners where tools go wrong."""

import itertools
import zlib
from fractions import Fraction

import apytypes as apy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gammahw.engines import oracle
from gammahw.engines.run import run, run_variants
from gammahw.errors import InputError
from gammahw.graph.formats import Format, Quantizer
from gammahw.graph.graph import Graph
from gammahw.graph.lower_fixed import lower_fixed
from gammahw.graph.nodes import dot
from tests.engines.helpers import force

APY_MODES = {
    "floor": apy.QuantizationMode.TRN,
    "ceil": apy.QuantizationMode.TRN_INF,
    "toward-zero": apy.QuantizationMode.TRN_ZERO,
    "half-up": apy.QuantizationMode.RND,
    "half-away": apy.QuantizationMode.RND_INF,
    "half-even": apy.QuantizationMode.RND_CONV,
}
APY_OVERFLOWS = {"saturate": apy.OverflowMode.SAT, "wrap": apy.OverflowMode.WRAP}
ENGINES = ["fixed", "fxpmath"]


def cast_graph(source, target, *modes, shape=(), **options):
    quantizers = {
        "source": Quantizer(Format.parse(source)),
        "target": Quantizer(Format.parse(target), *modes, **options),
    }
    graph = Graph("cast", quantizers)
    graph.output("y", graph.cast("target", graph.input("x", "source", shape)))
    return graph


def dot_graph(source, target, terms, rounding="floor"):
    quantizers = {
        "source": Quantizer(Format.parse(source)),
        "target": Quantizer(Format.parse(target), rounding),
    }
    graph = Graph("dot", quantizers)
    a, b = (graph.input(port, "source", (terms,)) for port in "ab")
    graph.output("y", graph.cast("target", dot(a, b)))
    return graph


@pytest.mark.parametrize("overflow", APY_OVERFLOWS)
@pytest.mark.parametrize("rounding", APY_MODES)
def test_every_code_casts_as_in_apytypes(rounding, overflow, monkeypatch):
    codes = apy.APyFixedArray(list(range(128)), int_bits=3, frac_bits=4)
    values = codes.to_numpy()
    targets = [(i, f) for i, f in itertools.product(range(-2, 7), range(-4, 7)) if i + f >= 2]
    graphs = [cast_graph("Q3.4", f"Q{i}.{f}", rounding, overflow) for i, f in targets]
    wanted = {
        (i, f): codes.cast(int_bits=12, frac_bits=f, quantization=APY_MODES[rounding])
        .cast(int_bits=i, frac_bits=f, overflow=APY_OVERFLOWS[overflow])
        .to_numpy()
        for i, f in targets
    }
    for tuning in ("throughput", "search", "reuse"):
        force(monkeypatch, tuning, 16)
        for target, trace in zip(targets, run_variants(graphs, {"x": values}), strict=True):
            np.testing.assert_array_equal(trace["y"], wanted[target], f"{target}, {tuning}")
    whole = cast_graph("Q3.4", "Q2.1", rounding, overflow, shape=(128,))
    for engine in ENGINES:
        np.testing.assert_array_equal(
            run(whole, {"x": [values]}, engine=engine)["y"][0], wanted[2, 1]
        )


@pytest.mark.parametrize("rounding", APY_MODES)
def test_a_sum_past_32_bits_rounds_in_a_batch_as_in_apytypes(rounding, monkeypatch):
    """Its terms cancel, or add up to the ends of its range, and leave ties and near ties."""
    force(monkeypatch, "throughput", 16)
    codes = np.random.default_rng(0).choice([-32768, 32767, -16384, 0, 1, -1, 2], (2, 3, 4000, 5))
    codes[:, 0, :2] = [[[-32768], [-32768]], [[-32768], [32767]]]
    exact = apy.APyFixedArray.from_array((codes[0] * codes[1]).sum(-1) / 2**30, 5, 30)
    graph = dot_graph("Q1.15", "Q5.15", 5, rounding)
    assert lower_fixed(graph).outputs["y"].op.args[0].args[0].bits > 32
    narrow = all(op.bits <= 32 for op in lower_fixed(graph, tuning="throughput").ops)
    assert narrow == (rounding not in ("toward-zero", "half-away"))
    wanted = exact.cast(int_bits=5, frac_bits=15, quantization=APY_MODES[rounding]).to_numpy()
    got = run(graph, {"a": codes[0] / 2**15, "b": codes[1] / 2**15})["y"]
    np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("a", "b", "wanted"),
    [(2**30 + 1, 2**30 - 1, 536870911), (-1, 1, -1), (-(2**31), -(2**31), 2**31 - 1)],
)
def test_products_past_53_bits_are_exact(engine, a, b, wanted):
    inputs = {"a": [[a / 2**31]], "b": [[b / 2**31]]}
    assert run(dot_graph("Q1.31", "Q1.31", 1), inputs, engine=engine)["y"][0] * 2**31 == wanted


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("source", "terms"), [("Q1.15", 2), ("Q1.31", 2), ("Q1.31", 257)])
def test_a_sum_never_wraps_inside(engine, source, terms):
    full = -np.ones((1, terms))
    assert (
        run(dot_graph(source, "Q10.2", terms), {"a": full, "b": full}, engine=engine)["y"] == terms
    )


@pytest.mark.parametrize("engine", ENGINES)
def test_loading_saturates_and_counts_whatever_the_modes(engine):
    graph = Graph("load", {"input": Quantizer(Format(1, 15), "floor", "wrap")})
    graph.output("y", graph.input("x", "input"))
    samples = [1.0, 2.0**50, -1e300, -1.0, 1.5 * 2.0**-15, 2.5 * 2.0**-15]
    trace = run(graph, {"x": samples}, engine=engine)
    assert list(trace["y"] * 2**15) == [32767, 32767, -32768, -32768, 2, 2]
    assert trace.overflows == {"input": 3}


@given(st.integers(-(2**120), 2**120), st.integers(0, 100), st.sampled_from([0, 0, 1, -1]))
def test_the_oracle_rounds_and_fits_any_width(whole, dropped, nudge):
    value = whole + Fraction(1, 2) + Fraction(nudge, 2 ** (dropped + 2))
    assert oracle.rounded([value], "half-even") == [round(value)]
    assert oracle.rounded([value], "floor") == [whole]
    assert oracle.rounded([value], "toward-zero") == [int(value)]
    form = Format(1, 31)
    assert oracle.fitted([whole], form, "wrap") == [(whole + 2**31) % 2**32 - 2**31]
    assert oracle.fitted([whole], form, "saturate") == [min(max(whole, -(2**31)), 2**31 - 1)]


@pytest.mark.parametrize("engine", ENGINES)
def test_stochastic_rounding_follows_its_documented_generator(engine):
    word, wanted, value = zlib.crc32(b"target") | 1, [], 0.3125
    for _ in range(400):
        wanted.append(np.floor(value + (word >> 16) / 65536))
        word ^= word << 13 & 0xFFFFFFFF
        word ^= word >> 17
        word ^= word << 5 & 0xFFFFFFFF
    graph = cast_graph("Q1.20", "Q4.0", "stochastic")
    np.testing.assert_array_equal(run(graph, {"x": [value] * 400}, engine=engine)["y"], wanted)


@pytest.mark.parametrize("value", [0.3125, -0.3125, 2.0**-8])
def test_stochastic_rounding_has_no_bias(value):
    found = run(cast_graph("Q1.20", "Q4.0", "stochastic"), {"x": np.full(10**6, value)})["y"]
    assert found.mean() == pytest.approx(value, abs=4 * np.sqrt(abs(value)) / 1000)


@pytest.mark.parametrize("rounding", APY_MODES)
def test_error_feedback_keeps_the_running_sum_within_one_lsb(rounding):
    values = Format(1, 12).load(np.random.default_rng(0).uniform(-0.2, 0.9, 5000)) / 4096
    plain, fed = (
        run(cast_graph("Q1.12", "Q4.1", rounding, error_feedback=flag), {"x": values})["y"]
        for flag in (False, True)
    )
    assert np.abs(np.cumsum(fed - values)).max() < 0.5 < np.abs(np.cumsum(plain - values)).max()


@pytest.mark.parametrize(
    ("text", "described"),
    [
        ("Q15", "Q1.15 (16 bits, [-1, 1))"),
        ("uq1.3", "UQ1.3 (4 bits, [0, 2))"),
        ("Q-3.19", "Q-3.19 (16 bits, [-0.0625, 0.0625))"),
        ("Q12.-2", "Q12.-2 (10 bits, [-2048, 2048))"),
    ],
)
def test_formats_are_read_and_echoed(text, described):
    assert Format.parse(text).describe() == described


@given(st.text("UQuq.-0123456789 x\n", max_size=9))
def test_any_spelling_is_a_format_or_a_clear_error(text):
    try:
        form = Format.parse(text)
    except InputError as error:
        assert "not a format" in str(error) or "bits" in str(error)
    else:
        assert Format.parse(str(form)) == form


@given(st.floats(1e-20, 1e20), st.integers(2, 32), st.booleans())
def test_holding_is_the_finest_format_that_fits(peak, bits, signed):
    form = Format.holding(peak, bits, signed=signed)
    assert form.bits == bits
    assert Format(form.integer - 1, form.fraction + 1, signed).max < peak <= form.max
