"""PartsListRow values, preferred numbers, and the `[analog]` table."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gammahw
from gammahw.analog.analysis.scaling import fitted_circuit
from gammahw.analog.solver.linear import frequency_response
from gammahw.analog.topologies.assembly import circuit_model, circuit_netlist
from gammahw.analog.topologies.parts_list import parts_list
from gammahw.analog.topologies.series import decade, preferred
from gammahw.analog.topologies.sizing import complete_circuit, mu_error, size_circuit
from tests.analog.helpers import TOPOLOGIES, WEIGHTS, circuit, design, noise


def test_the_series_are_the_published_ones():
    assert decade("E6") == (100, 150, 220, 330, 470, 680)
    assert decade("E12") == (100, 120, 150, 180, 220, 270, 330, 390, 470, 560, 680, 820)
    assert decade("E96")[:6] + decade("E96")[-3:] == (100, 102, 105, 107, 110, 113, 931, 953, 976)
    assert 920 in decade("E192")
    assert (preferred(9700, "E24"), preferred(4.6e-9, "E6")) == (1e4, 4.7e-9)


@given(st.floats(0, 9), st.sampled_from([None, "E6", "E24", "E96"]))
def test_the_default_resistor_is_practical(exponent, series):
    built = circuit(2, 0.5, sample_rate=2 * 10**exponent, series=series)
    resistance, capacitance = built.parts["resistance"][0], built.parts["capacitance"][0]
    assert 1e3 * (1 - 1e-9) <= resistance <= 1e6 * (1 + 1e-9)
    assert mu_error(built) == pytest.approx(
        1 / (resistance * capacitance) / 10**exponent - 1, abs=1e-9
    )
    assert abs(mu_error(built)) <= {None: 0, "E6": 0.21, "E24": 0.04, "E96": 0.01}[series]
    assert preferred(resistance, series) == resistance


@pytest.mark.parametrize("topology", TOPOLOGIES)
@pytest.mark.parametrize("series", [None, "E24"])
def test_a_completed_design_gives_the_same_circuit(topology, series):
    made = design(topology=topology, series=series)
    completed = complete_circuit(made)
    assert completed.analog.capacitance is not None
    assert circuit_netlist(size_circuit(completed)) == circuit_netlist(size_circuit(made))


def test_one_given_part_sets_the_other():
    assert circuit(resistance="4k7").parts["capacitance"][0] == pytest.approx(1 / (14400 * 4700))
    assert circuit(capacitance="10n").parts["resistance"][0] == pytest.approx(1 / 14400e-8)
    biased = circuit(topology="gm-c", gm={"bias": "1u"})
    assert biased.parts["capacitance"][0] == pytest.approx(1e-6 / (2 * 0.025865 * 14400), rel=1e-4)


@pytest.mark.parametrize("weights", [WEIGHTS, [-30, 0, -2, 0, 0], [0, 0, 1e-3, 1e-12, 0]])
def test_the_summing_stage_gives_the_weights_of_either_sign(weights):
    built = circuit(4, 0.3, weights, summing="opamp")
    assert built.summer.built_weights(built) == pytest.approx(weights, abs=1e-11)
    assert built.parts["summing"].min() >= 1e4
    gains = frequency_response(circuit_model(built), np.array([10.0]))[:, 0]
    assert gains[-1] == pytest.approx(np.dot(weights, gains[:-1]), rel=1e-3)


@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_the_parts_list_has_the_netlists_parts(topology):
    built = circuit(2, 0.3, [1, -1, 0.5], topology=topology, summing="opamp", series="E96")
    lines = circuit_netlist(built).text.split(".subckt gamma_memory")[1].splitlines()[1:]
    elements = {line.split()[0]: line.split()[-1] for line in lines if line[0] in "RCSXBE"}
    listed = {name: part for part in parts_list(built) for name in part.names.split(", ")}
    assert set(listed) == {name for name in elements if not name.startswith("Rnoise")}
    assert all(float(elements[name]) == listed[name].value for name in listed if name[0] in "RC")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"topology": "ladder"}, "analog.topology: unknown topology 'ladder'"),
        ({"capacitance": 0}, "analog.capacitance: should be greater"),
        ({"capacitance": "10n\n.control"}, "is not a number"),
        ({"taper": 3}, 'taper is for topology = "passive"'),
        ({"opamp": {"gbw": "1M"}}, 'needs topology = "opamp"'),
        ({"topology": "gm-c", "resistance": "1k"}, 'resistance is for .* not "gm-c"'),
        ({"topology": "opamp", "opamp": {"rails": [0, 5]}}, r"give analog.supply"),
        ({"topology": "opamp", "opamp": {"name": "a"}}, "give its file as model"),
        ({"topology": "switched-cap", "mu": 1.5}, "sharing charge gives at most 1"),
        ({"topology": "passive", "taper": 100, "order": 16}, "lower it, or use buffers"),
        ({"topology": "switched-cap", "summing": "opamp", "sample_rate": 1e6}, "cannot settle"),
        ({"capacitance": "1n", "resistance": "69"}, "1.01e.03 times the rate"),
        ({"sample_rate": 1e20}, "is outside"),
    ],
)
def test_what_cannot_be_built_is_refused_with_its_cause(keys, message):
    with pytest.raises(gammahw.InputError, match=message):
        circuit(**keys)


def test_a_switched_circuit_refuses_a_scale_at_which_its_sum_clips():
    with pytest.raises(gammahw.InputError, match="summing op-amps clip"):
        fitted_circuit(design(topology="switched-cap", summing="opamp", scale=50), noise())


def test_values_are_read_as_engineers_write_them():
    keys = {"rails": "±15V", "gbw": "3MHz", "slew": "0.5V/us", "noise": "18nV/√Hz"}
    analog = design(topology="OpAmp", series="e24", opamp=keys).analog
    assert (analog.topology, analog.series, analog.opamp.rails) == ("opamp", "E24", (-15, 15))
    assert (analog.opamp.gbw, analog.opamp.slew, analog.opamp.noise) == (3e6, 5e5, 18e-9)


def test_a_tapered_ladder_keeps_to_e6():
    parts = circuit(5, topology="passive", taper=2.6, series="E6").parts
    assert {f"{value:.1e}"[:3] for value in parts["capacitance"]} <= {
        "1.0",
        "1.5",
        "2.2",
        "3.3",
        "4.7",
        "6.8",
    }
