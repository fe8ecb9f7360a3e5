"""A commented deck of a design's circuit, which ngspice runs by itself."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from gammahw.analog.analysis import export
from gammahw.analog.fitting.circuit_design import circuit_job
from gammahw.analog.learning.deck import learner_subcircuit
from gammahw.analog.learning.equations import Learner
from gammahw.analog.learning.setup import require_learning, set_up
from gammahw.analog.spice.ngspice import dialect_flags
from gammahw.analog.topologies.assembly import circuit_libraries, circuit_netlist
from gammahw.analog.topologies.circuit import Circuit
from gammahw.analog.topologies.parts_list import PartsListRow, parts_list
from gammahw.analog.topologies.registry import topology_of
from gammahw.analog.topologies.sizing import size_circuit
from gammahw.arguments import checked
from gammahw.commands.loading import load_design
from gammahw.design import Design, DesignLike
from gammahw.errors import InputError, unknown
from gammahw.files import PathLike, write_files
from gammahw.results import Shown
from gammahw.signals.selection import SignalLike
from gammahw.signals.signal import Column
from gammahw.signals.stimulus import Stimulus, load_stimulus
from gammahw.studies.derive import derive

Analysis = Literal["tran", "ac", "noise", "learning"]
Drive = Literal["signal", "step", "impulse"]


@dataclass(frozen=True, eq=False, repr=False)
class Netlist(Shown):
    """A deck with its circuit.

    `text` is the deck, and `files` must lie beside it: a long input, or a vendor's models.
    """

    kind = "netlist"

    design: Design
    circuit: Circuit
    text: str
    files: Mapping[str, str | bytes]
    notes: tuple[str, ...]
    """What the deck's first comments say."""
    inputs: tuple[Path, ...]

    @property
    def subcircuit(self) -> str:
        """The memory alone, to lift into another circuit."""
        return circuit_netlist(self.circuit).text

    @property
    def parts(self) -> list[PartsListRow]:
        return parts_list(self.circuit)

    @property
    def flags(self) -> list[str]:
        """What `ngspice -b` needs beside the deck's name, if the design has a PSpice model."""
        return dialect_flags(circuit_netlist(self.circuit).dialect)

    def save(self, path: PathLike) -> list[Path]:
        """Write the deck, and its `files` beside it. Returns the paths of all.

        Args:
            path: The deck's file.

        Raises:
            InputError: If a file cannot be written, or is one of the inputs.
        """
        target = Path(path)
        if target.name in ("", ".."):
            raise InputError(f"cannot write {target}: it is not a regular file")
        files = {target.name: self.text, **self.files}
        return write_files(target.parent, files, inputs=self.inputs)

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"<Netlist of {len(self.text.splitlines()):,} lines: {self.notes[0]}>"


@dataclass(frozen=True, eq=False, repr=False)
class LearningNetlist(Netlist):
    """The deck of `learner`. `circuit`, the fixed memory at the starting μ, is not in it."""

    learner: Learner

    @property
    def subcircuit(self) -> str:
        return learner_subcircuit(self.learner)

    @property
    def parts(self) -> list[PartsListRow]:
        return []

    @property
    def flags(self) -> list[str]:
        return []


@checked
def netlist(
    design: DesignLike,
    input: SignalLike | None = None,
    desired: SignalLike | None = None,
    *,
    analysis: Analysis = "tran",
    stimulus: Drive | None = None,
    samples: int | None = None,
    input_column: Column = None,
    desired_column: Column = None,
    output: PathLike | None = None,
) -> Netlist:
    """The deck for one analysis of a design's circuit.

    An adaptive design first learns its weights and μ, but in a `learning` deck the circuit learns
    them itself.

    Args:
        design: A design, its tables, or the path of its file.
        input: A path, `Signal` or array to use in place of the design's input.
        desired: The same for its desired signal.
        analysis: What ngspice is to run.
        stimulus: What drives a `tran` deck: by default the signal, or a step if none is named.
        samples: How many samples a `tran` or `learning` deck gets. By default a `tran` deck gets
            the whole of a recording, or an active segment of a built-in stimulus.
        input_column: The name or number of the input's column, in a file that has several.
        desired_column: The same for the desired signal.
        output: A file to write the deck to.

    Raises:
        InputError: If the design, a signal or an option is wrong, or the design has no circuit.
    """
    if analysis not in get_args(Analysis):
        raise unknown("analysis", str(analysis), get_args(Analysis))
    if stimulus not in (None, *get_args(Drive)):
        raise unknown("stimulus", str(stimulus), get_args(Drive))
    if samples is not None and samples < 2:
        raise InputError(f"a deck needs at least 2 samples, not {samples}")
    if analysis != "tran" and (stimulus or (samples and analysis != "learning")):
        raise InputError(f"stimulus and samples are for the tran analysis, not {analysis}")
    given = load_design(design)
    topology_of(given)  # refuses a design with no circuit before the work
    if analysis == "learning":
        signals = load_stimulus(
            given, input, desired, input_column=input_column, desired_column=desired_column
        )
        return _saved(_learning_netlist(given, signals, samples), output)
    job = circuit_job(
        given, input, desired, input_column=input_column, desired_column=desired_column
    )
    named = input is not None or given.signal.source is not None or samples is not None
    drive = stimulus or ("signal" if named else "step")
    if analysis != "tran":
        exported = export.small_signal_deck(job, analysis)
    elif drive == "signal":
        exported = export.signal_deck(job, samples)
    else:
        exported = export.response_deck(job, drive)
    circuit, deck, notes = exported
    inputs = (*given.input_files(), *job.stimulus.design.input_files())
    for library in circuit_libraries(circuit):
        inputs += library.files
    result = Netlist(
        job.design.updated({"analog.capacitance": circuit.capacitance}),
        circuit,
        deck.text,
        deck.files,
        notes,
        inputs,
    )
    return _saved(result, output)


def _learning_netlist(given: Design, stimulus: Stimulus, samples: int | None) -> LearningNetlist:
    require_learning(stimulus.design)
    design = derive(stimulus, formats=False).design
    if samples is not None:
        design = design.updated({"analog.learning.samples": samples})
    setup = set_up(design, stimulus)
    deck, inputs = setup.deck(), (*given.input_files(), *stimulus.design.input_files())
    filled = setup.filled(design)
    return LearningNetlist(
        filled, size_circuit(design), deck.text, deck.files, setup.notes, inputs, setup.learner
    )


def _saved(result: Netlist, output: PathLike | None) -> Netlist:
    if output is not None:
        result.save(output)
    return result
