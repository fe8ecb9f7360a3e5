"""The focused net on each memory: training, the graph and the filter all have the same taps."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

import gammahw
from gammahw.datapaths.network import NetworkCore, as_port, signal_names
from gammahw.design.model import load_model, model_of, read_archive
from gammahw.engines.run import run
from gammahw.networks.forward import forward
from gammahw.networks.memory import online_limits
from tests.datapaths.helpers import random_net
from tests.engines.helpers import assert_same

MU = {"mu_step": 2**-30, "mu_min": 0.0625, "mu_max": 1.0}
LEARNING = {
    "laguerre": MU,
    "gamma2": MU | {"mu_min": 0.25, "nu_step": 2**-30, "nu_min": 0.125, "nu_max": 0.625},
    "fir": {},
}


def net(memory, **keys):
    adapt = {"weight_step": 2**-30, **LEARNING[memory]}
    design, model = random_net(4, "focused", adapt=adapt, memory=memory, **keys)
    rng, network = np.random.default_rng(0), model.network
    u, d = (rng.normal(size=(1, 30, size)) for size in (network.inputs, network.outputs))
    return design, model, u, d


@pytest.mark.parametrize("memory", LEARNING)
def test_small_steps_of_the_graph_add_up_to_the_gradient_of_training(memory):
    design, model, u, d = net(memory)
    graph = NetworkCore.of(model).graph(design)
    trace = run(graph, {"u": as_port(u), "d": as_port(d)}, engine="float")
    trained = forward(model.network, model.arrays, u)
    np.testing.assert_allclose(trace["output"], as_port(trained.signals["output"]), atol=1e-5)
    for name, slope in trained.backward({"output": d - trained.signals["output"]}).items():
        start = model.arrays[name]
        if memory == "laguerre" and name == "memory.mu":
            slope = slope * start * (2 - start)
        found = (trace.state[name].reshape(start.shape) - start) * 2**30
        assert np.abs(slope).max() > 1e-3
        np.testing.assert_allclose(found, slope, rtol=1e-3, atol=1e-4, err_msg=name)


@pytest.mark.parametrize("memory", LEARNING)
def test_native_code_equals_fxpmath(memory):
    design, model, u, d = net(memory, remedies=True)
    steps = {f"adapt.{key}": 2**-3 for key in ("weight_step", *LEARNING[memory]) if "step" in key}
    graph = NetworkCore.of(model).graph(design.updated(steps), probes=True)
    ports = {"u": as_port(u[0, :12]), "d": as_port(d[0, :12])}
    assert set(graph.signals) <= set(signal_names(design.network))
    assert_same(run(graph, ports), run(graph, ports, engine="fxpmath"))


def test_training_finds_the_poles_of_a_resonance():
    u = np.random.default_rng(0).normal(0, 0.2, 3000)
    d = lfilter([0, 0, 0.05], np.poly([0.9 + 0.3j, 0.9 - 0.3j]).real, u)
    network = {"kind": "focused", "memory": "gamma2", "order": 2, "hidden": [], "bits": 16}
    result = gammahw.train({"network": network}, u, d)
    assert result.passed and result.score.error_db < -60
    assert result.model.arrays["memory.mu"] == pytest.approx(0.1, abs=1e-4)
    assert result.model.arrays["memory.nu"] == pytest.approx(0.3, abs=1e-4)


def test_a_model_is_tied_to_its_memory_and_gamma_goes_unsaid(tmp_path):
    laguerre, gamma = (random_net(4, "focused", memory=m)[1] for m in ("laguerre", "gamma"))
    assert load_model(laguerre.save(tmp_path / "l.npz")).network.memory == "laguerre"
    with pytest.raises(gammahw.InputError, match="trained with 'laguerre'"):
        model_of(gamma.network, tmp_path / "l.npz")
    header = json.loads(str(read_archive(gamma.save(tmp_path / "g.npz"))["header"]))
    assert "memory" not in header["network"]


def test_an_unstable_model_or_clamp_is_refused():
    design, model, _, _ = net("gamma2")
    with pytest.raises(gammahw.InputError, match=r"nu = 0\.9, which the limits"):
        online_limits(model.network, model.arrays, design.updated({"adapt.nu_max": 0.9}).adapt)
    ringing = {**model.arrays, "memory.nu": np.full(model.network.inputs, 0.999)}
    with pytest.raises(gammahw.InputError, match="not stable"):
        NetworkCore.of(replace(model, arrays=ringing)).graph(design.updated({"adapt": None}))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"memory": "lagere"}, "did you mean 'laguerre'"),
        ({"memory": "fir", "mu": 0.2}, "mu does not apply"),
        ({"nu": 0.2}, "nu does not apply"),
        ({"memory": "gamma2", "order": 3}, "order is even"),
        ({"memory": "gamma2", "mu": 0.01, "nu": 0.5}, "not stable"),
        ({"memory": "laguerre", "kind": "general"}, "choice of memory"),
    ],
)
def test_what_a_memory_does_not_have_is_refused(keys, message):
    with pytest.raises(gammahw.InputError, match=message):
        gammahw.load_design({"network": {"kind": "focused"} | keys})
