"""The graph carries networks: a two-layer decimating net with tables, on every engine."""

import numpy as np
import pytest

from gammahw.engines.native import execute, kernel
from gammahw.engines.native.gating import gates
from gammahw.engines.run import run
from gammahw.graph import functions
from gammahw.graph.formats import Format, Quantizer
from gammahw.graph.graph import Graph
from gammahw.graph.nodes import concatenate, dot, enabled, select
from tests.engines.helpers import assert_same

GENERATOR = np.random.default_rng(5)
WEIGHTS = [GENERATOR.normal(0, 0.5, (19, 6)), GENERATOR.normal(0, 0.3, (2, 38))]
FRAMES = GENERATOR.normal(0, 0.6, (5, 24, 3))
FORMATS = {"input": "Q2.8", "weight": "Q2.6", "sum": "Q3.7", "output": "Q1.9"}


def net():
    """Each layer joins two frames into one, so the last speaks once in four."""
    names = ["input", *(f"layer{n}.{part}" for n in (1, 2) for part in list(FORMATS)[1:])]
    quantizers = {name: Quantizer(Format.parse(FORMATS[name.split(".")[-1]])) for name in names}
    graph = Graph("net", quantizers)
    frame, fresh = graph.input("frames", "input", (3,)), None
    for layer, function in (("layer1", functions.tanh), ("layer2", functions.logistic)):
        second = graph.counter(f"{layer}.phase", 2, enable=fresh) > 0
        window = concatenate([graph.delay(f"{layer}.window", frame, enable=fresh), frame])
        fresh = second if fresh is None else second * fresh
        weights = graph.coefficients(layer, f"{layer}.weight", WEIGHTS[layer == "layer2"])
        total = graph.project(weights, window) if layer == "layer1" else dot(weights, window)
        total = graph.cast(f"{layer}.sum", select(fresh, total, 0))
        frame = graph.table(f"{layer}.output", function, total)
    graph.output("scores", frame)
    graph.output("valid", fresh)
    return graph


def by_layers(frames, quantized):
    def held(values, signal):
        form = Format.parse(FORMATS[signal])
        return form.load(values) * form.lsb if quantized else values

    frames = held(frames, "input")
    for weights, function in zip(WEIGHTS, (np.tanh, lambda x: 1 / (1 + np.exp(-x))), strict=True):
        pairs = frames.reshape(len(frames), -1, weights.shape[1])
        frames = held(function(held(pairs @ held(weights, "weight").T, "sum")), "output")
    return frames


@pytest.mark.parametrize("engine", ["float", "fixed", "fxpmath"])
@pytest.mark.parametrize("lane_work", [0, 1 << 30])
def test_streaming_equals_layer_by_layer(engine, lane_work, monkeypatch):
    monkeypatch.setattr(execute, "_LANE_WORK", lane_work)
    trace = run(net(), {"frames": FRAMES}, engine=engine)
    np.testing.assert_array_equal(trace["valid"][0], [0, 0, 0, 1] * 6)
    wanted = by_layers(FRAMES, quantized=engine != "float")
    np.testing.assert_allclose(trace["scores"][:, 3::4], wanted, rtol=0, atol=1e-15)


def test_counters_and_state_agree_with_the_oracle():
    graph, inputs = net(), {"frames": 2 * FRAMES[0, :23]}
    native = run(graph, inputs)
    assert native.overflows["layer1.sum"] > 0
    assert_same(native, run(graph, inputs, engine="fxpmath"))


def test_a_table_in_float_is_its_function():
    graph = Graph("tanh", {})
    x = graph.cast("sum", graph.input("x", "input"))
    graph.output("y", graph.table("output", functions.tanh, x))
    points = np.concatenate([np.linspace(-25, 25, 5001), [-1e9, 1e9]])
    found = run(graph, {"x": points}, engine="float")["y"]
    np.testing.assert_allclose(found, np.tanh(points), rtol=0, atol=1e-15)


@pytest.mark.parametrize("shown", [False, True])
@pytest.mark.parametrize("lane_work", [0, 1 << 30])
def test_a_product_is_skipped_only_where_no_run_uses_it(shown, lane_work, monkeypatch):
    monkeypatch.setattr(execute, "_LANE_WORK", lane_work)
    graph = Graph("gated", {name: Quantizer(Format.parse("Q3.8")) for name in ("x", "w")})
    x = graph.input("x", "x", (3,))
    total = graph.project(graph.coefficients("w", "w", WEIGHTS[0][:, :3]), x)
    graph.output("y", enabled(graph.input("flag", "x") > 0, total, 0))
    if shown:
        graph.output("total", total)
    found = []
    monkeypatch.setattr(kernel, "gates", lambda program: found.append(gates(program)) or found[-1])
    inputs = {"x": FRAMES, "flag": FRAMES[..., 0] - 0.6}
    assert_same(run(graph, inputs), run(graph, inputs, engine="fxpmath"))
    assert len(found[-1]) == (not shown)
