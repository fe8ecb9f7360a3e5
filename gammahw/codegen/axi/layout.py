"""Where each port of a module lies on the bus: in a stream's word, or in a register."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from gammahw.codegen.axi.core import MU_SHIFT, OVERFLOW, WEIGHT_SHIFT
from gammahw.codegen.ports import Hardware, Port

WORD_BYTES = 4
WORD_BITS = 32
ID, CONTROL, COMMAND, OVERFLOWS = 0x00, 0x04, 0x08, 0x14
SHIFTS = {WEIGHT_SHIFT: 0x0C, MU_SHIFT: 0x10}
COMMANDS = {"HOLD": 1, "RELEASE": 2, "LOAD": 4, "RESTART": 8}


@dataclass(frozen=True)
class Lane:
    """A port in a stream's word, from the bit `start`. Each element takes `bits` bits."""

    port: Port
    start: int

    @property
    def bits(self) -> int:
        return self.port.padded_bits

    @property
    def stop(self) -> int:
        return self.start + self.bits * self.port.count


@dataclass(frozen=True)
class Bank:
    """Registers that show the output `port`, a word for each element. `load` takes them back."""

    port: Port
    load: Port | None
    address: int
    initial: Sequence[int]

    @property
    def name(self) -> str:
        return "weight" if self.port.key == "w" else self.port.key

    @property
    def stop(self) -> int:
        return self.address + WORD_BYTES * self.port.count


@dataclass(frozen=True)
class Register:
    """A row of the register map: `words` words from the byte `address`."""

    name: str
    address: int
    access: str
    meaning: str
    words: int = 1


class BusLayout:
    """The streams and registers of a module whose graph has the bus's ports.

    Attributes:
        flags: The overflow outputs, in the order of their bits.
        shifts: The address of each input that shifts a step.
    """

    def __init__(self, hardware: Hardware) -> None:
        self.hardware, self.name = hardware, f"{hardware.name}_axi"
        graph = hardware.graph
        controls = {port.key: port for port in hardware.inputs if port.control}
        self.freezes, self.loads = "freeze" in controls, "load" in controls
        self.shifts = {key: address for key, address in SHIFTS.items() if key in controls}
        self.flags = [port for port in hardware.outputs if port.key.startswith(OVERFLOW)]
        self.flag_words = -(-len(self.flags) // WORD_BITS)
        stored = {held.signal: held for held in graph.parameters.values()}
        self.banks: list[Bank] = []
        streamed, address = [], OVERFLOWS + WORD_BYTES * self.flag_words
        for port in hardware.outputs:
            if (held := stored.get(graph.outputs[port.key].signal)) is not None:
                initial = port.load(graph.loaded(held, fixed=True))[0].tolist()
                self.banks.append(Bank(port, controls.get(f"load_{port.key}"), address, initial))
                address = self.banks[-1].stop
            elif port not in self.flags:
                streamed.append(port)
        self.address_bits = (address - 1).bit_length()
        self.samples = _lanes([port for port in hardware.inputs if not port.control])
        self.rows = _lanes(streamed)

    @property
    def stride(self) -> int:
        """The samples for each row."""
        return int(1 / self.hardware.program.output_rate)

    @property
    def flag_names(self) -> list[str]:
        return [port.key.removeprefix(OVERFLOW) for port in self.flags]

    def pins(self) -> tuple[list[Port], list[Port]]:
        """The wrapper's inputs and outputs, less those that stand for the module's handshake."""
        address = self.address_bits
        inputs = {"s_axis_tdata": self.samples[-1].stop, "s_axis_tlast": 1, "m_axis_tready": 1}
        inputs |= _lite("awvalid wvalid bready arvalid rready", awaddr=address, araddr=address)
        inputs |= {"s_axi_wdata": WORD_BITS, "s_axi_wstrb": WORD_BYTES}
        outputs = {"m_axis_tdata": self.rows[-1].stop, "m_axis_tlast": 1}
        outputs |= _lite("awready wready bvalid arready rvalid", bresp=2, rresp=2, rdata=WORD_BITS)
        return _ports(inputs), _ports(outputs)

    @cached_property
    def registers(self) -> list[Register]:
        rows = [Register("ID", ID, "read", "A checksum of this map and of the ports' formats")]
        if self.freezes:
            rows.append(Register("CONTROL", CONTROL, "read, write", "Bit 0 freezes learning"))
        rows.append(Register("COMMAND", COMMAND, "read, write", "A 1 starts a command"))
        for key, address in self.shifts.items():
            whose = "The weights'" if key == WEIGHT_SHIFT else "The memory's"
            meaning = f"{whose} step is divided by 2 to this power, 0 to 15"
            rows.append(Register(key.upper(), address, "read, write", meaning))
        meaning = "A sticky flag for each signal"
        rows.append(Register("OVERFLOW", OVERFLOWS, "read, 1 clears", meaning, self.flag_words))
        for bank in self.banks:
            port, access = bank.port, "read, write" if bank.load else "read"
            form = port.element_format
            rows.append(Register(bank.name.upper(), bank.address, access, form, port.count))
        return rows

    @cached_property
    def identity(self) -> int:
        """What `ID` reads. Software compares it with the header that it was built with."""
        parts = [f"{row.name} {row.address} {row.access}" for row in self.registers]
        parts += [f"{port.name} {port.format}" for port in self.hardware.ports.values()]
        return zlib.crc32(" ".join(parts).encode())


def _lite(single_bits: str, **words: int) -> dict[str, int]:
    widths = dict.fromkeys(single_bits.split(), 1) | words
    return {f"s_axi_{name}": bits for name, bits in widths.items()}


def _ports(widths: Mapping[str, int]) -> list[Port]:
    return [Port(name, name, bits, False, 0) for name, bits in widths.items()]


def _lanes(ports: Sequence[Port]) -> list[Lane]:
    lanes: list[Lane] = []
    for port in ports:
        lanes.append(Lane(port, lanes[-1].stop if lanes else 0))
    return lanes
