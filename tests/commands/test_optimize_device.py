"""`optimize --device`: word lengths priced in a device's DSP blocks and logic."""

import pytest

import gammahw
from gammahw.codegen.folding.schedule import schedule
from gammahw.errors import InputError
from gammahw.graph.cost import cost
from gammahw.graph.devices import DEVICES
from gammahw.hwverify.target import load_target
from tests.engines.helpers import vector_design
from tests.hwverify.helpers import ROOT


def benchmark(**formats):
    keys = {f"formats.{name}": form for name, form in formats.items()}
    return load_target(vector_design("benchmark").updated(keys | {"rtl.multipliers": 1})).hardware


@pytest.mark.parametrize("formats", [{}, {"mu_operand": "UQ1.19"}, {"tap": "Q1.20"}])
def test_the_widest_operands_are_those_of_the_shared_multiplier(formats):
    hardware = benchmark(**formats)
    (multiplier,) = schedule(hardware).multipliers
    assert list(cost(hardware.graph).widest_operands) == sorted(multiplier.bits)


def test_the_bit_past_a_dsps_width_costs_far_more_than_the_one_before():
    costs = [cost(benchmark(weight_operand=f"Q3.{bits - 3}").graph) for bits in (17, 18, 19)]
    below, within, past = map(DEVICES["ecp5"].price, costs)
    assert past - within > 10 * (within - below) > 0


def test_a_device_and_another_cost_are_refused():
    with pytest.raises(InputError, match="--device or --cost"):
        gammahw.optimize(vector_design("benchmark"), cost="registers", device="ecp5")


@pytest.mark.long
def test_the_search_is_no_dearer_on_a_device_than_the_search_for_area(tmp_path):
    design = gammahw.load_design(ROOT / "circuits" / "word-lengths.toml")
    design, device = design.updated({"signal.snr_db": 62}), DEVICES["ice40-up5k"]
    by_area, by_device = (gammahw.optimize(design, device=name) for name in (None, device.name))
    assert by_device.confirmed
    assert device.price(by_device.cost) <= device.price(by_area.cost)
    by_device.save(tmp_path)
    assert "DSP blocks" in (tmp_path / "report.md").read_text()
