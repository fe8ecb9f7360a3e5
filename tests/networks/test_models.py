"""The float networks against independent loops, SciPy, and each other."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from gammahw import InputError, load_design
from gammahw.networks.forward import forward
from gammahw.networks.general import RealTimeLearner, connections
from gammahw.networks.memory import leak, sensitivities, taps
from gammahw.networks.online import learn_online
from gammahw.networks.smoothing import paper_weights, static_weights
from gammahw.reference.adaptive import adaptive_filter
from tests.networks.helpers import network, random_arrays

X = np.random.default_rng(2).normal(size=(1, 61, 2))


def output(net, arrays, x=X):
    return forward(net, arrays, x).signals["output"][0]


def streamed(net, arrays, frames):
    """A tanh MSDNN that takes one frame at a time."""
    for layer in net.layers():
        window, state, recent, results = np.zeros((layer.fan_in, layer.inputs)), 0, [], []
        for count, frame in enumerate(frames, 1):
            window = np.vstack([frame, window[:-1]])
            total = (arrays[f"{layer.name}.weight"] * window).sum(axis=(1, 2))
            recent.append(np.tanh(total + arrays[f"{layer.name}.bias"]))
            if layer.smoother == "average":
                state = np.mean(recent[-layer.decimation :], axis=0)
            else:
                state = state + arrays.get(f"{layer.name}.mu", 1) * (recent[-1] - state)
            if count % layer.decimation == 0:
                results.append(state)
        frames = results
    return np.array(frames)


@given(
    fan_in=st.lists(st.integers(1, 5), min_size=3, max_size=3),
    decimation=st.lists(st.integers(1, 3), min_size=3, max_size=3),
    smoother=st.lists(st.sampled_from(["none", "average", "gamma"]), min_size=3, max_size=3),
)
def test_an_msdnn_streams(**keys):
    net = network(inputs=2, hidden=[3, 2], outputs=2, output_activation="tanh", **keys)
    arrays = random_arrays(net)
    np.testing.assert_allclose(output(net, arrays), streamed(net, arrays, X[0]), atol=1e-12)


@pytest.mark.parametrize("smoother", ["none", "average"])
def test_context_is_how_far_back_an_output_sees(smoother):
    net = network(inputs=2, hidden=[2], outputs=1, fan_in=3, decimation=[2, 3], smoother=smoother)
    arrays, x = random_arrays(net), X[:, :60]
    nudged = (x + (np.arange(60) == t)[:, None] for t in range(60))
    felt = [output(net, arrays, other)[-1, 0] != output(net, arrays, x)[-1, 0] for other in nudged]
    assert 60 - felt.index(True) == net.context


@given(mu=st.floats(0.001, 1.999))
def test_a_stage_is_a_one_pole_filter(mu):
    x = np.random.default_rng(0).normal(size=(2, 700, 1))
    expected = lfilter([1], [1, mu - 1], x, axis=1)
    np.testing.assert_allclose(leak(x, np.array([mu])), expected, atol=1e-11)


def test_sensitivities_obey_equation_105():
    mu = np.array([0.3, 1.4])
    x = taps(X, mu, 3)
    alpha = sensitivities(x, mu)[0]
    step = mu * (alpha[:-1, :-1] - alpha[:-1, 1:]) + (x[0, :-1, :-1] - x[0, :-1, 1:])
    np.testing.assert_allclose(alpha[1:, 1:], alpha[:-1, 1:] + step, atol=1e-11)


def test_at_mu_one_a_focused_net_is_a_time_delay_net():
    focused = network(kind="focused", inputs=2, hidden=[3], outputs=1, order=4)
    delays = network(inputs=2, hidden=[3], outputs=1, fan_in=[5, 1], decimation=1)
    arrays = random_arrays(delays)
    gamma = output(focused, {**arrays, "memory.mu": np.ones(2)})
    np.testing.assert_allclose(gamma, output(delays, arrays), atol=1e-14)


def test_one_linear_layer_learns_as_the_adaptive_filter_does():
    u = np.random.default_rng(3).normal(0, 0.3, 400)
    d = lfilter([0, 0.3], [1, -0.7], u)
    adapt = {"weight_step": 0.25, "mu_step": 0.5, "mu_min": 0.35, "mu_max": 1.0}
    design = load_design({"filter": {"order": 2, "mu": 0.6, "weights": [0, 0, 0]}, "adapt": adapt})
    expected = adaptive_filter(design, u, d)
    net = network(
        kind="focused", inputs=1, hidden=[], outputs=1, order=2, bias=False,
        training={"mu_min": 0.35},
    )  # fmt: skip
    arrays = {"layer1.weight": np.zeros((1, 1, 3, 1)), "memory.mu": np.full((1, 1), 0.6)}
    found = learn_online(
        net, arrays, u[None, :, None], d[None, :, None], weight_step=0.25, mu_step=0.5
    )
    assert expected["mu"].min() < 0.55
    np.testing.assert_allclose(found.ravel(), expected["output"], atol=1e-12)


def test_a_general_net_without_feedback_is_the_focused_net():
    sizes = {"inputs": 2, "hidden": [3], "outputs": 1, "order": 2}
    focused, general = network(kind="focused", **sizes), network(kind="general", **sizes)
    own = random_arrays(focused)
    weight = np.zeros((4, 3, 6))
    weight[:3, :, :2], weight[3, 0, 2:5] = own["layer1.weight"], own["layer2.weight"][0, 0]
    arrays = {
        "neurons.weight": weight,
        "neurons.bias": np.r_[own["layer1.bias"], own["layer2.bias"]],
        "memory.mu": np.r_[own["memory.mu"], [0.5] * 4],
    }
    np.testing.assert_allclose(output(general, arrays), output(focused, own), atol=1e-13)


def test_a_neuron_that_feeds_itself_is_a_recursive_filter():
    net = network(kind="general", inputs=1, hidden=[], outputs=1, order=1, bias=False)
    arrays = {"neurons.weight": np.array([[[1, 0], [0, 0.5]]]), "memory.mu": np.array([1, 0.4])}
    expected = lfilter([1, -0.6], [1, -0.6 - 0.5 * 0.4], X[0, :, :1], axis=0)
    np.testing.assert_allclose(output(net, arrays, X[..., :1]), expected, atol=1e-13)
    learner = RealTimeLearner(net, arrays)
    np.testing.assert_allclose([learner.step(x)[0] for x in X[0, :, :1]], expected, atol=1e-13)


def test_weight_counts():
    assert (paper_weights(16, 512, 8), static_weights(16, 512, 8, 3)) == (512, 65_664)
    assert network(inputs=16, outputs=10, bias=False).weight_count() == 2880
    assert network(inputs=16, outputs=10).weight_count() == 2970
    net = network(kind="general", inputs=2, hidden=3, outputs=2, order=2, bias=False)
    assert net.weight_count() == connections(net).sum() + 7


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"hidden": [4, 4], "fan_in": [2, 2]}, "fan_in takes one value, or 3"),
        ({"hidden": [4], "activation": ["tanh", "relu"]}, "output_activation"),
        ({"order": 3}, 'kind = "focused"'),
        ({"kind": "focused", "decimation": 2}, "belong to an MSDNN"),
        ({"kind": "focused", "order": 0}, "at least 1"),
        ({"kind": "general", "hidden": [2, 2]}, "one number of neurons"),
        ({"hidden": [4096] * 3}, "more than the limit"),
        ({"hiden": [4]}, "did you mean 'hidden'"),
        ({"training": {"method": "lbfgs", "smoothing": 0.1}}, 'smoothing needs method = "adam"'),
    ],
)
def test_a_bad_network_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        network(**keys)


def test_keys_are_read_as_people_type_them():
    assert network(Kind="MSDNN", **{"Fan-In": 3}, activation="ReLU") == network(
        fan_in=[3], activation="relu"
    )
