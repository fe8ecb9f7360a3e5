"""The built-in circuit solver, ngspice on sampled input, and the whole circuit check."""

from collections.abc import Iterator

import numpy as np
from scipy import integrate, signal

import gammahw
from benchmarks.harness import ROOT, Row, best_times, command, scratch
from gammahw.analog.analysis.checks import check_circuit
from gammahw.analog.solver.transient import Waveform, solve
from gammahw.analog.spice.runs import run_transient
from gammahw.analog.topologies.assembly import circuit_model, circuit_netlist
from gammahw.analog.topologies.circuit import Circuit
from gammahw.analog.topologies.gm_c import knee
from gammahw.analog.topologies.sizing import size_circuit

RATE = 48000.0


def measure() -> Iterator[Row]:
    for order, samples in ((4, 1000), (4, 10**6), (32, 10**6)):
        yield _linear(order, samples)
    yield _tanh(1000)
    yield from _ngspice()
    for topology in ("buffered", "opamp", "gm-c", "switched-cap"):
        yield _check(topology)
    with scratch() as folder:
        job = command("netlist", ROOT / "circuits/opamp.toml", "-o", folder / "deck.cir")
        yield Row("`gammahw netlist`", *best_times(job, repeats=3))


def _design(order: int, topology: str) -> gammahw.Design:
    tables = {"signal": {"sample_rate": RATE}, "analog": {"topology": topology}}
    return gammahw.load_design({"filter": {"order": order, "mu": 0.3}, **tables})


def _circuit(order: int, topology: str = "buffered") -> Circuit:
    return size_circuit(_design(order, topology))


def _wave(samples: int, volts: float = 1.0) -> Waveform:
    return Waveform(np.random.default_rng(0).normal(0, volts, samples), 1 / RATE)


def _linear(order: int, samples: int) -> Row:
    model, wave = circuit_model(_circuit(order)), _wave(samples)
    system = (model.a, model.b[:, None], model.c, model.d[:, None])
    ours, theirs = best_times(
        lambda: solve(model, wave), lambda: signal.lsim(system, wave.samples, wave.times), repeats=2
    )
    job = f"Solve the buffered ladder, K = {order}, {samples:,} samples"
    return Row(job, ours, "scipy.signal.lsim", theirs)


def _tanh(samples: int) -> Row:
    circuit, wave = _circuit(4, "gm-c"), _wave(samples, 0.02)
    model, volts, times = circuit_model(circuit), knee(circuit), wave.times

    def slope(taps: np.ndarray, time: float) -> np.ndarray:
        before = np.concatenate([[np.interp(time, times, wave.samples)], taps[:-1]])
        return circuit.rate * volts * np.tanh((before - taps) / volts)

    ours, theirs = best_times(
        lambda: solve(model, wave),
        lambda: integrate.odeint(slope, np.zeros(4), times, rtol=1e-4, atol=1e-7, hmax=1 / RATE),
        repeats=3,
    )
    return Row(f"Solve the gm-c ladder, K = 4, {samples:,} samples", ours, "odeint", theirs)


def _ngspice() -> Iterator[Row]:
    for topology, samples in (("buffered", 10**4), ("buffered", 10**5), ("gm-c", 10**4)):
        yield _against_ngspice(_circuit(4, topology), _wave(samples, 0.02))


def _against_ngspice(circuit: Circuit, wave: Waveform) -> Row:
    model, memory = circuit_model(circuit), circuit_netlist(circuit)
    ours, theirs = best_times(
        lambda: solve(model, wave), lambda: run_transient(memory, wave), repeats=2
    )
    job = f"Solve the {circuit.topology.name} ladder, K = 4, {len(wave.samples):,} samples"
    return Row(job, ours, "ngspice", theirs)


def _check(topology: str) -> Row:
    design, u = _design(4, topology), _wave(300_000, 0.2).samples
    job = f"Both circuit checks and every analysis, {topology}, K = 4, 300,000 samples"
    return Row(job, *best_times(lambda: check_circuit(design, u), repeats=2))
