"""A user of the wrapper in cocotb, through cocotbext-axi. It knows the map from the C header alone.

`test_axi.py` runs it in a folder that has the header, and `cases.json` with what to expect.
"""

import json
import random
import re
from pathlib import Path

import cocotb
from cocotb.clock import Clock
from cocotb.simtime import get_sim_time
from cocotb.triggers import ClockCycles
from cocotbext.axi import (
    AxiLiteBus,
    AxiLiteMaster,
    AxiResp,
    AxiStreamBus,
    AxiStreamSink,
    AxiStreamSource,
)

CASES = json.loads(Path("cases.json").read_text())
DEFINES = re.findall(
    r"#define GAMMA_FILTER_AXI_(\w+) (\w+)", Path("gamma_filter_axi.h").read_text()
)
MAP = {name: int(value.removesuffix("u"), 0) for name, value in DEFINES}
timed = cocotb.test(timeout_time=20, timeout_unit="ms")


class Board:
    def __init__(self, dut):
        self.dut = dut
        timing = dut.aclk, dut.aresetn, False
        self.source = AxiStreamSource(AxiStreamBus.from_prefix(dut, "s_axis"), *timing)
        self.sink = AxiStreamSink(AxiStreamBus.from_prefix(dut, "m_axis"), *timing)
        self.master = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axi"), *timing)

    @classmethod
    async def start(cls, dut, *, pauses=True):
        dut.aresetn.value = 0
        Clock(dut.aclk, 10, "ns").start(start_high=False)
        await ClockCycles(dut.aclk, 2)
        board = cls(dut)
        writes, reads = board.master.write_if, board.master.read_if
        channels = [writes.aw_channel, writes.w_channel, writes.b_channel]
        channels += [reads.ar_channel, reads.r_channel, board.source, board.sink]
        for channel in channels if pauses else ():
            channel.set_pause_generator(iter(lambda: random.random() < 0.5, None))
        await ClockCycles(dut.aclk, 2)
        dut.aresetn.value = 1
        return board

    async def read(self, name, word=0):
        answer = await self.master.read(MAP[name] + 4 * word, 4)
        assert answer.resp == AxiResp.OKAY
        return int.from_bytes(answer.data, "little", signed=name == "WEIGHT")

    async def write(self, name, value, word=0, answer=AxiResp.OKAY):
        data = value.to_bytes(4, "little", signed=value < 0)
        assert (await self.master.write(MAP[name] + 4 * word, data)).resp == answer

    async def values(self):
        weights = [await self.read("WEIGHT", k) for k in range(MAP["WEIGHT_WORDS"])]
        return [await self.read("MU"), *weights]

    async def stream(self, case, start=0, stop=None):
        """One packet of samples, whose rows must come back as one. All lanes have 16 bits."""

        def packet(count, size, lanes):
            data = bytearray(count * size)
            for name, codes in lanes.items():
                for n, code in enumerate(codes[start:stop]):
                    at = n * size + MAP[f"{name}_OFFSET"]
                    data[at : at + 2] = code.to_bytes(2, "little", signed=True)
            return data

        count = len(case["y"][start:stop])
        await self.source.send(
            packet(count, MAP["SAMPLE_BYTES"], {"U": CASES["u"], "D": CASES["d"]})
        )
        rows = await self.sink.recv()
        assert rows.tdata == packet(count, MAP["ROW_BYTES"], {"Y": case["y"], "E": case["e"]})


@timed
async def rows_values_and_flags_under_back_pressure(dut):
    board, case = await Board.start(dut), CASES["plain"]
    assert await board.read("ID") == MAP["ID_VALUE"]
    assert await board.values() == case["values"][0]
    assert await board.read("OVERFLOW") == 0
    await board.stream(case, 0, 20)
    await board.write("COMMAND", MAP["COMMAND_HOLD"])
    streaming = cocotb.start_soon(board.stream(case, 20, -1))
    assert await board.values() == case["values"][19]
    await streaming
    await board.write("COMMAND", MAP["COMMAND_RELEASE"])
    await board.stream(case, -1)
    assert await board.values() == case["values"][-1]

    flags = [1 << MAP[f"OVERFLOW_{signal.upper()}_BIT"] for signal in case["overflowed"]]
    assert await board.read("OVERFLOW") == sum(flags)
    await board.write("OVERFLOW", flags[0])
    assert await board.read("OVERFLOW") == sum(flags[1:])


@timed
async def a_shift_is_a_smaller_step_and_a_restart_forgets(dut):
    board = await Board.start(dut)
    await board.stream(CASES["plain"], 0, 10)
    await board.write("COMMAND", MAP["COMMAND_RESTART"])
    assert await board.values() == CASES["plain"]["values"][0]
    await board.write("SHIFT_W", 2)
    await board.write("SHIFT_MU", 9)
    assert await board.read("SHIFT_MU") == 9
    await board.stream(CASES["slower"])
    assert await board.values() == CASES["slower"]["values"][-1]


@timed
async def loaded_values_stay_while_frozen(dut):
    board, case = await Board.start(dut), CASES["loaded"]
    mu, *weights = case["values"][-1]
    await board.write("CONTROL", MAP["CONTROL_FREEZE"])
    await board.write("MU", mu)
    for k, weight in enumerate(weights):
        await board.write("WEIGHT", weight, k)
    await board.write("COMMAND", MAP["COMMAND_LOAD"])
    assert await board.read("COMMAND") == MAP["COMMAND_LOAD"] | MAP["COMMAND_HOLD"]
    await board.stream(case, 0, 1)
    assert await board.read("COMMAND") == 0
    assert await board.values() == [mu, *weights]
    await board.stream(case, 1)
    assert await board.values() == [mu, *weights]


@timed
async def a_wrong_access_is_refused_and_changes_nothing(dut):
    board = await Board.start(dut)
    wrong = [("ID", 0), ("WEIGHT", 1 << 23), ("MU", -1), ("SHIFT_W", 16), ("COMMAND", 0x18)]
    for name, value in wrong:
        await board.write(name, value, answer=AxiResp.SLVERR)
    await board.write("WEIGHT", 0, MAP["WEIGHT_WORDS"], answer=AxiResp.SLVERR)
    assert (await board.master.write(MAP["WEIGHT"], b"\x01")).resp == AxiResp.SLVERR
    beyond = MAP["WEIGHT"] + 4 * MAP["WEIGHT_WORDS"]
    assert (await board.master.read(beyond, 4)).resp == AxiResp.SLVERR
    assert await board.read("COMMAND") == await board.read("SHIFT_W") == 0
    assert await board.values() == CASES["plain"]["values"][0]


@timed
async def the_wrapper_keeps_the_modules_pace(dut):
    board = await Board.start(dut, pauses=False)
    await board.stream(CASES["plain"], 0, 1)
    start = get_sim_time("ns")
    await board.stream(CASES["plain"], 1)
    assert (get_sim_time("ns") - start) / 10 <= CASES["clocks"] * (len(CASES["u"]) + 6)
