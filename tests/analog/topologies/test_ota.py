"""The sky130 ladder against plain ngspice, the whole library, and the laws of weak inversion."""

import json

import numpy as np
import pytest
from scipy.signal import periodogram

import gammahw
from gammahw.analog.fitting.circuit_design import circuit_job
from gammahw.analog.spice.runs import run_ac
from gammahw.analog.topologies.assembly import circuit_netlist
from gammahw.analog.topologies.parts_list import bill_of_materials
from gammahw.analog.topologies.sizing import mu_error, size_circuit
from gammahw.errors import InputError
from tests.analog.helpers import ROOT, VENDOR, run_plain, use_ngspice
from tests.cli.helpers import run_cli

pytestmark = pytest.mark.usefixtures("sky130")


def ota(order=2, depth=1e-3, **analog):
    tables = {"filter": {"order": order, "depth": depth}, "analog": {"topology": "ota", **analog}}
    return gammahw.load_design(tables | {"signal": {"samples": 1500}})


def exported_depth(made, folder):
    gammahw.netlist(made, analysis="ac", output=folder / "ac.cir")
    return run_plain(folder / "ac.cir")[f"delay_x{made.filter.order}"]


def test_the_exported_deck_has_the_asked_depth(tmp_path):
    assert exported_depth(ota(), tmp_path) == pytest.approx(1e-3, rel=1e-3)
    (models,) = tmp_path.glob("models-*.lib")
    assert models.stat().st_size < 50_000 and "Apache License" in models.read_text()


@pytest.mark.long
@pytest.mark.parametrize("version", ["system", "41"])
@pytest.mark.parametrize("order", [2, 4, 8])
def test_every_depth_is_met(order, version, tmp_path, monkeypatch):
    use_ngspice(version, monkeypatch)
    for depth in (100e-6, 1e-3, 10e-3):
        assert exported_depth(ota(order, depth), tmp_path) == pytest.approx(depth, rel=1e-3)


@pytest.mark.long
def test_the_cut_library_gives_what_the_whole_one_does(sky130, tmp_path):
    made = gammahw.netlist(ota(), analysis="noise", output=tmp_path / "cut.cir")
    (name,) = made.files
    (tmp_path / "whole.cir").write_text(made.text.replace(f".include {name}", f".lib {sky130} tt"))
    cut, whole = (run_plain(tmp_path / f"{each}.cir") for each in ("cut", "whole"))
    assert cut["onoise_total"] == pytest.approx(whole["onoise_total"], rel=1e-6)


def test_the_bias_sets_the_rate():
    built = size_circuit(ota())
    faster = built.topology.retuned(built, np.array(2.0))
    delays = [
        -np.angle(run_ac(circuit_netlist(each), 0.1, 1)[1][2, 0]) / (0.2 * np.pi)
        for each in (built, faster)
    ]
    assert delays[0] / delays[1] == pytest.approx(1.9, abs=0.1)


def test_a_given_bias_sets_the_capacitance():
    built = size_circuit(ota(ota={"bias": "2n"}))
    assert abs(mu_error(built)) < 1e-4 and built.parts["bias"] == [2e-9]
    both = size_circuit(ota(ota={"bias": "2n"}, capacitance=2 * built.capacitance))
    assert mu_error(both) == pytest.approx(-0.5, abs=0.01)


def test_the_figures_follow_the_laws_of_weak_inversion():
    built = size_circuit(ota(capacitance="20p"))
    figures, thermal = built.topology.figures(built), 0.02585
    knee = figures["bias"] / (built.capacitance * built.rate)
    assert 1.2 < knee / (2 * thermal) < 1.7
    assert figures["power"] == pytest.approx(3 * 1.8 * figures["bias"], rel=0.03)
    assert figures["capacitor_area"] == pytest.approx(2 * 20e-12 / 2e-3, rel=0.01)
    gates = 2 * 2 * (40 * 3 + 1.5 * 19 + 12) + 3 * 6 * 19
    assert figures["transistor_area"] == pytest.approx(gates * 1e-12)
    assert figures["linear_range"] == pytest.approx(knee * np.sqrt(0.03), rel=0.15)
    # Pelgrom's law, with the process's 5.856 and 3.356 mV·µm.
    stage = np.sqrt(2 * (5.856e-3**2 / 120 + 3.356e-3**2 / 28.5))
    assert figures["offset_sigma"] == pytest.approx(stage * np.sqrt(2), rel=0.2)


@pytest.mark.long
def test_the_example_passes_with_its_schematic_and_parts(tmp_path):
    assert run_cli("circuit", ROOT / "circuits" / "ota.toml", "-o", tmp_path).status == 0
    found = json.loads((tmp_path / "report.json").read_text())["circuit"]
    assert found["power"] > 0 and found["noise"]["noise"] > 0
    for name in ("bom.csv", "schematic.svg"):
        assert all(part in (tmp_path / name).read_text() for part in ("XMR", "XMF1", "XC4"))
    example = gammahw.load_design(ROOT / "circuits" / "ota.toml")
    overdriven = gammahw.verify(example.updated({"analog.scale": 8 * found["scale"]}))
    assert overdriven.check("distortion").status == "fail"


@pytest.mark.long
def test_a_derived_scale_allows_for_what_the_transistors_rectify():
    """On 20 pF, the inner nodes of a deep ladder are far too slow for white noise."""
    result = gammahw.circuit(
        ota(depth=10e-3, capacitance="20p").updated({"signal.source": "white"})
    )
    assert result.check("distortion").status == "pass"
    louder = result.design.updated({"analog.scale": 5 * result.design.analog.scale})
    assert gammahw.circuit(louder).check("distortion").status == "fail"


def test_only_a_design_that_names_no_signal_gets_noise_within_the_band():
    def faster_than_a_stage(made):
        hertz, powers = periodogram(circuit_job(made).u, 48000, "hann")
        return powers[hertz > 1.5 * 2000 / (2 * np.pi)].sum() / powers.sum()

    assert faster_than_a_stage(ota()) < 1e-3
    assert faster_than_a_stage(ota().updated({"signal.source": "white"})) > 0.9
    assert faster_than_a_stage(ota(topology="gm-c")) > 0.9


@pytest.mark.long
@pytest.mark.parametrize(("order", "depth", "rate"), [(2, 10e-3, None), (8, 100e-6, 400e3)])
def test_a_bare_ladder_passes_with_as_much_signal_as_it_takes(order, depth, rate):
    made = ota(order, depth).updated({"signal.sample_rate": rate, "signal.samples": 20_000})
    result = gammahw.circuit(made)
    assert result.passed and "the corner of a stage" in " ".join(result.verdict_notes)
    assert result.check("distortion").value > 0.003
    np.testing.assert_array_equal(circuit_job(result.design).u, circuit_job(made).u)


def test_the_opamps_of_a_sum_have_rails_of_their_own():
    made = ota(supply=1.8, summing="opamp", opamp={"rails": 1.2})
    built = size_circuit(gammahw.load_design(made.to_dict()))
    assert built.opamp.rails == (-1.2, 1.2) and "-1.2 V and 1.2 V" in built.topology.caveats()[-1]
    bill = bill_of_materials(built)
    assert "capacitor,4.8e-11,F,\n" in bill and ",ohm,1\n" in bill


def test_the_supply_feeds_the_transistors_directly():
    built = size_circuit(ota(supply=1.62))
    assert "Vdd vdd vss 1.62\n" in circuit_netlist(built).text and built.input_stage is None


def test_the_models_are_found_from_a_key_or_the_environment(sky130, monkeypatch, tmp_path):
    assert size_circuit(ota()).topology.process() == sky130
    monkeypatch.setenv("PDK_ROOT", str(tmp_path))
    assert size_circuit(ota(pdk=sky130)).topology.process() == sky130
    with pytest.raises(InputError, match=r"PDK_ROOT: there is no sky130\.lib\.spice in"):
        size_circuit(ota())
    monkeypatch.delenv("PDK_ROOT")
    with pytest.raises(InputError, match=r"needs the sky130 PDK: set analog\.pdk"):
        size_circuit(ota())


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"capacitance": "10n", "depth": 1e-4}, "lower analog.capacitance"),
        ({"capacitance": "1p", "depth": 1.0}, "raise analog.capacitance"),
        ({"supply": 3.3}, "take at most 1.98 V"),
        ({"supply": 1.0}, "do not work on 1 V"),
        ({"capacitance": "1u"}, "does not suit a chip"),
        ({"ota": {"bias": "1m"}}, "analog.ota.bias must be from"),
        ({"ota": {"common_mode": 1.5}}, "the transistors do not work"),
        ({"ota": {"pair": [40, 30]}}, "less than or equal to 20"),
        ({"order": 65, "depth": 0.1}, "at most 64 stages"),
        ({"pdk": "other.lib"}, "is not sky130"),
        ({"pdk": "absent.lib"}, "analog.pdk: there is no"),
        ({"summing": "opamp", "opamp": {"model": "amp.lib"}}, "cannot share a deck"),
    ],
)
def test_what_cannot_be_built_is_named(keys, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.lib").write_text(".lib tt\n.param a=1\n.endl\n")
    (tmp_path / "amp.lib").write_text(VENDOR, encoding="utf-8")
    with pytest.raises(InputError, match=message):
        size_circuit(ota(**keys))
