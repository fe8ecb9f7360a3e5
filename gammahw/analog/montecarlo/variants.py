"""One circuit as ngspice gets it at any corner, temperature and trial: ours, or a user's."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from gammahw.analog.montecarlo.user_parts import KINDS, common_parameter, with_spreads
from gammahw.analog.spice.library import Library
from gammahw.analog.spice.process import CORNERS, MISMATCH, TYPICAL, require_section, sections_of
from gammahw.analog.spice.text import MOST_SEED, SEED, Subcircuit, number
from gammahw.analog.spice.user_file import UserFile
from gammahw.analog.topologies.amplifier import Amplifier
from gammahw.analog.topologies.assembly import circuit_netlist
from gammahw.analog.topologies.circuit import Circuit
from gammahw.analog.topologies.components import CAPACITOR_SPREAD, RESISTOR_SPREAD, Parameter
from gammahw.analog.topologies.draws import (
    RandomVariable,
    complete_tolerance,
    draw,
    random_variables,
    require_trial,
    trial_circuit,
)
from gammahw.design.tolerance import SPREAD_KEYS, Spread, SpreadKey, Tolerance
from gammahw.errors import InputError


@dataclass(frozen=True)
class Condition:
    """A section of the process's library, if there is one, and a temperature in °C.

    With no `trial` the parts are nominal. `tuning` is a factor on the circuit's control.
    """

    corner: str | None
    temperature: float
    trial: int | None = None
    tuning: float = 1.0

    def __str__(self) -> str:
        degrees = f"{self.temperature:g} °C"
        return f"{self.corner} and {degrees}" if self.corner else degrees


class Variants(ABC):
    """A circuit under test.

    Attributes:
        circuit: What it is meant to be, with its scale.
        title: What reports call it.
        spec: The design's table, with the spreads that apply.
        spreads: The limit of each of those that varies a part, by its key.
        sections: Those of its process's library.
        typical: The one without mismatch about which it varies.
        control: What tunes its rate, if anything does.
    """

    circuit: Circuit
    title: str
    spec: Tolerance
    spreads: dict[str, float]
    sections: list[str]
    typical: str | None
    control: str | None = None

    @abstractmethod
    def _memory(self, condition: Condition) -> Subcircuit: ...

    @abstractmethod
    def caveats(self) -> Iterator[str]:
        """Sentences on what does not vary."""

    @property
    def is_random(self) -> bool:
        """Its models draw parameters of their own in a trial."""
        return self.mismatch != self.typical

    @property
    def mismatch(self) -> str | None:
        """The section that trials use."""
        section = f"{self.typical}{MISMATCH}"
        return section if section in self.sections else self.typical

    @property
    def nominal(self) -> Condition:
        return Condition(self.typical, self.circuit.spec.temperature)

    def trial(self, index: int) -> Condition:
        require_trial(index)
        return replace(self.nominal, corner=self.mismatch, trial=index)

    def corners(self) -> list[str | None]:
        """Those that the design lists, or else the usual ones that its process has.

        Raises:
            InputError: If the process lacks one that is listed.
        """
        key = "analog.tolerance.corners"
        if self.spec.corners is None:
            usual = (corner for corner in CORNERS if corner in self.sections)
            return list(dict.fromkeys([self.typical, *usual]))
        if not self.sections:
            raise InputError(f"{key}: this circuit uses no process's library: remove the key")
        for corner in self.spec.corners:
            require_section(corner, self.sections, key)
        return list(dict.fromkeys(self.spec.corners))

    def memory(self, condition: Condition) -> Subcircuit:
        """The subcircuit under one condition. A trial's draws depend on its number and the seed."""
        memory = replace(self._memory(condition), temperature=condition.temperature)
        if condition.trial is None:
            return memory
        sequence = np.random.SeedSequence(self.spec.seed, spawn_key=(condition.trial,))
        return replace(memory, seed=1 + int(sequence.generate_state(1)[0]) % MOST_SEED)


class OwnVariants(Variants):
    """A design's circuit."""

    def __init__(self, circuit: Circuit) -> None:
        topology, process = circuit.topology, circuit.topology.process()
        self.circuit, self.control = circuit, topology.control
        self.title = circuit.title
        self.spec = complete_tolerance(circuit)
        self.spreads = {
            variable.group: variable.limit
            for variable in random_variables(circuit, self.spec)
            if not _vendors_figures(circuit).issuperset(variable.parameters)
        }
        self.sections = sections_of(process) if process else []
        self.typical = TYPICAL if process else None

    def _memory(self, condition: Condition) -> Subcircuit:
        circuit = self.circuit
        if condition.trial is not None:
            circuit = trial_circuit(circuit, condition.trial)
        if condition.tuning != 1:
            circuit = circuit.topology.retuned(circuit, np.array(condition.tuning))
        spec = circuit.spec.model_copy(update={"temperature": condition.temperature})
        return circuit_netlist(replace(circuit, spec=spec, corner=condition.corner))

    def caveats(self) -> Iterator[str]:
        if self.circuit.has_vendor_opamps:
            yield (
                "A vendor's op-amp is a typical part: only its offset varies, and it changes with "
                "temperature only as far as its model does."
            )
        if self.typical and not self.is_random:
            yield f"The transistors are matched: their library has no {self.typical}{MISMATCH}."


def _vendors_figures(circuit: Circuit) -> set[Parameter]:
    """The parameters that no netlist takes, as a vendor's model has its own."""
    opamps = [part for part in circuit.components if isinstance(part, Amplifier)]
    figures = {figure for opamp in opamps for figure in (opamp.gain, opamp.gbw)}
    return figures if circuit.has_vendor_opamps else set()


class UserVariants(Variants):
    """A user's subcircuit, which `memory` has wired up from the library of `source`."""

    def __init__(self, circuit: Circuit, source: UserFile, memory: Subcircuit) -> None:
        self.circuit, self.title = circuit, memory.name
        self.sections, self.typical = source.sections, source.typical
        self._source, self._wired, self._included = source, memory, source.library().include_line
        self._given = circuit.spec.tolerance or Tolerance()
        usual = complete_tolerance(circuit, strict=False)
        spreads: dict[SpreadKey, Spread] = {
            "resistance": usual.resistance or RESISTOR_SPREAD,
            "capacitance": usual.capacitance or CAPACITOR_SPREAD,
        }
        self.spec = self._given
        self._parts = with_spreads(source.own, memory.name, spreads, self.spec.distribution)
        self.spreads = {
            f"{kind}.{key}": limit
            for kind in self._parts.counts
            for key, limit in spreads[kind].model_dump().items()
            if limit
        }
        self._common = [
            RandomVariable(kind, kind, True, spreads[kind].common, ()) for kind in KINDS.values()
        ]
        self._libraries: dict[tuple[str | None, bool], Library] = {}

    @property
    def is_random(self) -> bool:
        return super().is_random or self._source.own.is_random

    def _memory(self, condition: Condition) -> Subcircuit:
        trial, key = condition.trial, (condition.corner, condition.trial is not None)
        if key not in self._libraries:
            source = replace(self._source, section=condition.corner)
            self._libraries[key] = source.library(None if trial is None else self._parts.library)
        library, factors = self._libraries[key], ""
        if trial is not None:
            (deviates,) = draw(self.spec, self._common, trial, trial + 1)
            for each, deviate in zip(self._common, deviates, strict=True):
                factor = number(1 + each.limit * deviate)
                factors += f".param {common_parameter(each.kind)}={factor}\n"
        text = factors + self._wired.text.replace(self._included, library.include_line)
        return replace(self._wired, text=text, files={library.file_name: library.data})

    def caveats(self) -> Iterator[str]:
        if exact := self._parts.exact:
            yield f"The spreads leave these as they are written: {', '.join(exact):.300}."
        others = [key for key in SPREAD_KEYS if key not in KINDS.values()]
        if unused := [key for key in others if getattr(self._given, key) not in (None, Spread())]:
            yield f"The spread of {' and '.join(unused)} does not apply to your subcircuit."
        if self._source.own.is_random:
            yield (
                "Your file's own random parameters vary only if it turns them on, and the nominal "
                f"circuit and any corners have one draw of them, from seed {SEED}."
            )
        if self.typical and self.mismatch == self.typical:
            yield f"The library has no section {self.typical}{MISMATCH} to turn mismatch on."
