"""The checks of an AXI wrapper: the golden vectors through its streams and registers, and lint."""

from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from functools import partial
from pathlib import Path

import numpy as np

from gammahw.codegen.axi import layout as places
from gammahw.codegen.axi.layout import COMMANDS, WORD_BITS, WORD_BYTES, BusLayout, Lane
from gammahw.codegen.ports import Codes
from gammahw.files import write_files
from gammahw.hwverify import simulators
from gammahw.hwverify.simulators import Simulator, Sources
from gammahw.hwverify.tool_checks import TOOL_SECONDS, excerpt, run_lint, tool_check
from gammahw.hwverify.vectors import Vectors, advance, length
from gammahw.results import Check
from gammahw.unfinished import scratch_folder

_BENCH = Path(__file__).parent / "templates" / "axi_bench.sv"
_PACKET = 5
"""Samples from one `tlast` to the next."""


class _Action(IntEnum):
    """A line of the test bench's script starts with one of these."""

    WRITE = 0
    READ = 1
    SEND = 2
    DRAIN = 3


_Line = tuple[_Action, int, int]


def bus_checks(
    layout: BusLayout, sources: Mapping[str, str], vectors: Vectors, simulator: Simulator
) -> tuple[Check, ...]:
    """The checks of the wrapper, which with its module is among `sources`."""
    script = _Script(layout, vectors)
    defines = {
        "WRAPPER": layout.name,
        "SAMPLE_BITS": layout.samples[-1].stop,
        "ROW_BITS": layout.rows[-1].stop,
        "ADDRESS_BITS": layout.address_bits,
        "PATIENCE": 10_000 + 64 * layout.hardware.program.work,
    }
    with scratch_folder() as folder:
        write_files(folder, {**sources, **script.files()})
        wrapper, module = (folder / f"{name}.sv" for name in (layout.name, layout.hardware.name))
        hdl = Sources((_BENCH, wrapper, module), defines={k: str(v) for k, v in defines.items()})

        def simulate() -> tuple[int, str]:
            done = simulators.simulate(
                hdl, "axi_bench", simulator, build=folder, folder=folder, timeout=TOOL_SECONDS
            )
            if done.returncode or f"PASS: {len(script.rows)} rows" not in done.stdout:
                return 1, excerpt(done.stdout)
            return 0, f"{len(vectors):,} samples and the registers equal the model's over AXI"

        lint = partial(run_lint, wrapper, "the wrapper draws no warning")
        return tool_check("bus", simulate), tool_check("bus_lint", lint)


class _Script:
    """The vectors as transactions: control inputs become writes, and a reset becomes a restart."""

    def __init__(self, layout: BusLayout, vectors: Vectors) -> None:
        self.layout = layout
        self.rows: list[int] = []
        self._settings: dict[int, int] = {}
        self.lines: list[_Line] = [(_Action.READ, places.ID, layout.identity)]
        for sequence in vectors.sequences():
            self.lines += self._sequence(sequence)

    def files(self) -> dict[str, str]:
        return {
            "script.txt": "".join(f"{a:x} {place:x} {data:x}\n" for a, place, data in self.lines),
            "rows.txt": "".join(f"{row:x}\n" for row in self.rows),
        }

    def _sequence(self, inputs: Codes) -> Iterator[_Line]:
        layout = self.layout
        response, had_last, row = advance(layout.hardware, inputs, None)[0], False, 0
        shown = {bank.address: bank.initial for bank in layout.banks}
        for at in range(length(inputs)):
            yield from self._set(inputs, at)
            loads, last = layout.loads and inputs["load"][at, 0], at % _PACKET == _PACKET - 1
            if loads:
                for bank in layout.banks:
                    assert bank.load is not None
                    shown[bank.address] = inputs[bank.load.name][at].tolist()
                    yield from _words(_Action.WRITE, bank.address, shown[bank.address])
                yield _Action.WRITE, places.COMMAND, COMMANDS["LOAD"]
            yield _Action.SEND, last, _packed(layout.samples, inputs, at)
            had_last |= last
            if response.valid[at]:
                data = _packed(layout.rows, response.outputs, row)
                self.rows.append(had_last << layout.rows[-1].stop | data)
                if not loads:
                    shown = {
                        bank.address: response.outputs[bank.port.name][row].tolist()
                        for bank in layout.banks
                    }
                had_last, row = False, row + 1
        yield _Action.DRAIN, len(self.rows), 0
        for address, codes in shown.items():
            yield from _words(_Action.READ, address, codes)
        flags = _number([response.outputs[port.name].any() for port in layout.flags])
        words = [flags >> WORD_BITS * word for word in range(layout.flag_words)]
        yield from _words(_Action.READ, places.OVERFLOWS, words)
        yield from _words(_Action.WRITE, places.OVERFLOWS, words)
        yield _Action.WRITE, places.COMMAND, COMMANDS["RESTART"]

    def _set(self, inputs: Codes, at: int) -> Iterator[_Line]:
        """Writes of the settings that change at a sample."""
        settings = dict(self.layout.shifts)
        if self.layout.freezes:
            settings["freeze"] = places.CONTROL
        for port, address in settings.items():
            if (value := _number(inputs[port][at].tolist())) != self._settings.get(address, 0):
                self._settings[address] = value
                yield _Action.WRITE, address, value


def _number(bits: Sequence[int | np.bool_]) -> int:
    return sum(int(bit) << place for place, bit in enumerate(bits))


def _words(action: _Action, address: int, codes: Sequence[int]) -> Iterator[_Line]:
    for place, code in enumerate(codes):
        yield action, address + WORD_BYTES * place, code % (1 << WORD_BITS)


def _packed(lanes: Sequence[Lane], codes: Codes, at: int) -> int:
    return sum(
        code % (1 << lane.bits) << lane.start + lane.bits * place
        for lane in lanes
        for place, code in enumerate(codes[lane.port.name][at].tolist())
    )
