"""Every gradient, μ's included, against finite differences."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gammahw.graph.formats import Format
from gammahw.networks import forward as forward_module
from gammahw.networks.examples import Examples
from gammahw.networks.forward import forward
from gammahw.networks.general import RealTimeLearner
from gammahw.networks.losses import objective
from gammahw.networks.online import learn_online
from gammahw.networks.smoothing import roughness, smoothing_step
from tests.networks.helpers import differences, network, random_arrays, worst_error

UNITS = ["tanh", "logistic", "relu", "linear"]
GENERAL = {"kind": "general", "inputs": 2, "hidden": 2, "outputs": 2, "order": 2}
FOCUSED = {"kind": "focused", "inputs": 2, "hidden": [3, 2], "outputs": 2, "order": 3}


def problem(net, frames, *, labels=False, hidden=False, runs=2):
    rng = np.random.default_rng(5)
    arrays, x = random_arrays(net), rng.normal(size=(runs, frames, net.inputs))
    signals = forward(net, arrays, x).signals
    names = ["output"] * (not labels) + ["layer1.output"] * hidden
    targets = {name: rng.normal(size=signals[name].shape) for name in names}
    for values in targets.values():
        values[0, 0] = np.nan
    return arrays, Examples(x, np.arange(runs) % 2 if labels else None, targets)


def error_of(net, arrays, examples):
    expected = differences(lambda: objective(net, arrays, examples, gradients=False)[0], arrays)
    return worst_error(objective(net, arrays, examples)[1], expected)


def each_layer(values):
    return st.lists(values, min_size=3, max_size=3)


@settings(max_examples=30)
@given(
    fan_in=each_layer(st.integers(1, 3)),
    decimation=each_layer(st.integers(1, 3)),
    smoother=each_layer(st.sampled_from(["none", "average", "gamma"])),
    activation=st.sampled_from(["tanh", "logistic", "linear"]),
    output_activation=st.sampled_from(["logistic", "linear"]),
    readout=st.sampled_from(["mean", "last"]),
    bias=st.booleans(),
    labels=st.booleans(),
    extra=st.integers(0, 3),
)
def test_any_msdnn_with_targets_at_a_hidden_layer(labels, extra, **keys):
    net = network(inputs=2, hidden=[2, 2], outputs=2, **keys)
    assert error_of(net, *problem(net, 2 * net.stride + extra, labels=labels, hidden=True)) < 1e-6


@pytest.mark.parametrize("activation", UNITS)
@pytest.mark.parametrize(
    "keys", [GENERAL, FOCUSED, {"inputs": 2, "hidden": [3], "outputs": 2, "smoother": "gamma"}]
)
def test_each_kind_with_each_unit(keys, activation):
    net = network(**keys, activation=activation)
    assert error_of(net, *problem(net, 12)) < 1e-6


@pytest.mark.parametrize("memory", ["laguerre", "gamma2", "fir"])
def test_a_focused_net_on_each_memory(memory):
    net = network(**FOCUSED | {"memory": memory, "order": 4})
    assert error_of(net, *problem(net, 12)) < 1e-6


def test_rtrl_is_exact_and_the_printed_equation_is_not():
    net = network(**GENERAL, output_activation="logistic")
    arrays, examples = problem(net, 15, runs=1)
    arrays["neurons.weight"] *= 3
    x, targets = examples.inputs, examples.targets["output"]
    expected = differences(
        lambda: np.nansum((forward(net, arrays, x).signals["output"] - targets) ** 2) / 2, arrays
    )

    def summed(truncated):
        learner, steps = RealTimeLearner(net, arrays), []
        for step in learner.gradients(x[0], targets[0]):
            steps.append(step)
            if truncated:
                learner.truncate()
        return {name: sum(step[name] for step in steps) for name in arrays}

    assert worst_error(summed(False), expected) < 1e-6
    name = "neurons.weight"
    assert worst_error({name: summed(True)[name]}, {name: expected[name]}) > 0.01


def test_small_online_steps_add_up_to_the_gradient():
    net = network(**FOCUSED, training={"mu_max": 1.9})
    arrays, examples = problem(net, 20, runs=1)
    x, targets, step = examples.inputs, examples.targets["output"], 2.0**-28
    expected = differences(
        lambda: np.nansum((forward(net, arrays, x).signals["output"] - targets) ** 2) / 2, arrays
    )
    moved = {name: array[None].copy() for name, array in arrays.items()}
    learn_online(net, moved, x, targets, weight_step=step, mu_step=step)
    found = {name: (arrays[name] - moved[name][0]) / step for name in arrays}
    assert worst_error(found, expected) < 1e-6


def test_a_set_that_is_run_in_parts_has_the_same_gradient(monkeypatch):
    net = network(inputs=2, hidden=[3], outputs=2)
    arrays, examples = problem(net, 8, labels=True, hidden=True, runs=5)
    whole = objective(net, arrays, examples)
    monkeypatch.setattr(forward_module, "_VALUES_AT_ONCE", 100)
    parts = objective(net, arrays, examples)
    assert parts[0] == pytest.approx(whole[0])
    assert worst_error(parts[1], whole[1]) < 1e-12


def test_the_smoothing_rules():
    arrays = {"w": np.random.default_rng(1).normal(size=(2, 4, 3))}
    slope = differences(lambda: roughness(arrays["w"]), arrays)["w"]
    np.testing.assert_allclose(smoothing_step(arrays["w"], "gradient"), -slope, atol=1e-8)

    # The printed rule descends D / (w0² + w1²), scaled by (w0² + w1²)².
    pair = {"w": np.array([0.7, -0.2]).reshape(1, 2, 1)}
    slope = differences(lambda: roughness(pair["w"]) / (pair["w"] ** 2).sum(), pair)["w"]
    printed = smoothing_step(pair["w"], "printed")
    np.testing.assert_allclose(printed.ravel(), [-0.2 * (0.04 - 0.49), 0.7 * (0.49 - 0.04)])
    np.testing.assert_allclose(printed, -(0.53**2) * slope, atol=1e-8)


def test_rounding_passes_gradients_except_where_it_saturates():
    net = network(inputs=1, hidden=[], outputs=1, fan_in=1, decimation=1, bias=False)
    formats = {"layer1.weight": Format(2, 2), "layer1.output": Format(2, 1)}
    x = np.array([0.9, -1.0, 8.0]).reshape(1, 3, 1)
    run = forward(net, {"layer1.weight": np.full((1, 1, 1), 0.55)}, x, formats=formats)
    assert run.signals["output"].ravel().tolist() == [0.5, -0.5, 1.5]
    slope = run.backward({"output": np.ones_like(x)})["layer1.weight"]
    assert slope.item() == pytest.approx(0.9 - 1.0)
