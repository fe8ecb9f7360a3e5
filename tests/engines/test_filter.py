"""The filter's graph against things that do not come from it, and what the engines refuse."""

import numpy as np
import pytest
from hypothesis import given, settings
from scipy.signal import lfilter

from gammahw.datapaths.gamma_filter import gamma_filter
from gammahw.datapaths.gamma_memory import gamma_memory
from gammahw.engines.run import run
from gammahw.errors import InputError
from gammahw.graph.lower_fixed import lower_fixed
from tests.engines.helpers import assert_same, designs, noise, vector_design

DESIGN = vector_design("default")
GRAPH = gamma_filter(DESIGN)
WEIGHTS = [0.2, -0.4, 0.7, 0.5]


@pytest.mark.parametrize("mu", [0.02, 0.5, 1.0, 1.6])
def test_float_taps_are_cascaded_first_order_filters(mu):
    design = DESIGN.updated({"adapt": None, "filter.mu": mu, "filter.weights": WEIGHTS})
    taps = [noise(500)["u"]]
    for _ in range(3):
        taps.append(lfilter([0, mu], [1, mu - 1], taps[-1]))
    trace = run(gamma_filter(design), {"u": taps[0]}, engine="float")
    np.testing.assert_allclose(trace["x"].T, taps, atol=1e-12)
    np.testing.assert_allclose(trace["output"], np.dot(WEIGHTS, taps), atol=1e-12)
    assert trace.peaks["input"] == np.abs(taps[0]).max()


@pytest.mark.parametrize(("gradient", "factor"), [("ladder", 1.0), ("tap", 0.5)])
def test_mu_moves_down_the_gradient_of_the_squared_error(gradient, factor):
    inputs, step = noise(300), 2.0**-30
    base = DESIGN.updated({"filter.weights": WEIGHTS, "adapt.weights": "off"})

    def cost(mu):
        frozen = gamma_filter(base.updated({"adapt": None, "filter.mu": mu}))
        return np.sum(run(frozen, inputs, engine="float")["error"] ** 2) / 2

    slope = (cost(0.5 + 1e-6) - cost(0.5 - 1e-6)) / 2e-6
    learning = gamma_filter(base.updated({"adapt.mu_step": step, "adapt.gradient": gradient}))
    moved = run(learning, inputs, engine="float").state["mu"] - 0.5
    assert moved / step == pytest.approx(-slope * factor, rel=1e-5)


@pytest.mark.parametrize("rule", ["lms", "sign-error"])
def test_a_normalised_filter_learns_alike_at_any_level(rule):
    keys = {"adapt.normalize": True, "adapt.level_min": 2.0**-60}
    graph = gamma_filter(DESIGN.updated(keys | {"adapt.weights": rule, "adapt.mu": rule}))
    loud = noise(2000)
    quiet = {port: samples / 128 for port, samples in loud.items()}
    first, second = (run(graph, inputs, engine="float") for inputs in (loud, quiet))
    np.testing.assert_array_equal(first["w"], second["w"])
    np.testing.assert_array_equal(first["mu"], second["mu"])
    assert np.isfinite(run(graph, loud | {"u": np.zeros(2000)}, engine="float")["w"]).all()


@pytest.mark.parametrize("engine", ["float", "fixed", "fxpmath"])
def test_freeze_holds_and_load_overwrites(engine):
    graph = gamma_filter(DESIGN.updated({"rtl.freeze": True, "rtl.load": True}))
    samples = np.arange(40)
    controls = {
        "freeze": (samples >= 10) & (samples < 30),
        "load": samples == 20,
        "load_w": np.full((40, 4), 0.25),
        "load_mu": np.full(40, 1.5),
    }
    trace = run(graph, noise(40) | controls, engine=engine)
    assert trace["w1"][9] != trace["w1"][10] == trace["w1"][20]
    assert (trace["w"][21:31] == 0.25).all() and (trace["w"][31] != 0.25).all()
    assert (trace["mu"][21:31] == 1.0).all()


def test_a_starting_value_out_of_range_is_an_overflow():
    design = DESIGN.updated({"filter.weights": [4.0, 0, 0, -9.0], "adapt.weights": "off"})
    trace = run(gamma_filter(design), {"u": np.zeros(3)})
    assert (trace.overflows["weight"], trace.peaks["weight"]) == (2, 9.0)


@given(designs)
@settings(max_examples=10)
def test_values_stay_within_their_ranges(design):
    graph = gamma_filter(design)
    trace = run(graph, noise(300, rms=3.0))
    for name, value in lower_fixed(graph).outputs.items():
        codes = trace[name] * 2.0 ** value.fractions[0]
        assert value.op.low <= codes.min() and codes.max() <= value.op.high


def test_any_layout_of_samples_gives_the_same_run():
    inputs = noise(3, 50)
    wanted = run(GRAPH, inputs)["output"]
    for change in (np.asfortranarray, np.ndarray.tolist, lambda x: x.astype(">f8")):
        changed = {port: change(samples) for port, samples in inputs.items()}
        np.testing.assert_array_equal(run(GRAPH, changed)["output"], wanted)
    backwards = {port: samples[::-1] for port, samples in inputs.items()}
    np.testing.assert_array_equal(run(GRAPH, backwards)["output"], wanted[::-1])


@pytest.mark.parametrize("engine", ["float", "fixed", "fxpmath"])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_sample_that_is_not_finite_is_named(engine, bad):
    inputs = noise(2, 20)
    inputs["d"][1, 7] = bad
    with pytest.raises(InputError, match=f"d is {bad} at sample 7 of run 1"):
        run(GRAPH, inputs, engine=engine)


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        ({"u": []}, {}, "u has no samples"),
        ({"u": [1, 2], "d": [1]}, {}, "do not match: 2 samples against 1"),
        ({"u": [1j]}, {}, "real numbers, not complex128"),
        ({"u": [[1], [1, 2]]}, {}, "rows of different lengths"),
        ({"u": np.zeros((2, 2, 2))}, {}, r"must be \(samples,\) or \(runs, samples\)"),
        ({"u": [0]}, {"record": ["ouput"]}, "did you mean 'output'"),
        ({"u": [0]}, {"state": {"tap": [0, 0, 1e-9]}}, "'tap' has a value that its format"),
        ({"u": [0]}, {"state": {"mu": 1.5}}, "'mu' has a value that its format"),
        ({"u": [0]}, {"state": {"mu": 1.5}, "engine": "fxpmath"}, "'mu' has a value that"),
        ({"u": [0]}, {"state": {"taps": [0, 0, 0]}}, "did you mean 'tap'"),
        ({"u": np.zeros(10**6 + 1)}, {"engine": "fxpmath"}, "up to 1,000,000 samples"),
    ],
)
def test_bad_input_is_refused_with_its_cause(inputs, options, message):
    with pytest.raises(InputError, match=message):
        run(GRAPH, inputs, **options)


def test_limits_of_mu_with_no_code_between_them_are_refused():
    keys = {"formats.mu": "UQ1.1", "adapt.mu_min": 0.2, "adapt.mu_max": 0.3, "filter.mu": 0.25}
    with pytest.raises(InputError, match=r"UQ1\.1 .* has no value from 0\.2 to 0\.3"):
        run(gamma_filter(DESIGN.updated(keys)), {"u": [0.0]})


@pytest.mark.parametrize("tap", ["Q24.8", "Q60.-28", "Q-40.72"])
def test_input_and_taps_may_lie_far_apart(tap):
    changes = {"formats.input": "Q1.31", "formats.tap": tap, "adapt.delay": 2}
    graph, inputs = gamma_filter(DESIGN.updated(changes)), noise(30)
    native = run(graph, inputs)
    assert_same(native, run(graph, inputs, engine="fxpmath"))
    assert np.array_equal(native["x0"], graph.quantizers["input"].format.load(inputs["u"]) / 2**31)


def test_a_graph_without_a_score_cannot_be_scored():
    with pytest.raises(ValueError, match="has no score"):
        run(gamma_memory(DESIGN), {"u": np.zeros(4)}, score=True)
