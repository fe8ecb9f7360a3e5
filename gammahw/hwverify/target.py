"""A design completed for hardware: its module, its own signal, and its golden vectors."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from gammahw.arrays import Floats
from gammahw.codegen.axi.core import with_bus_ports
from gammahw.codegen.ports import Codes, Hardware
from gammahw.datapaths.data import Data
from gammahw.datapaths.gamma_memory import gamma_memory
from gammahw.design import Design, DesignLike, load_design
from gammahw.errors import InputError
from gammahw.files import Content
from gammahw.graph.graph import Graph
from gammahw.hwverify.changes import Change, mode_changes
from gammahw.hwverify.golden import GAPLESS, Found, Search, affordable
from gammahw.hwverify.patterns import lag
from gammahw.hwverify.vectors import Vectors, length, loaded
from gammahw.signals.selection import SignalLike
from gammahw.signals.signal import Column
from gammahw.studies.derive import complete

OWN_SAMPLES = 1024
"""How much of the design's own signal opens the golden vectors, unless more is asked for."""
MAX_SAMPLES = 50_000_000

Attach = Callable[[Path], dict[str, Content]]
"""Gives the files that a saved design needs beside it, in a folder."""


@dataclass(frozen=True, eq=False)
class Target:
    """`design` is complete. `samples` are its signal in real units, by the graph's names.

    `graph_of` builds this datapath for a changed design. `notes` names what was derived.
    """

    design: Design
    hardware: Hardware
    graph_of: Callable[[Design], Graph]
    samples: Mapping[str, Floats]
    notes: Mapping[str, str]
    files_for: Callable[[Path, Design], dict[str, Content]]

    def attachments(self, folder: Path) -> dict[str, Content]:
        """The files that the saved design needs beside it."""
        return self.files_for(folder, self.design)

    @property
    def sample_rate(self) -> float | None:
        """Samples or frames a second at the module's input, if the design says."""
        network = self.design.network
        hop = network.front_end.hop if network and network.front_end else None
        return 1 / hop if hop else self.design.signal.sample_rate

    def folded(self, multipliers: int | None) -> "Target":
        """The same on at most that many multipliers, as its design then states."""
        design = self.design.updated({"rtl.multipliers": multipliers})
        return replace(
            self, design=design, hardware=replace(self.hardware, multipliers=multipliers)
        )

    def own(self, samples: int | None = None) -> Codes:
        """The codes of the design's signal: all of it, or `samples`, going round if need be."""
        if samples is not None and not 1 <= samples <= MAX_SAMPLES:
            raise InputError(f"--samples must be from 1 to {MAX_SAMPLES:,}, not {samples:,}")
        codes = loaded(self.hardware, {key: a[:samples] for key, a in self.samples.items()})
        if samples is None or samples == length(codes):
            return codes
        return {name: a.take(np.arange(samples), axis=0, mode="wrap") for name, a in codes.items()}

    @cached_property
    def search(self) -> Search:
        return Search(self.hardware)

    def mutant(self, change: Change) -> Graph:
        """The datapath with one change. It raises `InputError` if that makes no valid design."""
        return self.graph_of(self.design.updated(dict(change.keys)))

    @cached_property
    def mutants(self) -> dict[Change, Graph]:
        """The datapath with each other mode at each signal where a mode can act."""
        changes = mode_changes(self.design, self.hardware)
        return {change: self.mutant(change) for change in changes}

    @cached_property
    def found(self) -> Found:
        return self.search.find(list(self.mutants.values()))

    def golden(self, samples: int | None = None) -> Vectors:
        """`samples` of the design's own signal, then the cover points."""
        available = len(next(iter(self.samples.values())))
        usual = min(min(OWN_SAMPLES, affordable(self.hardware)) + lag(self.hardware), available)
        own = self.own(usual if samples is None else samples)
        return Vectors.joined([own, *self.found.sequences]).with_gaps(after=GAPLESS)


def load_target(
    design: DesignLike,
    input: SignalLike | None = None,
    desired: SignalLike | None = None,
    *,
    input_column: Column = None,
    desired_column: Column = None,
    memory: bool = False,
    bus: bool = True,
) -> Target:
    """Derive what the design leaves out.

    `memory` takes a filter's memory alone. Without `bus`, the module lacks the step shifts and
    the overflow flags of `rtl.bus`.
    """
    given = load_design(design)
    if memory:
        given.require_filter("the memory alone")
    elif given.rtl.bus:
        given = given.updated({"rtl.freeze": True, "rtl.load": given.rtl.load or not given.network})
    datapath = complete(given, Data(input, desired, input_column, desired_column))
    full = datapath.design

    def hardware_of(changed: Design) -> Hardware:
        hardware = replace(datapath.hardware(changed), multipliers=changed.rtl.multipliers)
        if bus and changed.rtl.bus and not memory:
            return replace(hardware, graph=with_bus_ports(hardware.graph))
        if not memory:
            return hardware
        title = f"The memory of: {hardware.about[0]}"
        centred = changed.updated({"signal.offset": 0.0})
        return replace(hardware, graph=gamma_memory(centred), about=(title, *hardware.about[1:]))

    return Target(
        full,
        hardware_of(full),
        lambda changed: hardware_of(changed).graph,
        datapath.stream(),
        datapath.notes,
        datapath.attachments,
    )
