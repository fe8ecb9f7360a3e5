"""Every key of `[adapt]` and `[formats]` changes the graph of every datapath, or is refused."""

import numpy as np
import pytest

import gammahw
from gammahw.codegen.ports import Hardware
from gammahw.codegen.printer import print_module
from gammahw.datapaths.network import NetworkCore, signal_names
from gammahw.design.filter import Adapt
from gammahw.studies.derive import datapath_type
from gammahw.studies.filters.datapath import FilterDatapath
from tests.datapaths.helpers import random_model
from tests.engines.helpers import FILTER_SIGNALS

STEPS = {"weight_step": 0.25, "mu_step": 0.125, "mu_min": 0.125, "mu_max": 1.0}
NORMALISED = {"normalize": True, "level_min": 2.0**-6}
SIZES = {"inputs": 1, "outputs": 1, "hidden": [2]}
DATAPATHS = {
    "gamma": {"filter": {"order": 2, "mu": 0.5, "weights": [0, 0, 0]}, "adapt": STEPS | NORMALISED},
    "laguerre": {
        "filter": {"memory": "laguerre", "order": 2, "mu": 0.5, "weights": [0, 0, 0]},
        "adapt": STEPS | NORMALISED,
    },
    "gamma2": {
        "filter": {"memory": "gamma2", "order": 2, "mu": 0.5, "nu": 0.25, "weights": [0, 0, 0]},
        "adapt": STEPS | NORMALISED | {"nu_step": 0.125, "nu_min": 0.125, "nu_max": 0.375},
    },
    "fir": {
        "filter": {"memory": "fir", "order": 2, "weights": [0, 0, 0]},
        "adapt": {"weight_step": 0.25} | NORMALISED,
    },
    "focused": {"network": {"kind": "focused", "order": 2, **SIZES}, "adapt": STEPS},
    "msdnn": {"network": {"smoother": "gamma", **SIZES}},
}
OTHER_VALUES = {
    "weights": "sign-error", "mu": "sign-sign", "gradient": "tap", "weight_step": 0.5,
    "mu_step": 0.5, "mu_min": 0.25, "mu_max": 0.75, "delay": 2, "level_min": 2.0**-4,
    "nu": "sign-error", "nu_step": 0.5, "nu_min": 0.1875, "nu_max": 0.3125, "leakage": 2.0**-8,
}  # fmt: skip
SIGNALS = dict.fromkeys([*FILTER_SIGNALS, "nu", "nu_operand"])
for tables in DATAPATHS.values():
    if "network" in tables:
        SIGNALS |= dict.fromkeys(signal_names(gammahw.load_design(tables).network))


def hardware(design):
    """The module as text, with each format that is not given at one width."""
    datapath_type(design)
    if design.network:
        core = NetworkCore.of(random_model(design.network, np.random.default_rng(0)))
        graph = core.graph(design)
    else:
        graph = FilterDatapath.build(design)
    words = {
        name: gammahw.Format(3, 9) for name in graph.signals if not design.formats[name].format
    }
    return print_module(
        Hardware(graph.with_quantizers(design.with_formats(words).formats.quantizers()))
    )


def changes_or_is_refused(name, key, value):
    design = gammahw.load_design(DATAPATHS[name])
    try:
        changed = hardware(design.updated({key: value}))
    except gammahw.InputError:
        return True
    return changed != hardware(design)


@pytest.mark.parametrize("key", Adapt.model_fields)
@pytest.mark.parametrize("name", DATAPATHS)
def test_every_key_of_adapt(name, key):
    given = DATAPATHS[name].get("adapt", {})
    value = not given.get(key) if key == "normalize" else OTHER_VALUES[key]
    assert changes_or_is_refused(name, f"adapt.{key}", value)


@pytest.mark.parametrize("name", DATAPATHS)
def test_every_key_of_formats(name):
    ignored = [s for s in SIGNALS if not changes_or_is_refused(name, f"formats.{s}", "Q3.7")]
    assert ignored == []
    assert changes_or_is_refused(name, "formats.rounding", "floor")
    assert changes_or_is_refused(name, "formats.overflow", "wrap")


def test_a_key_that_is_accepted_and_ignored_would_be_found():
    assert not changes_or_is_refused("gamma", "limits.sqnr", 12)
