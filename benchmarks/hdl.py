"""The native engine against the same design's RTL in Verilator and Icarus, and the commands."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

from benchmarks.filter_rival import BENCHMARK, benchmark_design, signals
from benchmarks.harness import Row, best_times, command, scratch
from gammahw.codegen.ports import Hardware
from gammahw.codegen.printer import print_module
from gammahw.engines.run import run
from gammahw.files import write_files
from gammahw.hwverify import simulators
from gammahw.hwverify.target import load_target
from gammahw.hwverify.testbench import render_testbench, vector_files
from gammahw.hwverify.vectors import Vectors, loaded, respond

SAMPLES = 2_000_000
ICARUS_SAMPLES = 5_000
BUILD_SAMPLES = 200_000

_DRIVER = """
#include <cstdint>
#include <cstdio>
#include <vector>
#include "Vgamma_filter.h"

int main() {
  std::vector<int16_t> in(2 * SAMPLES), out(SAMPLES);
  if (fread(in.data(), 2, in.size(), fopen("in.bin", "rb")) != in.size()) return 1;
  Vgamma_filter dut;
  for (int n = -1; n < SAMPLES; n++) {
    dut.rst = n < 0;
    dut.in_valid = 1;
    if (n >= 0) dut.in_u = in[2 * n], dut.in_d = in[2 * n + 1];
    dut.clk = 0, dut.eval();
    dut.clk = 1, dut.eval();
    if (n >= 0) out[n] = dut.out_y;
  }
  return fwrite(out.data(), 2, out.size(), fopen("out.bin", "wb")) != out.size();
}
"""


def _verilated(hardware: Hardware, folder: Path) -> list[str]:
    """Verilator at its fastest: a C++ driver with the samples in memory."""
    write_files(folder, {"gamma_filter.sv": print_module(hardware), "main.cpp": _DRIVER})
    line = ["verilator", "--cc", "--exe", "--build", "-O3", "--x-assign", "fast", "-j", "2"]
    line += ["-CFLAGS", f"-march=native -DSAMPLES={SAMPLES}", "-MAKEFLAGS", "OPT_FAST=-O3"]
    subprocess.run(
        [*line, "gamma_filter.sv", "main.cpp"], cwd=folder, check=True, capture_output=True
    )
    return [str(folder / "obj_dir" / "Vgamma_filter")]


def measure() -> Iterator[Row]:
    u, d = signals(SAMPLES)
    for order in (8, 32):
        hardware = load_target(benchmark_design(order)).hardware
        codes, ports = loaded(hardware, {"u": u, "d": d}), {"u": u, "d": d}
        with scratch() as folder:
            np.hstack([codes["in_u"], codes["in_d"]]).astype(np.int16).tofile(folder / "in.bin")
            program = _verilated(hardware, folder)
            ours, theirs = best_times(
                lambda: run(hardware.graph, ports, record=["output"]),  # noqa: B023
                lambda: subprocess.run(program, cwd=folder, check=True),  # noqa: B023
                repeats=3,
            )
            given = hardware.ports["out_y"].values(np.fromfile(folder / "out.bin", np.int16))
            assert np.array_equal(given, run(hardware.graph, ports, record=["output"])["output"])
        yield Row(
            f"Filter of order {order}, {SAMPLES:,} samples", ours, "its RTL in Verilator", theirs
        )
    yield _icarus()
    with scratch() as folder:
        write = command("rtl", BENCHMARK, "--no-tools", "-o", folder)
        jobs = {
            "gammahw rtl --no-tools": write,
            "gammahw rtl": command("rtl", BENCHMARK),
            "gammahw rtl --device": command("rtl", BENCHMARK, "--device", "ice40-up5k"),
            "gammahw check --rtl": command("check", BENCHMARK, "--rtl", folder / "gamma_filter.sv"),
            "gammahw check --trace": command("check", BENCHMARK, "--trace", folder / "vectors"),
        }
        for job, seconds in zip(jobs, best_times(*jobs.values(), repeats=1), strict=True):
            yield Row(f"{job}, order 8", seconds)
    yield _build()


def _build() -> Row:
    """Three thermal lags, of 4, 40 and 300 samples, with noise at −40 dB."""
    random = np.random.default_rng(0)
    u = random.normal(0, 0.2, BUILD_SAMPLES)
    d = sum(lfilter([1 - pole], [1, -pole], u) for pole in np.exp(-1 / np.array([4, 40, 300])))
    with scratch() as folder:
        np.save(folder / "u.npy", u)
        np.save(folder / "d.npy", d + random.normal(0, d.std() / 100, len(d)))
        line = ["--input", folder / "u.npy", "--desired", folder / "d.npy", "--target-db", -30]
        job = command("build", *line, "--device", "ice40-up5k", "-o", folder / "out")
        return Row(f"gammahw build, {BUILD_SAMPLES:,} samples", *best_times(job, repeats=1))


def _icarus() -> Row:
    hardware, (u, d) = load_target(benchmark_design()).hardware, signals(ICARUS_SAMPLES)
    vectors = Vectors.joined([loaded(hardware, {"u": u, "d": d})])
    with scratch() as folder:
        write_files(folder / "vectors", vector_files(hardware, vectors, respond(hardware, vectors)))
        hdl = {"bench.sv": render_testbench(hardware, vectors), "filter.sv": print_module(hardware)}
        sources = simulators.Sources(tuple(write_files(folder, hdl)))
        program = simulators.compiled(sources, "gamma_filter_tb", "icarus", build=folder)
        ours, theirs = best_times(
            lambda: respond(hardware, vectors),
            lambda: subprocess.run(program, cwd=folder, check=True, capture_output=True),
            repeats=2,
        )
    return Row(f"Filter of order 8, {ICARUS_SAMPLES:,} samples", ours, "its RTL in Icarus", theirs)
