"""How a user's module, with its own names and handshake, connects to the test bench."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from gammahw.codegen.ports import Hardware
from gammahw.errors import InputError, unknown
from gammahw.hwverify.simulators import Pin
from gammahw.hwverify.vectors import Vectors

MAX_LATENCY = 100_000
HANDSHAKE = {"clk": True, "rst": True, "in_valid": True, "in_ready": False, "out_valid": False}
"""The ports that carry no data, and whether each is an input."""

_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,199}")


def identifier(name: str, what: str) -> str:
    """A name that is safe to write into HDL and into a command."""
    if not _IDENTIFIER.fullmatch(name):
        raise InputError(f"{what} {name!r:.60} is not a plain name of letters, digits and _")
    return name


@dataclass(frozen=True)
class Wiring:
    """`ports` gives the module's pin for each of our ports that it has. `ties` are constants.

    Without `out_valid`, a row is read `latency` clocks after its sample was taken.
    """

    top: str
    ports: Mapping[str, str]
    ties: Mapping[str, str] = field(default_factory=dict)
    parameters: Mapping[str, int] = field(default_factory=dict)
    reset_low: bool = False
    latency: int = 0

    @classmethod
    def direct(cls, hardware: Hardware, top: str | None = None) -> "Wiring":
        """For the module that `gammahw rtl` prints."""
        return cls(top or hardware.name, {name: name for name in (*HANDSHAKE, *hardware.ports)})

    @property
    def instance(self) -> str:
        given = ", ".join(f".{name}({value})" for name, value in self.parameters.items())
        return f"{self.top} #({given})" if given else self.top

    @property
    def connections(self) -> dict[str, str]:
        inverted = {"rst": "!rst"} if self.reset_low else {}
        return {pin: inverted.get(ours, ours) for ours, pin in self.ports.items()} | dict(self.ties)

    def fitted(self, vectors: Vectors) -> Vectors:
        """The vectors without what the module has no port for."""
        return replace(
            vectors,
            inputs={name: codes * (name in self.ports) for name, codes in vectors.inputs.items()},
            starts=vectors.starts if "rst" in self.ports else (0,),
            gaps=vectors.gaps if "in_valid" in self.ports else np.zeros_like(vectors.gaps),
        )


def connect(
    hardware: Hardware,
    top: str,
    pins: Mapping[str, Pin],
    *,
    names: Mapping[str, str],
    ties: Mapping[str, int],
    parameters: Mapping[str, int],
    reset_low: bool,
    latency: int | None,
) -> Wiring:
    """Match our ports to the module's: by `names`, else by our own name in any letter case.

    An empty name says that the module has no such port. Every input of the module must be driven.
    """
    expected = {name: Pin(is_input, 1) for name, is_input in HANDSHAKE.items()}
    expected |= {p.name: Pin(p in hardware.inputs, p.width) for p in hardware.ports.values()}
    for ours in names.keys() - expected.keys():
        raise InputError(f"--port OURS=YOURS: {unknown('port', ours, expected)}")
    for pin in (*filter(None, names.values()), *ties):
        if identifier(pin, "the port") not in pins:
            raise InputError(f"{top}: {unknown('port', pin, pins)}")
    free = {pin.lower(): pin for pin in pins if pin not in (*names.values(), *ties)}
    ports = {ours: pin for ours in expected if (pin := names.get(ours, free.get(ours, "")))}
    if len({*ports.values(), *ties}) < len(ports) + len(ties):
        raise InputError(f"a port of {top} is named twice in --port and --tie")
    for ours, pin in ports.items():
        _require_alike(hardware, ours, expected[ours], f"{top}.{pin}", pins[pin])
    spare = [pin for pin in pins if pin not in (*ports.values(), *ties)]
    if loose := [pin for pin in spare if pins[pin].is_input]:
        unused = [ours for ours, pin in expected.items() if pin.is_input and ours not in ports]
        raise InputError(
            f"nothing drives {', '.join(loose)} of {top}: give --port OURS={loose[0]}, where OURS "
            f"is one of {', '.join(unused) or 'none left'}, or --tie {loose[0]}=0"
        )
    _require_enough(hardware, top, ports, spare, waived=names)
    if "out_valid" in ports and latency is not None:
        raise InputError(
            f"{top} has {ports['out_valid']}, which marks its rows: leave out --latency, or ignore "
            "that port with --port out_valid="
        )
    if "out_valid" not in ports and latency is None:
        raise InputError(
            f"{top} has no out_valid: give --port out_valid=NAME, or --latency with the clocks "
            "from a sample to its row (1 if the outputs are registered, 0 if not)"
        )
    constants = {pin: _tied(pin, pins[pin], value) for pin, value in ties.items()}
    return Wiring(top, ports, constants, parameters, reset_low, latency or 0)


def needed_inputs(hardware: Hardware, outputs: Collection[str]) -> list[str]:
    """The streams of samples that these outputs depend on."""
    used = hardware.sources(*(hardware.ports[name].key for name in outputs))
    ops = hardware.program.inputs
    return [p.name for p in hardware.inputs if not p.control and ops[p.key].op in used]


def _require_alike(hardware: Hardware, ours: str, wanted: Pin, label: str, pin: Pin) -> None:
    if pin.is_input != wanted.is_input:
        raise InputError(
            f"{label} must be an {'input' if wanted.is_input else 'output'}, as {ours}"
        )
    if pin.width != wanted.width:
        form = f" ({hardware.ports[ours].format})" if ours in hardware.ports else ""
        raise InputError(
            f"{label} has {pin.width} bits, but the design's {ours} has {wanted.width}{form}"
        )


def _require_enough(
    hardware: Hardware,
    top: str,
    ports: Mapping[str, str],
    spare: list[str],
    *,
    waived: Collection[str],
) -> None:
    """The main output may be absent only if the user says so, and another is there."""
    outputs = [port.name for port in hardware.outputs if port.name in ports]
    main = hardware.outputs[0].name
    missing = [] if main in outputs or (outputs and main in waived) else [main]
    missing += [name for name in ("clk", *needed_inputs(hardware, outputs)) if name not in ports]
    if missing:
        choices = f", with one of {', '.join(spare)}" if spare else ""
        raise InputError(f"{top} has no {missing[0]}: give --port {missing[0]}=NAME{choices}")


def _tied(name: str, pin: Pin, value: int) -> str:
    if not pin.is_input or not -(1 << pin.width - 1) <= value < 1 << pin.width:
        raise InputError(f"--tie {name}={value}: that needs an input which can hold the value")
    return f"{pin.width}'d{value % (1 << pin.width)}"
