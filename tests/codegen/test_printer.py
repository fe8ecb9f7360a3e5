"""Generated RTL against the native engine, Verilator's lint and Yosys."""

import re
import subprocess

import numpy as np
import pytest

import gammahw
from gammahw.codegen.ports import Hardware
from gammahw.codegen.printer import print_module
from gammahw.codegen.timing import critical_path
from gammahw.graph.cost import cost
from gammahw.hwverify import simulators, yosys
from gammahw.hwverify.target import load_target
from gammahw.hwverify.vectors import Vectors, loaded, respond
from tests.engines.helpers import TRACED, expected_trace, vector_design
from tests.engines.test_network_graph import net
from tests.hwverify.helpers import (
    ROOT,
    changed,
    generated,
    random_hardware,
    random_vectors,
    run_together,
    without_comments,
)

long = pytest.mark.long


def cases(seeds):
    return [(each := random_hardware(seed), random_vectors(each, seed)) for seed in seeds]


def written(folder, hardware):
    path = folder / f"{hardware.name}.sv"
    path.write_text(print_module(hardware))
    return path


def small_network(kind, **keys):
    """A trained net of a few units, or with `adapt` one that learns as it runs."""
    adapt = {"adapt": {}, "rtl": {"freeze": True}} if keys.pop("adapt", False) else {}
    network = {"kind": kind, "hidden": [3], "bits": 6, "training": {"epochs": 1}, **keys}
    signal = {"source": "mackey-glass", "samples": 1500, "horizon": 2}
    return gammahw.load_design({"network": network, "signal": signal, **adapt})


@pytest.fixture(scope="module")
def networks(tmp_path_factory):
    designs = [small_network("focused", order=2, adapt=True)]
    for kind, keys in (
        ("focused", {"order": 2, "activation": "relu"}),
        ("msdnn", {"fan_in": 3, "decimation": 2, "smoother": ["gamma", "average"]}),
    ):
        folder = tmp_path_factory.mktemp(kind)
        gammahw.train(small_network(kind, **keys)).save(folder)
        designs.append(folder / "learned.toml")
    return [load_target(design).hardware for design in designs] + [Hardware(net())]


@pytest.mark.parametrize(
    ("simulator", "seeds"),
    [
        ("icarus", [*range(24), 25, 83, 115]),
        ("verilator", range(4)),
        # Icarus opens 1,024 files at most.
        *(pytest.param("icarus", range(n, n + 100), marks=long) for n in (1000, 1100, 1200)),
        pytest.param("verilator", range(1000, 1100), marks=long),
    ],
)
def test_random_designs_equal_the_engine(simulator, seeds, tmp_path):
    run_together(tmp_path, cases(seeds), simulator)


@pytest.mark.parametrize("simulator", ["icarus", pytest.param("verilator", marks=long)])
def test_networks_equal_the_engine(networks, simulator, tmp_path):
    run_together(tmp_path, [(each, random_vectors(each, 0)) for each in networks], simulator)
    for each in networks:
        assert simulators.lint(written(tmp_path, each)) == []
        assert yosys.synthesize(written(tmp_path, each), timeout=300, gates=False).latches == 0


def test_the_shipped_vectors_come_out_of_the_rtl(tmp_path):
    found = []
    for name in TRACED:
        hardware, table = load_target(vector_design(name)).hardware, expected_trace(name)
        vectors = Vectors.joined([loaded(hardware, {"u": table["u"], "d": table["d"]})])
        rows = respond(hardware, vectors).outputs
        for port, column in (("out_y", "output"), ("out_mu", "mu"), ("out_w", "w0")):
            assert (hardware.ports[port].values(rows[port][:, 0]) == table[column]).all()
        found.append((hardware, vectors))
    run_together(tmp_path, found, "icarus")


@pytest.mark.parametrize(
    "seeds", [[*range(10), 115, 1119, 1137], pytest.param(range(1000, 1300), marks=long)]
)
def test_lint_is_silent_with_nothing_switched_off(seeds, tmp_path):
    for seed in seeds:
        path = written(tmp_path, random_hardware(seed))
        assert simulators.lint(path) == [], seed
        assert not re.search("lint_off|verilator|unused", path.read_text(), re.IGNORECASE)


@pytest.mark.parametrize("seeds", [range(4), pytest.param(range(1000, 1100), marks=long)])
def test_yosys_finds_no_latch_and_proves_the_clamp(seeds, tmp_path):
    for seed in seeds:
        path = written(tmp_path, random_hardware(seed))
        assert yosys.synthesize(path, timeout=300, gates=False).latches == 0, seed
        assert "FORMAL" not in path.read_text() or yosys.prove(path, timeout=300), seed


@pytest.mark.parametrize("seeds", [range(3), pytest.param(range(1000, 1060), marks=long)])
def test_yosys_reads_the_module_as_the_simulators_do(seeds, tmp_path):
    def through_yosys(source):
        (tmp_path / "in.txt").write_text(source)
        steps = "read_verilog -sv in.txt; proc; opt; write_verilog -noattr out.txt"
        subprocess.run(["yosys", "-q", "-p", steps], cwd=tmp_path, check=True)
        return (tmp_path / "out.txt").read_text()

    run_together(tmp_path, cases(seeds), "icarus", rewrite=through_yosys)


def test_each_tool_can_object(tmp_path):
    path, source = tmp_path / "gamma_filter.sv", generated().source
    path.write_text(changed(source, "? MU_MAX :", "? MU_MAX + 24'd1 :"))
    assert not yosys.prove(path, timeout=60)
    path.write_text(changed(source, "17'(in_d)", "18'(in_d)"))
    assert "WIDTH" in simulators.lint(path)[0]
    path.write_text("module latch(input a, b, output reg q); always @* if (a) q = b; endmodule")
    assert yosys.synthesize(path, timeout=60).latches == 1


@pytest.mark.parametrize(
    ("changes", "spare"),
    [
        ({}, 0),
        ({"formats.weight": "Q3.11"}, 0),
        # out_e can serve as the first register that delays the error.
        ({"adapt.gradient": "tap", "adapt.delay": 2, "formats.tap": "Q1.9"}, 16),
        # The three lowest bits of each weight, and of its copy in out_w, never change.
        ({"adapt.gradient": "last-tap", "adapt.weights": "sign-error"}, 24),
    ],
)
def test_the_graphs_cost_is_what_yosys_counts(changes, spare, tmp_path):
    hardware = load_target(vector_design("default").updated(changes)).hardware
    made, ours = yosys.synthesize(written(tmp_path, hardware), timeout=300), cost(hardware.graph)
    assert made.multipliers == ours.multipliers
    # Yosys gives an unsigned operand a sign bit.
    assert ours.area <= made.area <= 1.07 * ours.area
    outputs = sum(port.width for port in hardware.outputs) + 1
    assert 0 <= ours.register_bits + outputs - made.flip_flops <= spare
    assert made.luts > 0


def test_luts_count_the_adders_and_not_the_multipliers(tmp_path):
    def counts(expression):
        ports = "input [15:0] a, b, c, output [31:0] y"
        (tmp_path / "m.sv").write_text(f"module m({ports}); assign y = {expression}; endmodule")
        made = yosys.synthesize(tmp_path / "m.sv", timeout=60)
        return made.multipliers, made.luts

    assert counts("a * b") == (1, 0)
    assert counts("a + b + c")[1] > counts("a + b")[1] >= 16


def test_the_ports_are_those_of_the_interface():
    header = without_comments(generated().source).partition(");")[0]
    assert re.findall(r"(?:input|output) .*?(\w+),?\s*$", header, re.MULTILINE) == [
        *("clk", "rst", "in_valid", "in_ready", "in_u", "in_d"),
        *("out_valid", "out_y", "out_e", "out_mu", "out_w"),
    ]
    controlled = vector_design("default").updated({"rtl": {"freeze": True, "load": True}})
    assert {"freeze", "load", "load_w", "load_mu"} < set(load_target(controlled).hardware.ports)


def test_the_text_does_not_grow_with_the_order():
    def lines(order):
        design = vector_design("default").updated({"filter": {"order": order, "mu": 0.5}})
        return print_module(load_target(design).hardware).count("\n")

    assert abs(lines(64) - lines(4)) <= 2


def test_delay_shortens_the_critical_path():
    def path(delay):
        design = vector_design("default").updated({"adapt.delay": delay})
        return critical_path(load_target(design).hardware)

    assert (path(0).multipliers, path(1).multipliers) == (2, 1)
    assert {"y", "error"} <= set(path(0).signals)
    assert path(1).signals[-1].endswith("_delay1")


def test_an_offset_stays_outside_the_module():
    design = vector_design("default").updated({"signal.offset": 5.0})
    target = load_target(design, np.array([5.0, 5.25, 4.5] * 100))
    assert target.own(3)["in_u"].ravel().tolist() == [0, 8192, -16384]
    assert "the sample less 5" in print_module(target.hardware)


def test_the_ports_comment_gives_an_offset_to_within_an_lsb():
    design = vector_design("default").updated({"signal.offset": 1013.2534})
    hardware = load_target(design, 1013.2534 + np.array([0, 0.25, -0.5] * 100)).hardware
    stated = re.search(r"in_u,.* the sample less (\S+)", print_module(hardware))[1]
    assert float(stated) == pytest.approx(1013.2534, abs=2.0 ** -hardware.ports["in_u"].fraction)


@long
@pytest.mark.parametrize("name", ["identify", "memory", "pipelined"])
@pytest.mark.parametrize(("simulator", "samples"), [("verilator", 10**7), ("icarus", 10**5)])
def test_the_examples_over_a_long_run(name, simulator, samples, tmp_path):
    design, memory = gammahw.load_design(ROOT / "circuits" / f"{name}.toml"), name == "memory"
    design = design.updated({"signal.source": "white", "signal.samples": samples})
    target = load_target(design, memory=memory)
    path = written(tmp_path, target.hardware)
    result = gammahw.check(
        target.design, rtl=path, memory=memory, samples=samples, simulator=simulator, timeout=3000
    )
    assert result.passed and result.digital.comparison.rows > samples
