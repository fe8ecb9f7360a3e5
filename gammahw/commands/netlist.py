"""A commented deck of a design's circuit, which ngspice runs by itself."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, get_args

import numpy as np

from gammahw.analog.analysis.noise import noise_band, noise_rms
from gammahw.analog.analysis.scaling import fitted_circuit, scaled
from gammahw.analog.analysis.segments import choose_stretch, spice_stretch
from gammahw.analog.analysis.sweeps import step_wave, sweep_limits
from gammahw.analog.learning.deck import learner_subcircuit
from gammahw.analog.learning.equations import Learner
from gammahw.analog.learning.setup import require_learning, set_up
from gammahw.analog.solver.transient import Waveform
from gammahw.analog.spice import decks, measures
from gammahw.analog.spice.library import vendor_part
from gammahw.analog.spice.ngspice import Deck, dialect_flags
from gammahw.analog.spice.runs import STEP, applied, time_step
from gammahw.analog.spice.text import Subcircuit
from gammahw.analog.topologies import circuit_model, circuit_netlist
from gammahw.analog.topologies.circuit import Circuit
from gammahw.analog.topologies.parts import Part, parts_list
from gammahw.analog.topologies.sizing import mu_error, size_circuit
from gammahw.arguments import checked
from gammahw.design import Design, DesignLike, load_design
from gammahw.design.values import show_si
from gammahw.errors import InputError, unknown
from gammahw.files import PathLike, write_files
from gammahw.results import Shown
from gammahw.signals.selection import SignalLike
from gammahw.signals.signal import Column
from gammahw.signals.stimulus import Stimulus, load_stimulus
from gammahw.studies.circuit_design import CircuitJob, circuit_job
from gammahw.studies.derive import derive

Analysis = Literal["tran", "ac", "noise", "learning"]
Drive = Literal["signal", "step", "impulse"]

MAX_SAMPLES = 20_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Netlist(Shown):
    """`text` is the deck, and `files` must lie beside it: a long input, or a vendor's models."""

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
    def parts(self) -> list[Part]:
        return parts_list(self.circuit)

    @property
    def flags(self) -> list[str]:
        """What `ngspice -b` needs beside the deck's name, if the design has a PSpice model."""
        return dialect_flags(circuit_netlist(self.circuit).dialect)

    def save(self, path: PathLike) -> list[Path]:
        """Write the deck, and its `files` beside it."""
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
    """The deck holds `learner`. `circuit`, the fixed memory at the starting μ, is not in it."""

    learner: Learner

    @property
    def subcircuit(self) -> str:
        return learner_subcircuit(self.learner)

    @property
    def parts(self) -> list[Part]:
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
    """The deck for one analysis, written to `output` if that is given.

    A `tran` deck is driven by the signal, or by a step if the design names none. It gets the
    whole of a recording and an active stretch of a built-in stimulus, unless `samples` sets the
    length. An adaptive design first learns its weights and μ, but in a `learning` deck the
    circuit learns them itself, over `samples`.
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
    if analysis == "tran" and drive == "signal":
        circuit, deck, notes = _signal_deck(job, samples)
    elif analysis == "tran":
        circuit, deck, notes = _response_deck(job, drive)
    else:
        circuit = size_circuit(job.design)
        deck, notes = _small_signal(job, circuit, analysis)
    inputs = (*given.input_files(), *job.stimulus.design.input_files())
    if not circuit.modelled:
        inputs += vendor_part(circuit.opamp).library.files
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


def _signal_deck(job: CircuitJob, samples: int | None) -> tuple[Circuit, Deck, tuple[str, ...]]:
    circuit = fitted_circuit(job.design, job.u)
    if samples is None and job.stimulus.built_in:
        stretch = spice_stretch(circuit, job.u)
    else:
        stretch = choose_stretch(job.u, 0.0, wanted=samples or len(job.u))
    if len(stretch.samples) > MAX_SAMPLES:
        raise InputError(f"a deck takes at most {MAX_SAMPLES:,} samples: set --samples")
    less = f" less {offset:g}" if (offset := job.design.signal.offset) else ""
    said = f"{job.stimulus.label}{less}; {stretch}; {show_si(circuit.scale, 'V')} a unit"
    memory, notes = circuit_netlist(circuit), (*_notes(job, circuit), f"Input: {said}.")
    wave = stretch.waveform(circuit.sample_rate, circuit.scale)
    return circuit, _sampled(memory, wave, notes, measures.signal_measures(memory)), notes


def _response_deck(job: CircuitJob, drive: Drive) -> tuple[Circuit, Deck, tuple[str, ...]]:
    """A step or an impulse, as high as keeps the parts linear and at most 1 V."""
    circuit = size_circuit(job.design)
    memory, wave = circuit_netlist(circuit), step_wave(circuit, thinned=False)
    shape = wave.samples if drive == "step" else np.diff(wave.samples, prepend=0.0)
    free = replace(circuit, spec=circuit.spec.model_copy(update={"scale": None}))
    height = min(scaled(free, shape, job.design.limits.circuit, period=wave.period).scale, 1.0)
    wave = replace(wave, samples=height * shape)
    if drive == "impulse":
        area = show_si(height * wave.period, "Vs")
        notes = (*_notes(job, circuit), f"Input: an impulse of area {area}.")
        return circuit, _sampled(memory, wave, notes, measures.signal_measures(memory)), notes
    notes = (*_notes(job, circuit), f"Input: a step of {show_si(height, 'V')}.")
    if circuit.clocked:  # Sample 1 is the first of the step.
        lines = measures.step_measures(memory, height, wave.period, wave.duration)
        return circuit, _sampled(memory, wave, notes, lines), notes
    lines = measures.step_measures(memory, height, 0.0, wave.duration - wave.period)
    step = min(STEP / memory.rate, wave.period / 2)
    deck = decks.step_deck(memory, height, wave.duration, step=step, notes=notes, measures=lines)
    return circuit, deck, notes


def _sampled(memory: Subcircuit, wave: Waveform, notes: Sequence[str], lines: list[str]) -> Deck:
    drive, step = applied(memory, wave)[0], time_step(memory, wave.period)
    return decks.transient_deck(memory, drive, step=step, notes=notes, measures=lines)


def _small_signal(
    job: CircuitJob, circuit: Circuit, analysis: Analysis
) -> tuple[Deck, tuple[str, ...]]:
    if circuit.clocked:
        raise InputError(
            f"ngspice's {analysis} analysis does not see the clock of a switched-cap circuit: "
            "use tran, or read its response and noise in the report of `gammahw verify`"
        )
    memory = circuit_netlist(circuit)
    summed, notes = bool(circuit.weights.any()), tuple(_notes(job, circuit))
    if analysis == "ac":
        low, high = sweep_limits(circuit)
        lines = measures.ac_measures(memory, low, output=summed)
        return decks.ac_deck(memory, low, high, per_decade=50, notes=notes, measures=lines), notes
    model, node = circuit_model(circuit), "y" if summed else f"x{circuit.order}"
    notes += (f"onoise_total is the rms noise on {node}, in volts.",)
    if circuit.modelled:
        notes += (f"The Lyapunov equation gives {noise_rms(model)[-1 if summed else -2]:.5g}.",)
    lines = measures.noise_measures()
    return decks.noise_deck(memory, node, *noise_band(circuit), notes=notes, measures=lines), notes


def _notes(job: CircuitJob, circuit: Circuit) -> Iterator[str]:
    yield (
        f"mu = {circuit.mu:.6g} at {show_si(circuit.sample_rate, 'Hz')}: a rate of "
        f"{circuit.rate:.6g} per second, and a mean depth of {show_si(circuit.depth, 's')}."
    )
    weights = ", ".join(f"{weight:.6g}" for weight in circuit.weights)
    yield f"Weights{', learned with mu on the signal' if job.learned else ''}: {weights}."
    if missed := mu_error(circuit):
        yield f"The parts miss mu by {missed:+.2%}."
    if circuit.spec.topology == "passive" and circuit.order > 1 and circuit.spec.taper == 1:
        yield "An untapered passive ladder is no gamma memory: each stage loads the one before."
