"""`adapt.leakage`, `formats.error_operand` and `locked`, against models that share no code."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gammahw
from gammahw.datapaths.gamma_filter import gamma_filter
from gammahw.datapaths.network import NetworkCore
from gammahw.datapaths.ports import with_error_operand
from gammahw.engines.run import run
from gammahw.hwverify.target import load_target
from gammahw.reference.adaptive import adaptive_filter
from tests.commands.verify.helpers import GOOD
from tests.commands.verify.signals import plant_record
from tests.datapaths.helpers import random_net
from tests.engines.helpers import assert_same, noise, random_design
from tests.hwverify.helpers import random_vectors, run_together

U, D = plant_record("white", 400)
STARTED = GOOD.updated({"filter.weights": [0.5, -0.25, 0.75], "signal": {}})


def random_leaky(seed):
    """Any filter at all, with leakage and an error operand of its own."""
    rng, design = np.random.default_rng([seed, 2]), random_design(seed)
    integer = int(rng.integers(-3, 2))
    operand = {"format": f"Q{integer}.{rng.integers(5, 14)}", "rounding": "floor"}
    return design.updated(
        {
            "adapt.weights": "lms" if design.adapt.weights == "off" else design.adapt.weights,
            "adapt.leakage": 2.0 ** -int(rng.integers(2, 20)),
            "formats.error_operand": operand,
            "signal.samples": 200,
            "signal.desired_offset": 0.0,
            "rtl.freeze": seed % 2 == 0,
        }
    )


def test_with_no_input_the_weights_decay_by_the_leakage():
    design = STARTED.updated({"adapt.leakage": 2**-4})
    found = gammahw.simulate(design, np.zeros(50), np.zeros(50), engine="float")["w"]
    assert_allclose(found, np.outer((1 - 2**-4) ** np.arange(50), design.filter.weights))


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"adapt.delay": 3},
        {"adapt.weights": "sign-error", "adapt.weight_step": 2**-6},
        {"adapt.normalize": True, "adapt.level_min": 2**-6, "adapt.weight_step": 2**-4},
    ],
)
def test_a_leaky_filter_follows_the_reference(changes):
    design = STARTED.updated({"adapt.leakage": 2**-6, **changes})
    found = run(gamma_filter(design), {"u": U, "d": D}, engine="float")
    for name, expected in adaptive_filter(design, U, D).items():
        if name != "gradient":
            assert_allclose(found[name], expected, atol=1e-10, err_msg=name)


@pytest.mark.parametrize("seed", range(5))
def test_native_code_equals_fxpmath(seed):
    graph, inputs = gamma_filter(random_leaky(seed)), noise(40)
    assert_same(run(graph, inputs), run(graph, inputs, engine="fxpmath"))


def test_the_rtl_equals_the_engine(tmp_path):
    built = [load_target(random_leaky(seed)).hardware for seed in range(6)]
    run_together(tmp_path, [(each, random_vectors(each, 0)) for each in built], "icarus")


def test_the_updates_see_the_operand_and_the_port_keeps_its_range():
    design = STARTED.updated({"formats.error_operand": "Q-4.12", "adapt.mu": "off"})
    trace = gammahw.simulate(design, U, D)
    seen = np.clip(np.round(trace["error"] * 2**12), -128, 127) / 2**12
    assert np.abs(trace["error"]).max() > 0.2 and trace.overflows["error_operand"] > 100
    changes = design.adapt.weight_step * seen[:, None] * trace["x"]
    assert_allclose(np.diff(trace["w"], axis=0), changes[:-1], atol=2.0**-22)


def test_an_operand_in_the_errors_format_changes_no_bit():
    plain, split = (gammahw.simulate(each, U, D) for each in (STARTED, with_error_operand(STARTED)))
    assert "error_operand" in split.overflows and "error_operand" not in plain.overflows
    for name in ("output", "error", "w", "mu"):
        assert_array_equal(plain[name], split[name])


def test_a_net_with_an_error_operand_equals_fxpmath():
    adapt = {"weight_step": 2**-4, "mu": "off"}
    design, model = random_net(1, "focused", adapt=adapt)
    graph = NetworkCore.of(model).graph(design.updated({"formats.error_operand": "Q-2.8"}))
    rng = np.random.default_rng(0)
    inputs = {port: rng.normal(0, 0.5, (30, *graph.inputs[port].shape)) for port in "ud"}
    trace = run(graph, inputs)
    assert trace.overflows["error_operand"]
    assert_same(trace, run(graph, inputs, engine="fxpmath"))


@pytest.mark.parametrize(
    ("name", "given", "locked"),
    [
        *((port, "Q1.15", True) for port in ("input", "desired", "output", "error")),
        ("input", {"format": "Q1.15", "locked": False}, False),
        ("input", {"locked": True}, False),
        ("tap", "Q1.15", False),
        ("tap", {"format": "Q1.15", "locked": True}, True),
    ],
)
def test_what_is_locked_stays_so_in_a_file(name, given, locked, tmp_path):
    design = gammahw.load_design({"filter": {"order": 2}, "formats": {name: given}})
    again = gammahw.load_design(gammahw.save_design(design, tmp_path / "design.toml"))
    assert design.formats.is_locked(name) == again.formats.is_locked(name) == locked
