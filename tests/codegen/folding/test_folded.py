"""Folded RTL against the native engine, in simulators, Verilator's lint and Yosys."""

import re
from dataclasses import replace

import numpy as np
import pytest

import gammahw
from gammahw.codegen.folding.printer import table
from gammahw.codegen.folding.schedule import schedule
from gammahw.codegen.ports import Hardware
from gammahw.codegen.printer import print_module
from gammahw.datapaths.msdnn import msdnn
from gammahw.errors import InputError
from gammahw.files import write_files
from gammahw.graph.cost import cost
from gammahw.graph.formats import Format, Quantizer
from gammahw.graph.graph import Graph
from gammahw.hwverify import simulators, yosys
from gammahw.hwverify.target import load_target
from gammahw.hwverify.vectors import respond
from tests.datapaths.helpers import random_model
from tests.engines.helpers import VECTORS, random_design
from tests.graph.random_graphs import RandomGraph
from tests.hwverify.helpers import (
    changed,
    random_hardware,
    random_network,
    random_vectors,
    run_together,
)

long = pytest.mark.long


def random_graph(seed):
    return Hardware(RandomGraph(seed).graph)


def random_filter(seed):
    """A filter on any memory, with or without a bulk delay and the control ports."""
    memory = ("gamma", "laguerre", "gamma2", "fir")[seed % 4]
    if memory == "gamma":
        return random_hardware(seed // 4)
    keys = random_design(seed).model_dump(exclude_none=True, exclude_defaults=True)
    filter, adapt = keys["filter"], keys["adapt"]
    filter |= {"memory": memory, "bulk_delay": (0, 0, 1, 5, 8)[seed % 5]}
    adapt.pop("gradient", None)
    del keys["formats"]["sensitivity"]
    if memory == "laguerre":
        filter["gain"] = 2
    if memory == "gamma2":
        filter |= {"order": 2 * filter["order"], "nu": 0.2}
        filter["weights"] = np.resize(filter["weights"], filter["order"] + 1).tolist()
        adapt |= {"nu": adapt.get("mu", "lms"), "nu_step": 2.0**-4, "nu_min": 0.1, "nu_max": 0.3}
        adapt |= {"mu_min": 0.07, "mu_max": 1.0}
        keys["formats"]["sensitivity"] = "Q4.8"
        keys["formats"] |= {"nu": "UQ0.12", "nu_operand": "UQ0.9"}
        keys["formats"] |= {"mu": "UQ1.13", "mu_operand": "UQ1.8"}
    if memory == "fir":
        del filter["mu"]
        for signal in ("mu", "mu_operand", "gradient"):
            del keys["formats"][signal]
        keys["adapt"] = {key: value for key, value in adapt.items() if not key.startswith("mu")}
    keys["signal"] |= {"samples": 200, "desired_offset": 0.0}
    keys["rtl"] = {"freeze": seed % 3 == 0, "load": seed % 7 == 0}
    return load_target(keys).hardware


def folded(make, seed):
    return replace(make(seed), multipliers=(1, 2, 1, 3, 8)[seed // 4 % 5])


def benchmark(multipliers, order=8):
    keys = {"rtl.multipliers": multipliers, "filter.order": order, "signal.samples": 200}
    return load_target(gammahw.load_design(VECTORS / "benchmark.toml").updated(keys)).hardware


def hundreds(make, *starts):
    return [pytest.param(make, range(n, n + 100), marks=long) for n in starts]


@pytest.mark.parametrize(
    ("make", "seeds"),
    [
        (random_graph, [*range(4, 10), 101]),
        (random_filter, [*range(4), 1033]),
        (random_network, range(1, 3)),
        *hundreds(random_graph, 200, 300, 400),
        *hundreds(random_filter, 1000, 1100, 1200),
        *hundreds(random_network, 100),
    ],
)
def test_no_bit_differs_from_the_engine_and_lint_is_silent(make, seeds, tmp_path):
    modules = {seed: folded(make, seed) for seed in seeds}
    cases = [(each, random_vectors(each, seed, 3, 16)) for seed, each in modules.items()]
    run_together(tmp_path, cases, "icarus")
    if make is not random_graph:  # which leaves ports idle, and compares what its ranges decide
        found = {
            seed: simulators.lint(tmp_path / f"design{at}.sv") for at, seed in enumerate(seeds)
        }
        assert {seed: warnings for seed, warnings in found.items() if warnings} == {}


@long
def test_no_bit_differs_from_random_starting_values_in_verilator(tmp_path):
    modules = [folded(make, seed) for make in (random_filter, random_network) for seed in range(8)]
    run_together(tmp_path, [(each, random_vectors(each, 0)) for each in modules], "verilator")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("clearing ? 16'sd0 : tap_next", "tap_next"),
        ("tap_exact[14] || ", ""),
        ("!rst && !busy", "!rst"),
    ],
)
def test_the_test_bench_sees_a_fault(old, new, tmp_path):
    hardware = benchmark(1)
    cases = [(hardware, random_vectors(hardware, 0))]
    with pytest.raises(AssertionError, match="FAIL"):
        run_together(tmp_path, cases, "icarus", lambda text: changed(text, old, new))


RESET_BENCH = """
module bench;
  logic clk = 0, rst = 1, in_valid = 0;
  logic [15:0] in_u, in_d;
  wire in_ready, out_valid;
  wire signed [15:0] out_y;
  int clock = 0;
  gamma_filter dut (.clk, .rst, .in_valid, .in_ready, .in_u, .in_d, .out_valid, .out_y);
  always #1 clk = !clk;
  always @(posedge clk) begin
    clock <= clock + 1;
    if (rst) $display("reset");
    else if (in_valid && in_ready) $display("taken %0d", clock);
    else if (out_valid) $display("row %0d %0d", clock, out_y);
  end
  task send(input [15:0] u, input [15:0] d);
    {in_valid, in_u, in_d} = {1'b1, u, d};
    while (!in_ready) @(negedge clk);
    @(negedge clk) in_valid = 0;
  endtask
  initial begin
    for (int delay = 0; delay <= CLOCKS; delay++) begin
      @(negedge clk) rst = 0;
      @(negedge clk) send(16'd12345, 16'd23456);
      repeat (delay) @(negedge clk);
      rst = 1;
      @(negedge clk) rst = 0;
      @(negedge clk) SAMPLES
      repeat (CLOCKS) @(negedge clk);
      rst = 1;
    end
    $finish;
  end
endmodule
"""


@pytest.mark.parametrize("multipliers", [1, 5])
def test_a_reset_on_any_clock_starts_afresh_and_the_timing_is_the_schedules(multipliers, tmp_path):
    hardware = benchmark(multipliers, order=3)
    plan, vectors = schedule(hardware), random_vectors(hardware, 3, sequences=1, samples=5)
    samples = zip(*(vectors.inputs[port][:, 0] for port in ("in_u", "in_d")), strict=True)
    sends = " ".join(f"send({u}, {d});" for u, d in samples)
    bench = RESET_BENCH.replace("SAMPLES", sends).replace("CLOCKS", str(plan.clocks))
    write_files(tmp_path, {"bench.sv": bench, "module.sv": print_module(hardware)})
    sources = simulators.Sources((tmp_path / "bench.sv", tmp_path / "module.sv"))
    log = simulators.simulate(
        sources, "bench", "icarus", build=tmp_path, folder=tmp_path, timeout=60
    ).stdout
    runs = [part for part in log.split("reset") if part.count("taken") > 1]
    assert len(runs) == plan.clocks + 1
    wanted = respond(hardware, vectors).outputs["out_y"][:, 0]
    assert wanted.any()
    for run in runs:
        taken = np.array(re.findall(r"taken (\d+)", run), int)
        clocks, rows = np.array(re.findall(r"row (\d+) (\S+)", run), int).T
        np.testing.assert_array_equal(rows, wanted)
        assert set(np.diff(taken)) == {plan.clocks}
        assert set(clocks - taken) == {plan.latency}


@pytest.mark.parametrize("multipliers", [1, 3])
def test_yosys_finds_just_the_multipliers_allowed(multipliers, tmp_path):
    path = tmp_path / "gamma_filter.sv"
    path.write_text(print_module(benchmark(multipliers)))
    made = yosys.synthesize(path, timeout=60, gates=False)
    assert (made.multipliers + made.constant_multipliers, made.latches) == (multipliers, 0)


def test_one_multiplier_is_kept_busy_and_the_text_does_not_grow_with_the_order():
    small, large = benchmark(1, order=8), benchmark(1, order=64)
    for hardware in (small, large):
        assert 0 < schedule(hardware).clocks - cost(hardware.graph).multipliers <= 16
    assert print_module(large).count("\n") < 1.1 * print_module(small).count("\n")
    assert schedule(benchmark(5)).clocks < 0.6 * schedule(small).clocks


def test_the_header_has_the_schedule():
    hardware = benchmark(1)
    header = print_module(hardware).partition("\nmodule ")[0]
    lines = [line.split() for line in header.splitlines()]
    for row in table(schedule(hardware)):
        assert ["//", *" ".join(row).split()] in lines


def test_a_decimated_layer_runs_only_when_it_is_due():
    network = {"kind": "msdnn", "inputs": 8, "hidden": [8, 8], "outputs": 8, "decimation": 2}
    design = gammahw.load_design({"network": network | {"fan_in": 2, "smoother": "none"}})
    model = random_model(design.network, np.random.default_rng(0))
    formats = dict.fromkeys(msdnn(design, model).signals, Quantizer(Format(2, 6)))
    plan = schedule(Hardware(msdnn(design, model).with_quantizers(formats), multipliers=1))
    layers = [step for step in plan.steps() if step.products]
    assert [(step.turns, step.when) for step in layers] == [
        (8 * 16, f"layer{number}_valid") for number in (1, 2, 3)
    ]
    assert 128 * 7 / 8 < plan.mean_clocks < 128 * 7 / 8 + 50 < 3 * 128 < plan.clocks


def test_state_that_is_read_out_of_order_is_not_overwritten_too_soon(tmp_path):
    graph = Graph("reversal", {"word": Quantizer(Format(4, 4))})
    u, held = graph.input("u", "word", (6,)), graph.register("held", "word", np.arange(6) / 4)
    graph.assign(held, graph.cast("word", held[::-1] * 0.75 + u))
    graph.output("output", held)
    hardware = Hardware(graph, multipliers=1)
    run_together(tmp_path, [(hardware, random_vectors(hardware, 0))], "icarus")


@pytest.mark.parametrize("count", [0, -1, 1.5, True, "many"])
def test_the_number_of_multipliers_is_a_positive_whole_one(count):
    with pytest.raises(InputError, match=r"rtl\.multipliers"):
        benchmark(count)
