"""`optimize --device`: word lengths priced in a device's DSP blocks and logic."""

import numpy as np
import pytest

import gammahw
from gammahw.codegen.folding.schedule import schedule
from gammahw.errors import InputError
from gammahw.graph.cost import cost
from gammahw.graph.devices import DEVICES
from gammahw.hwverify.target import load_target
from tests.engines.helpers import vector_design
from tests.hwverify.helpers import ROOT, placed

UP5K = DEVICES["ice40-up5k"]


def benchmark(**formats):
    keys = {f"formats.{name}": form for name, form in formats.items()}
    return load_target(vector_design("benchmark").updated(keys | {"rtl.multipliers": 1})).hardware


@pytest.mark.parametrize("formats", [{}, {"mu_operand": "UQ1.19"}, {"tap": "Q1.20"}])
def test_the_widest_operands_are_those_of_the_shared_multiplier(formats):
    hardware = benchmark(**formats)
    (multiplier,) = schedule(hardware).multipliers
    assert list(cost(hardware.graph).widest_operands) == sorted(multiplier.bits)


@pytest.mark.parametrize(
    ("operands", "blocks"), [((16, 16), 1), ((12, 17), 1), ((16, 18), 2), ((22, 26), 4)]
)
def test_a_single_bit_past_a_dsps_width_takes_no_block(operands, blocks):
    assert UP5K.blocks(operands) == blocks


def test_the_bit_that_takes_another_block_costs_far_more_than_those_before():
    costs = [cost(benchmark(weight_operand=f"Q3.{bits - 3}").graph) for bits in range(17, 21)]
    prices = list(map(DEVICES["ecp5"].price, costs))
    within, past, block = np.diff(prices)
    assert 0 < within < past < block / 4


@pytest.mark.long
@pytest.mark.parametrize("name", DEVICES)
@pytest.mark.parametrize("past", [-2, 1, 2])
def test_the_price_follows_nextpnr(name, past, tmp_path):
    device = DEVICES[name]
    operand = f"Q3.{device.dsp_bits + past - 3}"
    hardware = benchmark(weight_operand=operand, tap="Q1.14", input="Q1.14", sensitivity="Q4.11")
    used = {kind: use.used for kind, use in placed(hardware, tmp_path, device).resources.items()}
    found = cost(hardware.graph)
    assert device.blocks(found.widest_operands) == used["DSPs"]
    assert 0.75 < device.price(found) / (used["logic cells"] + 100 * used["DSPs"]) < 1.5


def test_a_device_and_another_cost_are_refused():
    with pytest.raises(InputError, match="--device or --cost"):
        gammahw.optimize(vector_design("benchmark"), cost="registers", device="ecp5")


@pytest.mark.long
def test_the_search_keeps_the_heat_sinks_filter_on_one_dsp(tmp_path):
    result = gammahw.optimize(ROOT / "circuits" / "heat-sink.toml", device=UP5K.name)
    assert result.passed
    hardware = load_target(result.design.updated({"rtl.multipliers": 1})).hardware
    assert placed(hardware, tmp_path).resources["DSPs"].used == 1
    result.save(tmp_path / "out")
    assert "1 of the iCE40 UP5K's 8 DSP blocks" in (tmp_path / "out" / "report.md").read_text()
