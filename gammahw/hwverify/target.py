"""A design completed for hardware: its module, its own signal, and its golden vectors."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from gammahw.arrays import Floats
from gammahw.codegen.ports import Codes, Hardware
from gammahw.datapaths.gamma_filter import gamma_filter
from gammahw.datapaths.gamma_memory import gamma_memory
from gammahw.design import Design, DesignLike, load_design
from gammahw.errors import InputError
from gammahw.files import Content
from gammahw.graph.graph import Graph
from gammahw.hwverify.changes import Change, mode_changes
from gammahw.hwverify.golden import GAPLESS, Found, Search, affordable
from gammahw.hwverify.vectors import Vectors, length, loaded
from gammahw.signals.selection import SignalLike
from gammahw.signals.signal import Column
from gammahw.signals.stimulus import load_stimulus
from gammahw.studies.derive import derive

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
    attachments: Attach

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

    @cached_property
    def mutants(self) -> dict[Change, Graph]:
        """The datapath with each other mode at each signal where a mode can act."""
        changes = mode_changes(self.design, self.hardware)
        return {change: self.graph_of(self.design.updated(dict(change.keys))) for change in changes}

    @cached_property
    def found(self) -> Found:
        return self.search.find(list(self.mutants.values()))

    def golden(self, samples: int | None = None) -> Vectors:
        """`samples` of the design's own signal, then the cover points."""
        available = len(next(iter(self.samples.values())))
        usual = min(OWN_SAMPLES, affordable(self.hardware), available)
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
) -> Target:
    """Derive what the design leaves out. `memory` takes a filter's memory alone."""
    given = load_design(design)
    columns = {"input_column": input_column, "desired_column": desired_column}
    if given.network is not None and not memory:
        return _network(given, input, desired, columns)
    order = given.require_filter("the memory alone").order
    stimulus = load_stimulus(given, input, desired, **columns, keep_length=False)
    derivation = derive(stimulus)
    full = derivation.design

    def graph_of(changed: Design) -> Graph:
        centred = changed.updated({"signal.offset": 0.0, "signal.desired_offset": 0.0})
        return (gamma_memory if memory else gamma_filter)(centred)

    graph = graph_of(full)
    hardware = Hardware(
        graph,
        hidden=("x",),
        sizes={"ORDER": order},
        offsets={"u": full.signal.offset or 0.0, "d": full.signal.desired_offset or 0.0},
        about=tuple(_about_filter(full, order, memory)),
        parts={"x": [graph.quantizers[name].format for name in ("input", *["tap"] * order)]},
    )
    samples = {"u": stimulus.u} | ({} if stimulus.d is None else {"d": stimulus.d})
    return Target(
        full, hardware, graph_of, samples, derivation.notes, lambda _: stimulus.attachments()
    )


def _network(
    design: Design,
    input: SignalLike | None,
    desired: SignalLike | None,
    columns: Mapping[str, Column],
) -> Target:
    from gammahw.studies.network.prepare import prepare

    prepared = prepare(design, input, desired, **columns, formats=True)
    network = prepared.model.network
    widths = " > ".join(map(str, (network.inputs, *network.hidden, network.outputs)))
    about = [
        f"{'A streaming MSDNN' if network.kind == 'msdnn' else 'A focused gamma net'} of {widths} "
        "units, generated by gammahw.",
        "Its ports are in the network's own units: apply the model's scaling outside.",
        *[f"It gives one row for every {network.stride} samples."] * (network.stride > 1),
    ]
    scalings = {
        key: partial(_scaled, scaling.offset, scaling.scale)
        for key, scaling in (("u", prepared.model.input), ("d", prepared.model.target))
    }
    return Target(
        prepared.design,
        Hardware(prepared.graph, about=tuple(about), scalings=scalings),
        prepared.bench.graph,
        prepared.stream(),
        prepared.notes,
        prepared.attachments,
    )


def _scaled(offsets: Floats, scales: Floats, values: Floats, channel: int) -> Floats:
    return (values - offsets[channel]) / scales[channel]


def _about_filter(design: Design, order: int, memory: bool) -> Iterator[str]:
    yield f"A gamma {'memory' if memory else 'filter'} of order {order}, generated by gammahw."
    yield "Widths follow from the order and the formats: change the design, not the localparams."
    if design.rtl.freeze or design.rtl.load:
        yield "freeze and load act with the sample that is taken; load overrides freeze."
