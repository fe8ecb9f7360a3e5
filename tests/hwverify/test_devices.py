"""`rtl --device`: choosing the multipliers, and the checks with and without the device's tools."""

import json
from dataclasses import replace

import pytest

import gammahw
from gammahw.codegen.folding.schedule import clocks_per_sample
from gammahw.errors import InputError
from gammahw.graph.devices import DEVICES
from gammahw.hwverify import device_checks, place_route
from gammahw.hwverify.generated import Generated
from gammahw.hwverify.ice40_timing import Paths
from gammahw.hwverify.target import load_target
from gammahw.report.pages.rtl import speed
from tests.engines.helpers import vector_design
from tests.hwverify.helpers import changed, placed, random_vectors

long = pytest.mark.long
UP5K = DEVICES["ice40-up5k"]


def design(**keys):
    keys = {key.replace("_", ".", 1): value for key, value in keys.items()}
    keys["filter.weights"] = [0.0] * (keys.get("filter.order", 8) + 1)
    return vector_design("benchmark").updated({"signal.samples": 300, **keys})


def generated(design):
    hardware = load_target(design).hardware
    return Generated.of(hardware, random_vectors(hardware, 0))


def statuses(checks):
    return {check.name: check.status for check in checks}


def test_the_fewest_multipliers_keep_the_rate():
    hardware = load_target(design()).hardware
    clocks = {n: clocks_per_sample(replace(hardware, multipliers=n)) for n in range(1, 9)}
    for allowed in range(min(clocks.values()), clocks[1] + 2):
        fewest = min(n for n in clocks if clocks[n] <= allowed)
        assert device_checks.fewest_multipliers(hardware, UP5K, allowed) == fewest
    assert clocks[device_checks.fewest_multipliers(hardware, UP5K, 2)] == min(clocks.values())
    small = load_target(design(filter_order=1)).hardware
    assert device_checks.fewest_multipliers(small, UP5K, 2) is None


@long
def test_the_choice_is_saved_and_the_rate_is_judged_without_tools(tmp_path):
    fast = design(signal_sample_rate=250e3)
    result = gammahw.rtl(fast, device="iCE40-UP5K", tools=False, exports=())
    assert statuses(result.checks) == {"sample_rate": "pass"}
    result.save(tmp_path)
    assert gammahw.load_design(tmp_path / "design.toml").rtl.multipliers == 2
    data = json.loads((tmp_path / "report.json").read_text())
    assert data["device"]["samples_per_second"] == 12e6 / data["clocks_per_sample"] >= 250e3
    assert len(data["schedule"]["steps"]) == len(result.schedule.loops)
    assert "Schedule" in (tmp_path / "report.md").read_text()


def test_the_sample_rate_is_judged_at_the_clock():
    hardware = load_target(design(rtl_multipliers=1)).hardware
    clocks = clocks_per_sample(hardware)
    assert device_checks.sample_rate_check(hardware, clocks * 250e3, 250e3).status == "pass"
    slow = device_checks.sample_rate_check(hardware, 12e6, 250e3)
    assert slow.status == "fail"
    assert f"{250e3 * clocks / 1e6:g} MHz" in slow.advice


def test_the_summary_claims_no_speed_at_a_clock_that_is_missed():
    placement = place_route.Placement({}, 30e6)
    met, missed = (
        speed(device_checks.Implementation(UP5K, f, 100, placement)) for f in (12e6, 48e6)
    )
    assert "120,000" in met and "300,000" in met
    assert "480,000" not in missed and "300,000" in missed


def test_a_networks_saved_design_has_the_choice_too(tmp_path):
    network = {"kind": "focused", "order": 2, "hidden": [2], "bits": 6}
    signal = {"source": "mackey-glass", "samples": 1500, "horizon": 2}
    target = load_target({"network": network, "signal": signal, "adapt": {}}).folded(2)
    assert "multipliers = 2" in target.attachments(tmp_path)["design.toml"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "up5k"}, "ice40-up5k"),
        ({"clock": "12MHz"}, "--device"),
        ({"device": "ecp5", "clock": "12"}, "12MHz"),
        ({"device": "ecp5", "clock": "12mHz"}, "12MHz"),
        ({"device": "ecp5", "clock": "fast"}, "not a number"),
        ({"device": "ecp5", "clock": float("nan")}, "--clock"),
    ],
)
def test_a_bad_device_or_clock_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        gammahw.rtl(design(), **options)


def test_without_the_tools_the_checks_say_what_to_install(monkeypatch):
    monkeypatch.setattr(place_route, "find_spec", lambda name: None)
    made = generated(design(rtl_multipliers=1))
    checks, placement = device_checks.device_checks(made, UP5K, 12e6, None)
    assert placement is None
    assert statuses(checks) == dict.fromkeys(("fit", "clock", "netlist"), "not-run")
    assert all("pip install 'gammahw[devices]'" in check.detail for check in checks)


@long
@pytest.mark.parametrize("name", DEVICES)
def test_the_benchmark_passes_on_each_device(name):
    made, device = generated(design(rtl_multipliers=1)), DEVICES[name]
    checks, placement = device_checks.device_checks(made, device, 12e6, "icarus")
    assert statuses(checks) == dict.fromkeys(("fit", "clock", "netlist"), "pass")
    dsps = placement.resources["DSPs"]
    assert (dsps.used, dsps.available) == (1, device.dsps)


@long
def test_a_wrong_netlist_and_too_fast_a_clock_fail():
    made = generated(design(rtl_multipliers=1, filter_order=2))
    wrong = replace(made, source=changed(made.source, "17'(d) - 17'(y)", "17'(d) + 17'(y)"))
    checks, _ = device_checks.device_checks(wrong, UP5K, 200e6, "icarus")
    assert statuses(checks) == {"fit": "pass", "clock": "fail", "netlist": "fail"}


@long
def test_the_parallel_form_soon_has_too_many_dsps_for_the_up5k():
    checks, _ = device_checks.device_checks(generated(design(filter_order=2)), UP5K, 1e6, "icarus")
    assert statuses(checks) == {"fit": "fail", "netlist": "pass"}


@long
def test_a_clock_that_only_nextpnrs_blindness_to_dsps_allows_fails():
    """In the parallel form, the output and then the update of μ pass three DSPs in one clock."""
    made = generated(design(filter_order=1))
    checks, placement = device_checks.device_checks(made, UP5K, 12e6, "icarus")
    assert statuses(checks) == {"fit": "pass", "clock": "fail", "netlist": "pass"}
    assert placement.nextpnr_clock > 12e6


@long
def test_without_the_dsps_delays_the_longest_path_is_nextpnrs(tmp_path):
    placement = placed(load_target(design(rtl_multipliers=1, filter_order=2)).hardware, tmp_path)
    longest = Paths((tmp_path / "routed.sdf").read_text()).longest()
    assert 1e12 / longest == pytest.approx(placement.nextpnr_clock, rel=1e-4)


SDF = """
(INTERCONNECT \\$a/O dsp/A_3 (500:500:500) (500:500:500))
(INTERCONNECT dsp/O_20 sum/I1 (700:700:700) (700:700:700))
(INTERCONNECT sum/O b/I0 (300:300:300) (300:300:300))
(INSTANCE \\$a)
  (IOPATH CLK O (1400:1400:1400) (1400:1400:1400))
(INSTANCE dsp)
  (IOPATH CLK O_20 (100:100:100) (100:100:100))
  (SETUPHOLD (posedge A_3) (posedge CLK) (100:100:100) (0:0:0))
(INSTANCE sum)
  (IOPATH I1 O (8000:8000:8000) (8000:8000:8000))
(INSTANCE b)
  (SETUPHOLD (posedge I0) (posedge CLK) (1000:1000:1000) (0:0:0))
"""
BEFORE, AFTER = 1400 + 500, 700 + 8000 + 300 + 1000


@pytest.mark.parametrize(
    ("registers", "longest"),
    [
        ({}, BEFORE + 9050 + AFTER),
        ({"A_REG": "1"}, 9050 + AFTER),
        ({"A_REG": "1", "TOPOUTPUT_SELECT": "01"}, 2010 + AFTER),
        ({"A_REG": "1", "BOTOUTPUT_SELECT": "01"}, 9050 + AFTER),
    ],
)
def test_a_path_runs_through_a_dsp_unless_that_has_a_register(registers, longest):
    settings = {f"{port}_REG": "0" for port in "ABCD"}
    settings |= {"TOPOUTPUT_SELECT": "11", "BOTOUTPUT_SELECT": "11", **registers}
    paths = Paths(SDF)
    assert paths.longest() == 100 + AFTER
    cells = {"dsp": {"type": "ICESTORM_DSP", "parameters": settings}}
    paths.add_dsps({"modules": {"top": {"cells": cells}}})
    assert paths.longest() == longest


@long
@pytest.mark.parametrize(("multipliers", "rate"), [(1, 570e3), (5, 1200e3)])
def test_the_benchmark_keeps_its_size_and_speed(multipliers, rate, tmp_path):
    hardware = load_target(design(rtl_multipliers=multipliers)).hardware
    placement = placed(hardware, tmp_path)
    assert placement.resources["logic cells"].used <= 1160
    assert placement.fastest_clock / clocks_per_sample(hardware) >= rate


@long
def test_a_normalized_laguerre_filter_of_order_24_keeps_48_khz_at_12_mhz(tmp_path):
    keys = {
        "filter": {"memory": "laguerre", "order": 24},
        "adapt": {"normalize": True},
        "signal": {"samples": 40_000, "plant": {"mu": 0.2, "weights": [0.1, 0.5, -0.6, 0.4]}},
        "rtl": {"multipliers": 1},
    }
    hardware = load_target(keys).hardware
    assert clocks_per_sample(hardware) <= 12e6 / 48e3
    assert placed(hardware, tmp_path).fastest_clock >= 12e6
