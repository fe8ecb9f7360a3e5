"""A cocotb test of a gamma filter, with gammahw's model as its scoreboard.

    gammahw rtl circuits/identify.toml -o out/rtl
    python examples/cocotb/test_gamma_filter.py out/rtl/design.toml out/rtl/gamma_filter.sv

It needs cocotb 2 and Icarus Verilog.
"""

import os
import random
import sys
import tempfile
from pathlib import Path

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, RisingEdge

from gammahw.testing import Scoreboard


async def monitor(dut, board):
    """Tell the scoreboard what each rising edge takes and gives."""
    while True:
        await RisingEdge(dut.clk)
        if dut.rst.value:
            board.reset()
            continue
        if dut.in_valid.value and dut.in_ready.value:
            board.step(in_u=dut.in_u.value, in_d=dut.in_d.value)
        if dut.out_valid.value:
            board.check(
                out_y=dut.out_y.value,
                out_e=dut.out_e.value,
                out_mu=dut.out_mu.value,
                out_w=dut.out_w.value,
            )


async def send(dut, sample):
    for port, code in sample.items():
        getattr(dut, port).value = code
    dut.in_valid.value = 1
    await RisingEdge(dut.clk)
    while not dut.in_ready.value:
        await RisingEdge(dut.clk)
    dut.in_valid.value = 0


@cocotb.test(timeout_time=100, timeout_unit="ms")
async def golden_vectors_with_random_gaps(dut):
    board = Scoreboard(os.environ["GAMMA_DESIGN"])
    dut.rst.value, dut.in_valid.value = 1, 0
    Clock(dut.clk, 10, "ns").start(start_high=False)
    cocotb.start_soon(monitor(dut, board))
    for sequence in board.episodes():
        dut.rst.value = 1
        await ClockCycles(dut.clk, 2)
        dut.rst.value = 0
        for sample in sequence:
            await send(dut, sample)
            if random.random() < 0.1:
                await RisingEdge(dut.clk)
        await ClockCycles(dut.clk, 16)
        board.finish()


def main(design, *sources):
    from cocotb_tools.check_results import get_results
    from cocotb_tools.runner import get_runner

    runner, top = get_runner("icarus"), "gamma_filter"
    with tempfile.TemporaryDirectory() as build:
        runner.build(sources=sources, hdl_toplevel=top, build_dir=build, timescale=("1ns", "1ps"))
        given = {"GAMMA_DESIGN": str(Path(design).resolve())}
        results = runner.test(Path(__file__).stem, top, extra_env=given, seed=1)
        tests, failures = get_results(results)
    return int(failures > 0 or tests == 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
