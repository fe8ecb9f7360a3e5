"""Monte Carlo at K = 8, against ngspice's own `alter` loop in one process on the same trials.

Both sides solve every signal, and keep y at one point so that their answers can be compared.
ngspice has its default tolerances and chooses its own steps up to the grid's; its start-up is
taken off. Our time includes drawing the parts and building the models, on one processor.

The rows of the sky130 ladder need `PDK_ROOT`.
"""

import re
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import gammahw
from benchmarks.harness import ROOT, Row, best_times, command, scratch
from gammahw.analog.analysis.sweeps import step_wave, sweep_limits
from gammahw.analog.montecarlo.spectrum import trial_gains
from gammahw.analog.montecarlo.transient import solve_trials
from gammahw.analog.solver.linear import respond
from gammahw.analog.spice.process import find_pdk
from gammahw.analog.spice.text import number
from gammahw.analog.topologies.assembly import circuit_model, circuit_netlist, ideal_model
from gammahw.analog.topologies.circuit import Circuit
from gammahw.analog.topologies.draws import (
    BLOCK,
    complete_tolerance,
    draw,
    random_variables,
    varied,
)
from gammahw.analog.topologies.sizing import size_circuit
from gammahw.files import write_files
from gammahw.tools import run_tool

DESIGN = {
    "filter": {"order": 8, "mu": 0.3, "weights": [0.1, 0.5, -0.6, 0.4, 0.7, -0.2, 0.3, 0.1, 0.4]},
    "signal": {"sample_rate": 48000},
    "analog": {"tolerance": {"resistance": "1%", "capacitance": "5%", "gain": 0, "offset": 0}},
}
PER_DECADE = 20


class Race:
    """The same trials, by the built-in solver and by ngspice, for the analyses "step" and "ac"."""

    def __init__(self) -> None:
        self.circuit = size_circuit(gammahw.load_design(DESIGN))
        self.spec = complete_tolerance(self.circuit)
        self.variables = random_variables(self.circuit, self.spec)
        self.wave = step_wave(self.circuit)
        self.ideal = respond(ideal_model(self.circuit), self.wave.samples, self.wave.period)
        low, high = sweep_limits(self.circuit)
        self.frequencies = np.geomspace(low, high, round(PER_DECADE * np.log10(high / low)) + 1)
        self.sample, self.line = len(self.wave.samples) // 5, len(self.frequencies) // 2

    def batch(self, start: int, stop: int) -> Circuit:
        return varied(self.circuit, self.variables, draw(self.spec, self.variables, start, stop))

    def ours(self, analysis: str, trials: int) -> np.ndarray:
        found = []
        for start in range(0, trials, BLOCK):
            model = circuit_model(self.batch(start, min(start + BLOCK, trials)))
            if analysis == "step":
                y = solve_trials(model, self.wave, self.ideal, keep=[-1]).kept[:, 0, self.sample]
            else:
                y = trial_gains(model, self.frequencies)[:, -1, self.line]
            found.append(np.abs(y))
        return np.concatenate(found)

    def deck(self, analysis: str, trials: int) -> str:
        period, hertz = self.wave.period, self.frequencies
        if analysis == "step":
            run = f"tran {period} {self.wave.duration} 0 {period}\n"
            run += f"meas tran found find v(y) at={self.sample * period}\n"
        else:
            run = f"ac dec {PER_DECADE} {hertz[0]} {hertz[-1]}\n"
            run += f"let found = mag(v(y)[{self.line}])\nprint found\n"
        parts, loop = self.batch(0, max(trials, 1)).parts, ""
        for trial in range(trials):
            for letter, entry in (("r", "resistance"), ("c", "capacitance")):
                for tap, value in enumerate(parts[entry][trial], start=1):
                    loop += f"alter {letter}.xm.{letter}{tap} = {number(value)}\n"
            loop += f"{run}destroy all\n"
        memory = circuit_netlist(self.circuit)
        return (
            f"* Monte Carlo\n{memory.text}Xm {' '.join(memory.ports)} {memory.name}\n"
            f"Vx0 x0 0 DC 0 AC 1 PWL(0 0 {period} 1)\n.options num_threads=1 noinit\n"
            f".save {' '.join(f'v({node})' for node in memory.signals)}\n"
            f".control\n{loop}quit\n.endc\n.end\n"
        )


def ngspice(deck: str) -> np.ndarray:
    with scratch() as folder:
        (folder / "deck.cir").write_text(deck, encoding="utf-8")
        done = run_tool(["ngspice", "-b", "-n", "deck.cir"], folder=folder, timeout=600)
    return np.array([float(value) for value in re.findall(r"(?m)^found\s*=\s*(\S+)", done.stdout)])


def measure() -> Iterator[Row]:
    race = Race()
    for analysis, points, theirs in (
        ("step", len(race.wave.samples), 100),
        ("ac", len(race.frequencies), 400),
    ):
        deck, ours = race.deck(analysis, theirs), 8 * BLOCK
        np.testing.assert_allclose(race.ours(analysis, theirs), ngspice(deck), rtol=1e-3)
        jobs: list[Callable[[], object]] = [partial(race.ours, analysis, ours)]
        jobs += [partial(ngspice, text) for text in (deck, race.deck(analysis, 0))]
        built_in, loop, start = best_times(*jobs, repeats=3)
        label = f"One trial at K = 8, {analysis}, {points} points"
        yield Row(label, built_in / ours, "ngspice `alter` loop", (loop - start) / theirs)
    for trials in (2000, 100_000):
        job = command("tolerance", ROOT / "circuits" / "memory.toml", "--trials", trials)
        yield Row(f"`gammahw tolerance`, K = 8, {trials:,} trials", *best_times(job, repeats=2))
    yield from _transistors()


def _transistors() -> Iterator[Row]:
    example = ROOT / "circuits" / "ota.toml"
    made = gammahw.netlist(example, analysis="ac")
    ((name, models),) = made.files.items()
    whole = made.text.replace(f".include {name}", f".lib {find_pdk(None)} tt")
    with scratch() as folder:
        write_files(folder, {"cut.cir": made.text, "whole.cir": whole, name: models})
        lines = (["ngspice", "-b", "-n", deck] for deck in ("cut.cir", "whole.cir"))
        runs = (partial(run_tool, line, folder=folder, timeout=600) for line in lines)
        ours, theirs = best_times(*runs, repeats=2)
    yield Row("An AC run of the sky130 ladder at K = 4", ours, "the whole library", theirs)
    label = "`gammahw tolerance`, sky130 at K = 4, 21 corners and 200 retuned trials"
    yield Row(label, *best_times(command("tolerance", example), repeats=1))
