"""Commented decks of a design's circuit, which ngspice runs by itself and which print figures."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from gammahw.analog.analysis.noise import noise_band, noise_rms
from gammahw.analog.analysis.scaling import fitted_circuit, scaled
from gammahw.analog.analysis.segments import choose_segment, spice_segment
from gammahw.analog.analysis.sweeps import step_wave, sweep_limits
from gammahw.analog.fitting.circuit_design import CircuitJob, circuit_notes
from gammahw.analog.solver.transient import Waveform
from gammahw.analog.spice import decks, measures
from gammahw.analog.spice.ngspice import Deck
from gammahw.analog.spice.runs import STEP, applied, time_step
from gammahw.analog.spice.text import Subcircuit
from gammahw.analog.topologies.assembly import circuit_model, circuit_netlist
from gammahw.analog.topologies.circuit import Circuit, signal_names
from gammahw.analog.topologies.sizing import at_scale, mu_error, size_circuit
from gammahw.design.values import show_si
from gammahw.errors import InputError
from gammahw.signals.rate import rate_text

MAX_SAMPLES = 20_000_000


class ExportedDeck(NamedTuple):
    """A deck, its circuit, and what its first comments say."""

    circuit: Circuit
    deck: Deck
    notes: tuple[str, ...]


def signal_deck(job: CircuitJob, samples: int | None) -> ExportedDeck:
    """A transient deck that the job's signal drives.

    Args:
        job: The design with its μ, weights and signal.
        samples: How many of the most active samples to take. By default, all of a recording, or
            what the `ngspice` check takes of a built-in stimulus.

    Raises:
        InputError: If the circuit cannot be built, or there are too many samples.
    """
    circuit = fitted_circuit(job.design, job.u)
    if samples is None and job.stimulus.built_in:
        segment = spice_segment(circuit, job.u)
    else:
        segment = choose_segment(job.u, 0.0, wanted=samples or len(job.u))
    if len(segment.samples) > MAX_SAMPLES:
        raise InputError(f"a deck takes at most {MAX_SAMPLES:,} samples: set --samples")
    less = f" less {circuit.offset:g}" if circuit.offset and not circuit.input_level else ""
    said = f"{job.stimulus.label}{less}; {segment}; {show_si(circuit.scale, 'V')} a unit"
    memory = circuit_netlist(circuit)
    notes = (*_notes(job, circuit, driven=True), f"Input: {said}.")
    wave = segment.waveform(circuit.sample_rate, circuit.scale)
    return ExportedDeck(circuit, sampled_deck(memory, wave, notes), notes)


def response_deck(job: CircuitJob, drive: Literal["step", "impulse"]) -> ExportedDeck:
    """A transient deck with a step or an impulse, as high as keeps the parts linear, up to 1 V.

    Args:
        job: The design with its μ, weights and signal.
        drive: Which of the two.

    Raises:
        InputError: If the circuit cannot be built, or takes too many clocks to settle.
    """
    circuit = _sized(job)
    memory, wave = circuit_netlist(circuit), step_wave(circuit, decimated=False)
    shape = wave.samples if drive == "step" else np.diff(wave.samples, prepend=0.0)
    free = at_scale(replace(circuit, offset=0.0), None)
    height = min(scaled(free, shape, job.design.limits.distortion, period=wave.period).scale, 1)
    wave = replace(wave, samples=height * shape)
    if drive == "impulse":
        area = show_si(height * wave.period, "Vs")
        notes = (*_notes(job, circuit), f"Input: an impulse of area {area}.")
        return ExportedDeck(circuit, sampled_deck(memory, wave, notes), notes)
    notes = (*_notes(job, circuit), f"Input: a step of {show_si(height, 'V')}.")
    if circuit.clocked:  # Sample 1 is the first of the step.
        lines = measures.step_measures(memory, height, wave.period, wave.duration)
        return ExportedDeck(circuit, sampled_deck(memory, wave, notes, lines), notes)
    lines = measures.step_measures(memory, height, 0.0, wave.duration - wave.period)
    step = min(STEP / memory.rate, wave.period / 2)
    deck = decks.step_deck(memory, height, wave.duration, step=step, notes=notes, measures=lines)
    return ExportedDeck(circuit, deck, notes)


def sampled_deck(
    memory: Subcircuit, wave: Waveform, notes: Sequence[str], lines: list[str] | None = None
) -> Deck:
    """A transient deck of `memory` under `wave`, headed by `notes`, that measures `lines`.

    By default those are each signal's swing and rms.
    """
    lines = measures.signal_measures(memory) if lines is None else lines
    drive, step = applied(memory, wave)[0], time_step(memory, wave.period)
    return decks.transient_deck(memory, drive, step=step, notes=notes, measures=lines)


def small_signal_deck(job: CircuitJob, analysis: Literal["ac", "noise"]) -> ExportedDeck:
    """A deck that sweeps the circuit's gain or its noise.

    Args:
        job: The design with its μ, weights and signal.
        analysis: Which of the two.

    Raises:
        InputError: If the circuit cannot be built, or is clocked.
    """
    circuit = _sized(job)
    if circuit.clocked:
        raise InputError(
            f"ngspice's {analysis} analysis does not see the clock of a {circuit.topology.name} "
            "circuit: use tran, or read its response and noise in the report of `gammahw verify`"
        )
    memory = circuit_netlist(circuit)
    summed, notes = bool(circuit.weights.any()), tuple(_notes(job, circuit))
    if analysis == "ac":
        low, high = sweep_limits(circuit)
        lines = measures.ac_measures(memory, low, output=summed)
        deck = decks.ac_deck(memory, low, high, per_decade=50, notes=notes, measures=lines)
        return ExportedDeck(circuit, deck, notes)
    node = signal_names(circuit.order)[circuit.output_row]
    notes += (f"onoise_total is the rms noise on {node}, in volts.",)
    if circuit.modelled:
        volts = noise_rms(circuit_model(circuit))[circuit.output_row]
        notes += (f"The Lyapunov equation gives {volts:.5g}.",)
    lines = measures.noise_measures()
    deck = decks.noise_deck(memory, node, *noise_band(circuit), notes=notes, measures=lines)
    return ExportedDeck(circuit, deck, notes)


def _sized(job: CircuitJob) -> Circuit:
    """The circuit of a deck that the signal does not drive. Only a level shift needs its scale."""
    circuit = size_circuit(job.design)
    return fitted_circuit(job.design, job.u) if circuit.input_level else circuit


def _notes(job: CircuitJob, circuit: Circuit, *, driven: bool = False) -> Iterator[str]:
    source = f"mu = {circuit.mu:.6g} at {rate_text(circuit.stated_rate)}"
    if circuit.pitch:
        source = f"The filter's poles at {rate_text(circuit.stated_rate)}"
    if circuit.fitted:
        source = f"Fitted to {job.fit.label}" if job.fit else "From [analog]"
    yield (
        f"{source}: a rate of {circuit.rate:.6g} per second, and a mean depth of "
        f"{show_si(circuit.depth, 's')}."
    )
    yield from circuit_notes(job.design, circuit, job.fit, driven=driven)
    weights = ", ".join(f"{weight:.6g}" for weight in circuit.weights)
    yield f"Weights: {weights}."
    if missed := mu_error(circuit):
        yield f"The parts miss mu by {missed:+.2%}."
    if defect := circuit.topology.defect(circuit):
        yield defect.cause
