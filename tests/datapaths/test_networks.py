"""The networks' graphs against what does not come from them: NumPy, APyTypes, C and fxpmath."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gammahw
from benchmarks.networks_rival import ApyMsdnn, c_loop
from gammahw.datapaths.network import NetworkCore, as_port, signal_names
from gammahw.datapaths.network_variants import run_designs
from gammahw.datapaths.stage_costs import stage_costs
from gammahw.design.model import Model, Scaling
from gammahw.engines.run import run
from gammahw.errors import InputError
from gammahw.networks.forward import forward
from gammahw.networks.online import learn_online
from gammahw.studies.derive import complete
from tests.datapaths.helpers import ONLINE, random_model, random_net
from tests.engines.helpers import assert_same

seeds = st.integers(0, 2**32)
few = settings(max_examples=12)
STEPS = {"weight_step": 2**-4, "mu_step": 2**-3, "mu_min": 2**-8, "mu_max": 1.0}


def frames(model, runs=2, channels=None):
    network = model.network
    shape = runs, network.stride * -(-20 // network.stride), channels or network.inputs
    return np.random.default_rng(shape).normal(0, 1, shape)


def outputs(design, model, u, engine):
    graph, stride = NetworkCore.of(model).graph(design), model.network.stride
    trace = run(graph, {"u": as_port(u)}, engine=engine, record=["output"], every=stride)
    return trace["output"].reshape(len(u), -1, model.network.outputs)


@few
@given(seeds, st.sampled_from(["msdnn", "focused"]))
def test_float_equals_the_layered_model(seed, kind):
    design, model = random_net(seed, kind)
    u = frames(model)
    wanted = forward(model.network, model.arrays, u).signals["output"]
    np.testing.assert_allclose(outputs(design, model, u, "float"), wanted, rtol=0, atol=1e-12)


@settings(max_examples=20)
@given(seeds)
def test_the_msdnn_has_the_bits_of_apytypes(seed):
    design, model = random_net(seed, "msdnn")
    u = frames(model)
    np.testing.assert_array_equal(outputs(design, model, u, "fixed"), ApyMsdnn(design, model)(u))


@few
@given(seeds, st.sampled_from([("lms", "lms"), ("lms", "off"), ("off", "lms")]))
def test_float_learning_equals_the_numpy_rule(seed, rules):
    design, model = random_net(seed, "focused", adapt=STEPS | {"weights": rules[0], "mu": rules[1]})
    u, d = frames(model, 1), frames(model, 1, model.network.outputs)[:, ::-1]
    arrays = {name: array[None].copy() for name, array in model.arrays.items()}
    steps = {"weight_step": 2**-4 * (rules[0] == "lms"), "mu_step": 2**-3 * (rules[1] == "lms")}
    wanted = learn_online(model.network, arrays, u, d, **steps)
    trace = run(
        NetworkCore.of(model).graph(design), {"u": as_port(u), "d": as_port(d)}, engine="float"
    )
    np.testing.assert_allclose(trace["output"], as_port(wanted), rtol=1e-9, atol=1e-12)
    assert set(trace.state) & set(arrays)
    for name in set(trace.state) & set(arrays):
        np.testing.assert_allclose(trace.state[name].ravel(), arrays[name].ravel(), atol=1e-10)


@few
@given(seeds, st.sampled_from(["msdnn", "frozen", "online"]))
def test_native_code_equals_fxpmath_in_every_mode(seed, kind):
    adapt = STEPS if kind == "online" else None
    design, model = random_net(
        seed, kind if kind == "msdnn" else "focused", adapt=adapt, remedies=True
    )
    graph, ports = (
        NetworkCore.of(model).graph(design, probes=True),
        {"u": as_port(frames(model)[0])},
    )
    if adapt:
        ports["d"] = as_port(frames(model, 2, model.network.outputs)[1])
    assert set(graph.signals) <= set(signal_names(design.network))
    assert_same(run(graph, ports), run(graph, ports, engine="fxpmath"))


def test_a_fan_in_of_one_keeps_the_name_of_the_port():
    design = gammahw.load_design({"network": {"inputs": 2, "outputs": 2, "fan_in": 1}})
    graph = NetworkCore.of(random_model(design.network, np.random.default_rng(0))).graph(design)
    assert graph.inputs["u"].name == "u"


def test_fixed_learning_has_the_bits_of_the_loop_in_c():
    prepared = complete(gammahw.load_design(ONLINE))
    ports, loop = prepared.stream(), c_loop(prepared.design, prepared.model, "fixed")
    ours = run(prepared.graph, ports, record=["output"])["output"]
    np.testing.assert_array_equal(ours, loop(ports["u"], ports["d"]))
    other = prepared.design.updated({"formats.layer1.delta.rounding": "floor"})
    assert not np.array_equal(ours, run(prepared.core.graph(other), ports)["output"])


def test_freeze_holds_what_learns_and_not_the_taps():
    design, model = random_net(1, "focused", adapt=STEPS)
    graph, u = (
        NetworkCore.of(model).graph(design.updated({"rtl.freeze": True})),
        as_port(frames(model)[0]),
    )
    trace = run(graph, {"u": u, "freeze": np.ones(len(u))}, engine="float")
    wanted = forward(model.network, model.arrays, frames(model)[:1]).signals["output"][0]
    np.testing.assert_allclose(trace["output"], as_port(wanted), atol=1e-12)


def differencer():
    """One unit that gives the newer less the older of each pair of frames."""
    network = {"inputs": 1, "hidden": [], "outputs": 1, "bias": False}
    formats = {"input": "Q4.4", "layer1.weight": "Q2.2", "layer1.output": "Q1.4"}
    design = gammahw.load_design({"network": network, "formats": formats})
    arrays = {"layer1.weight": np.array([[[1.0], [-1.0]]])}
    return NetworkCore.of(Model(design.network, arrays, *[Scaling.identity(1)] * 2)).graph(design)


def test_idle_frames_count_no_overflow():
    trace = run(differencer(), {"u": [5, 5.5, -5, -5.25]})
    assert trace["valid"].tolist() == [0, 1, 0, 1]
    assert trace["output"][1::2].tolist() == [0.5, -0.25]
    assert (trace.overflows["layer1.output"], trace.peaks["layer1.output"]) == (0, 0.5)
    assert run(differencer(), {"u": [5, -5]}).overflows["layer1.output"] == 1


@settings(max_examples=4)
@given(seeds, st.booleans())
def test_variants_by_layer_equal_the_whole_graph(seed, remedies):
    design, model = random_net(seed, "msdnn", remedies=remedies)
    designs = [design, design.updated({"formats.input": "Q2.3"}), design]
    u, stride = as_port(frames(model)), model.network.stride
    for each, trace in zip(
        designs, run_designs(designs, NetworkCore.of(model), u, "fixed"), strict=True
    ):
        whole = run(NetworkCore.of(model).graph(each), {"u": u}, record=["output"], every=stride)
        np.testing.assert_array_equal(trace["output"], whole["output"])
        np.testing.assert_equal(trace.overflows, whole.overflows)


def test_operations_and_storage_by_hand():
    network = {"inputs": 3, "hidden": [4], "outputs": 2, "smoother": ["none", "gamma"]}
    design = gammahw.load_design({"network": network})
    design = design.updated({f"formats.{n}": "Q1.7" for n in signal_names(design.network)})
    graph = NetworkCore.of(random_model(design.network, np.random.default_rng(0))).graph(design)
    first, second, total = stage_costs(design.network, graph)
    assert (first.multipliers, first.products, first.lookups) == (24, 12, 2)
    assert (first.weight_bits, first.state_bits, first.table_bits) == (28 * 8, 3 * 8 + 1, 256 * 8)
    assert (second.multipliers, second.products, second.weight_bits) == (18, 9, 20 * 8)
    assert (total.name, total.products) == ("total", 21)


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"network": {}}, "run `gammahw train`"),
        ({"network": {"kind": "general"}}, "floating point only"),
        ({"network": {}, "rtl": {"load": True}}, "rtl.load is for a"),
    ],
)
def test_designs_without_a_datapath_are_refused(tables, message):
    with pytest.raises(InputError, match=message):
        complete(gammahw.load_design(tables))
