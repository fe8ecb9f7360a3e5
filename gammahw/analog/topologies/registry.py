"""The topologies that `analog.topology` can name, and which of them a design gets."""

from gammahw.analog.topologies.all_pass import IdealAllPassChain, OpAmpAllPassChain
from gammahw.analog.topologies.base import MuRange, Topology
from gammahw.analog.topologies.buffered import Buffered
from gammahw.analog.topologies.gm_c import GmC
from gammahw.analog.topologies.opamp import OpAmpLadder
from gammahw.analog.topologies.ota import OtaLadder
from gammahw.analog.topologies.passive import Passive
from gammahw.analog.topologies.switched import SwitchedCap
from gammahw.analog.topologies.two_integrator import (
    IdealTwoIntegratorLoops,
    OpAmpTwoIntegratorLoops,
)
from gammahw.arguments import checked
from gammahw.design import Design
from gammahw.design.analog import Analog, OpAmp
from gammahw.errors import InputError, unknown

NO_CIRCUIT = "none"
"""The `analog.topology` of a design that is only a datapath."""

TOPOLOGIES: list[type[Topology]] = [Buffered, Passive, OpAmpLadder, GmC, SwitchedCap, OtaLadder]
TOPOLOGIES += [IdealAllPassChain, OpAmpAllPassChain]
TOPOLOGIES += [IdealTwoIntegratorLoops, OpAmpTwoIntegratorLoops]


def register(topology: type[Topology]) -> type[Topology]:
    """Let designs name a topology. It can decorate the class.

    Args:
        topology: The class, which is returned.

    Raises:
        ValueError: If its memory already has a topology of that name.
    """
    if topology.name == NO_CIRCUIT or _find(topology.name, topology.memory):
        raise ValueError(f"a {topology.memory} memory already has a topology {topology.name!r}")
    TOPOLOGIES.append(topology)
    return topology


def missing_circuit(design: Design) -> str | None:
    """Why a design has no circuit, or None if it has one.

    Args:
        design: Any design, complete or not.

    Raises:
        InputError: If `[analog]` names no known topology, or has a key that the topology ignores.
    """
    found = _topology_or_reason(design)
    return found if isinstance(found, str) else None


def topology_of(design: Design) -> type[Topology]:
    """The topology of a design's circuit.

    Args:
        design: Any design, complete or not.

    Raises:
        InputError: If it has no circuit, and as `missing_circuit` does.
    """
    found = _topology_or_reason(design)
    if isinstance(found, str):
        raise InputError(f"this design has no circuit: {found}")
    return found


@checked
def mu_range(design: Design) -> MuRange:
    """The μ that a design's circuit can take; any, if it has no circuit.

    Args:
        design: Any design, complete or not.

    Raises:
        InputError: As `missing_circuit` does.
    """
    found = _topology_or_reason(design)
    return MuRange() if isinstance(found, str) else found.mu_range()


def _find(name: str, memory: str) -> type[Topology] | None:
    return next((t for t in TOPOLOGIES if (t.name, t.memory) == (name, memory)), None)


def _topology_or_reason(design: Design) -> type[Topology] | str:
    name = design.analog.topology
    names = dict.fromkeys([*(topology.name for topology in TOPOLOGIES), NO_CIRCUIT])
    if name not in names:
        raise InputError(f"analog.topology: {unknown('topology', name[:60], names)}")
    if design.filter is None:
        return "a circuit needs a design with [filter], not [network]"
    if name == NO_CIRCUIT:
        return f'analog.topology is "{NO_CIRCUIT}"'
    if design.filter.bulk_delay:
        return "no topology builds the delay line of filter.bulk_delay"
    memory = design.filter.memory
    if topology := _find(name, memory):
        _require_applicable_keys(topology, design.analog)
        return topology
    if others := [other for other in TOPOLOGIES if other.memory == memory]:
        return f'a "{memory}" memory needs topology = {_listed(others)}, not "{name}"'
    return f'no topology builds a "{memory}" memory'


def _require_applicable_keys(topology: type[Topology], spec: Analog) -> None:
    """Refuse a key that only other topologies read, or that another key replaces."""
    if spec.supply and spec.opamp and not topology.on_chip:
        half = spec.supply / 2
        if spec.opamp.rails not in (OpAmp().rails, (-half, half)):
            raise InputError("analog.supply takes the place of opamp.rails: remove one")
    for key, field in Analog.model_fields.items():
        readers = [other for other in TOPOLOGIES if key in other.keys]
        if not readers or key in topology.keys or getattr(spec, key) == field.default:
            continue
        if key != "opamp":
            raise InputError(
                f'analog.{key} is for topology = {_listed(readers)}, not "{topology.name}"'
            )
        if not topology.needs_opamps(spec):
            raise InputError(
                f'[analog.opamp] needs topology = {_listed(readers)} or summing = "opamp"'
            )


def _listed(topologies: list[type[Topology]]) -> str:
    return " or ".join(dict.fromkeys(f'"{topology.name}"' for topology in topologies))
