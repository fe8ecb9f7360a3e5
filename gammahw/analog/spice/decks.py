"""Test decks around any memory's subcircuit: a source, an analysis and measurements."""

import hashlib
from collections.abc import Sequence

import numpy as np

from gammahw.analog.solver.transient import Waveform
from gammahw.analog.spice.ngspice import Deck, dialect_flags
from gammahw.analog.spice.text import Subcircuit, comment, number
from gammahw.design.analog import Dialect

INLINE_SAMPLES = 2000
"""A longer input goes into a file beside the deck, as ngspice takes quadratic time over a PWL."""

_COMMON = "num_threads=1 noinit filetype=binary pivtol=1e-40"
OPTIONS = f"{_COMMON} reltol=1e-5"
_LOOSER = f"{_COMMON} reltol=1e-4"
"""For other people's models, which are not always smooth enough to converge further."""
_ODD = 0.937123


def source_lines(wave: Waveform, node: str = "x0") -> tuple[str, dict[str, str]]:
    """The lines that drive `node` with `wave`, and the file that they read, if any."""
    values = wave.samples
    # Only the breakpoints of the waveform are written.
    breakpoints = np.flatnonzero(np.r_[True, np.diff(values, 2) != 0, True][: len(values)])
    if len(breakpoints) <= INLINE_SAMPLES:
        pairs = [f"{number(at * wave.period)} {number(values[at])}" for at in breakpoints]
        rows = "".join(f"+ {' '.join(pairs[i : i + 2])}\n" for i in range(0, len(pairs), 2))
        return f"V{node} {node} 0 PWL(\n{rows}+ )\n", {}
    # The source drops to 0 after its last row, so one more row holds the last value.
    held = np.r_[values, values[-1]].tolist()
    table = "".join(f"{index} {value!r}\n" for index, value in enumerate(held))
    name = f"input-{hashlib.sha256(table.encode()).hexdigest()[:8]}.txt"
    lines = (
        comment(f"{name}, beside this deck, holds one sample a row: its number and its volts.")
        + f"A{node} %v([{node}]) samples_{node}\n"
        f'.model samples_{node} filesource(file="{name}" amploffset=[0] amplscale=[1]\n'
        f"+ timeoffset=0 timescale={number(wave.period)} timerelative=false amplstep=false)\n"
    )
    return lines, {name: table}


def transient_deck(
    memory: Subcircuit,
    wave: Waveform,
    *,
    step: float,
    notes: Sequence[str] = (),
    measures: Sequence[str] = (),
) -> Deck:
    """A deck in which `wave` drives the memory from its first sample's operating point.

    Args:
        memory: The subcircuit.
        wave: The input, in volts.
        step: The longest time step, in seconds.
        notes: Comments for the head of the deck.
        measures: Commands that print its figures.
    """
    wave = Waveform(wave.samples + memory.input_level, wave.period)
    source, files = source_lines(wave)
    period = wave.period
    grid = (
        comment("This source drives nothing: its breakpoints make ngspice step on every sample.")
        + f"Vgrid grid 0 PULSE(0 1 0 {number(period)} {number(period)} {number(period)} "
        f"{number(4 * period)})\n"
    )
    # A step that falls a rounding error short of a breakpoint makes ngspice miss every later one,
    # and an end that near to one aborts it. So neither is a simple fraction of the period.
    longest, end = f"{step * _ODD:.6g}", f"{wave.duration + min(step, period) / 3:.12g}"
    tolerances = _tolerances(memory, float(np.abs(wave.samples).max()), step)
    analysis = tolerances + f".tran {longest} {end} 0 {longest}\n"
    return _deck(memory, source + grid, analysis, notes, measures, files)


def step_deck(
    memory: Subcircuit,
    height: float,
    duration: float,
    *,
    step: float,
    notes: Sequence[str] = (),
    measures: Sequence[str] = (),
    most_points: int | None = None,
) -> Deck:
    """A deck with a step at time 0, too sudden for a memory to tell from an ideal one.

    Args:
        memory: The subcircuit.
        height: In volts.
        duration: In seconds.
        step: The longest time step, in seconds.
        notes: Comments for the head of the deck.
        measures: Commands that print its figures.
        most_points: ngspice stops after this many time points, wherever it is.
    """
    level = memory.input_level
    source = f"Vx0 x0 0 PWL(0 {level:.12g} {1e-5 / memory.rate:.1g} {number(level + height)})\n"
    analysis = _tolerances(memory, height, step) + f".tran {step:.3g} {duration:.6g} 0 {step:.3g}\n"
    stops = [f"stop after {most_points}"] if most_points else []
    return _deck(memory, source, analysis, notes, measures, {}, stops)


def _tolerances(memory: Subcircuit, level: float, step: float) -> str:
    """ngspice's absolute tolerances, where its defaults would stall a run.

    It cannot converge to less than the rounding of large voltages and currents, nor follow a
    switch that closes on an empty capacitor. And while currents are below `abstol`, it takes no
    step longer than the cube root of reltol·chgtol / abstol.
    """
    most = memory.magnitudes
    amperes = max(1e-12, 1e-10 * level * most.amperes)
    slow = 1e5 * amperes * step**3 if step > 1 else 0.0
    values = {
        "vntol": (1e-13 * level * most.volts, 1e-6),
        "abstol": (amperes, 1e-12),
        "chgtol": (max(level * most.coulombs, slow), 1e-14),
    }
    raised = [f"{key}={value:.2g}" for key, (value, usual) in values.items() if value > usual]
    return f".options {' '.join(raised)}\n" if raised else ""


def ac_deck(
    memory: Subcircuit,
    low: float,
    high: float,
    *,
    per_decade: int = 20,
    notes: Sequence[str] = (),
    measures: Sequence[str] = (),
) -> Deck:
    """A deck that sweeps the frequency, with magnitude 1 at `x0`.

    Args:
        memory: The subcircuit.
        low: The lowest frequency, in Hz.
        high: The highest.
        per_decade: Frequencies in each decade.
        notes: Comments for the head of the deck.
        measures: Commands that print its figures.
    """
    per_decade = max(per_decade, round(4 * memory.pitch))
    analysis = f".ac dec {per_decade} {number(low)} {number(high)}\n"
    return _deck(memory, _small_signal(memory), analysis, notes, measures, {})


def linearizing_deck(
    memory: Subcircuit, bias: float, low: float, high: float, per_decade: int
) -> Deck:
    """A deck with the operating point at `bias` volts of input, and a sweep about that."""
    analysis = f".op\n.ac dec {per_decade} {number(low)} {number(high)}\n"
    return _deck(memory, _small_signal(memory, bias), analysis, (), (), {})


def _small_signal(memory: Subcircuit, bias: float = 0.0) -> str:
    return f"Vx0 x0 0 DC {memory.input_level + bias:.12g} AC 1\n"


def noise_deck(
    memory: Subcircuit,
    node: str,
    low: float,
    high: float,
    *,
    bias: float = 0.0,
    notes: Sequence[str] = (),
    measures: Sequence[str] = (),
) -> Deck:
    """A deck that sweeps the noise at one node.

    Args:
        memory: The subcircuit.
        node: That node.
        low: The lowest frequency, in Hz.
        high: The highest.
        bias: The volts at `x0`, over its level.
        notes: Comments for the head of the deck.
        measures: Commands that print its figures.
    """
    per_decade = max(100, round(12 * memory.pitch))
    analysis = f".noise v({node}) Vx0 dec {per_decade} {number(low)} {number(high)}\n"
    return _deck(memory, _small_signal(memory, bias), analysis, notes, measures, {})


def _deck(
    memory: Subcircuit,
    source: str,
    analysis: str,
    notes: Sequence[str],
    measures: Sequence[str],
    files: dict[str, str],
    stops: Sequence[str] = (),
) -> Deck:
    noise = analysis.startswith(".noise")
    saved = " ".join(f"v({node})" for node in memory.signals)
    command = " ".join(["ngspice", "-b", *dialect_flags(memory.dialect)])
    options = f"{_LOOSER} seed={memory.seed}" if memory.files else OPTIONS
    sections = [
        "".join(map(comment, [memory.title, *notes, f"Run: {command} THIS-FILE"])),
        memory.text,
        comment("The test circuit: x0 is the input, x1... are the taps, y is their weighted sum.")
        + _instance(memory)
        + source,
        f".options {options} temp={number(memory.temperature)}"
        + ("\n" if noise else f"\n.save {saved}\n")
        + analysis
        + (_control(stops, measures, memory.dialect, noise=noise) if measures or stops else "")
        + ".end\n",
    ]
    return Deck("\n".join(sections), {**memory.files, **files}, memory.dialect)


def _instance(memory: Subcircuit) -> str:
    """The memory between its source's resistance and its load."""
    ends, nodes, lines = memory.terminations, list(memory.ports), ""
    if ends.source_resistance:
        nodes[nodes.index("x0")] = "vin"
        lines += f"Rsource x0 vin {number(ends.source_resistance)}\n"
    for name, value in (("Rload", ends.load_resistance), ("Cload", ends.load_capacitance)):
        if value and "y" in nodes:
            lines += f"{name} y 0 {number(value)}\n"
    return f"Xmemory {' '.join(nodes)} {memory.name}\n{lines}"


def _control(
    stops: Sequence[str], measures: Sequence[str], dialect: Dialect, *, noise: bool
) -> str:
    """Commands that run the analysis and measure it. `.meas` cards do not work with `-r`.

    Without `quit`, `ngspice -b` ends with status 1, or with `-r` runs the analysis again. That
    is left to happen for noise, of whose two plots `write` would save one.
    """
    if noise:
        lines = [*measures, "if $?batchmode & not $?rawfile", "  quit", "end"]
    else:
        lines = ["if $?rawfile", "  write", "end", *measures, "if $?batchmode", "  quit", "end"]
    guard = []
    if flags := " ".join(dialect_flags(dialect)):
        guard = [
            "if not $?ngbehavior",
            f'  echo "Error: the models need {flags}"',
            "  quit 1",
            "end",
        ]
    return "".join(f"{line}\n" for line in (".control", *guard, *stops, "run", *lines, ".endc"))
