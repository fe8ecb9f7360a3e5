"""The AXI wrapper against an outside bus model, and against the engine of the design without it."""

import json
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import gammahw
from gammahw.codegen.axi.core import with_bus_ports
from gammahw.codegen.axi.layout import BusLayout
from gammahw.codegen.axi.printer import bus_files
from gammahw.codegen.folding.schedule import clocks_per_sample
from gammahw.codegen.printer import print_module
from gammahw.engines.run import run
from gammahw.files import write_files
from gammahw.graph.devices import device_named
from gammahw.hwverify import place_route
from gammahw.hwverify.bus_checks import bus_checks
from gammahw.hwverify.target import load_target
from gammahw.hwverify.vectors import advance, batch
from tests.codegen.c.helpers import build_and_run
from tests.engines.helpers import random_design, vector_design
from tests.hwverify.helpers import changed, random_network, random_vectors

long = pytest.mark.long
SAMPLES = 80


@cache
def benchmark(**rtl):
    keys = {f"rtl.{key}": value for key, value in rtl.items()}
    weights = [0.5, -1.25, 2.0, 0.0]
    return vector_design("benchmark").updated({"filter.order": 3, "filter.weights": weights} | keys)


def sources(hardware):
    return {f"{hardware.name}.sv": print_module(hardware), **bus_files(BusLayout(hardware))}


def expected(design, inputs):
    """What the engine gives for a design that has no bus."""
    hardware = load_target(design).hardware
    rows = advance(hardware, inputs, None)[0].outputs
    trace = run(hardware.graph, {key: a[0] for key, a in batch(hardware, [inputs]).items()})
    return {
        "y": rows["out_y"][:, 0].tolist(),
        "e": rows["out_e"][:, 0].tolist(),
        "values": np.hstack([rows["out_mu"], rows["out_w"]]).tolist(),
        "overflowed": [signal for signal, count in trace.overflows.items() if count],
    }


def bus_model_cases():
    u, d = np.random.default_rng(0).integers(-(2**15), 2**15, (2, SAMPLES, 1))
    samples = {"in_u": u, "in_d": d}
    controls = {
        "freeze": np.ones((SAMPLES, 1), int),
        "load": np.eye(SAMPLES, 1, dtype=int),
        "load_mu": np.full((SAMPLES, 1), 3_000_000),
        "load_w": np.tile([-(2**23), 2**23 - 1, -5, 1_000_000], (SAMPLES, 1)),
    }
    slower = benchmark().updated({"adapt.weight_step": 2.0**-5, "adapt.mu_step": 2.0**-15})
    cases = {
        "plain": expected(benchmark(), samples),
        "slower": expected(slower, samples),
        "loaded": expected(benchmark(freeze=True, load=True), samples | controls),
    }
    assert len(cases["plain"]["overflowed"]) >= 2
    return cases | {"u": u[:, 0].tolist(), "d": d[:, 0].tolist()}


@pytest.mark.parametrize("rtl", [{}, pytest.param({"multipliers": 1}, marks=long)], ids=str)
def test_an_outside_bus_model_works_the_wrapper(rtl, tmp_path, monkeypatch):
    from cocotb_tools.check_results import get_results
    from cocotb_tools.runner import get_runner

    hardware = load_target(benchmark(bus="axi", **rtl)).hardware
    cases = bus_model_cases() | {"clocks": clocks_per_sample(hardware)}
    write_files(tmp_path, sources(hardware) | {"cases.json": json.dumps(cases)})
    monkeypatch.syspath_prepend(Path(__file__).parent)
    runner, top = get_runner("icarus"), "gamma_filter_axi"
    hdl = sorted(tmp_path.glob("*.sv"))
    runner.build(sources=hdl, hdl_toplevel=top, build_dir=tmp_path, timescale=("1ns", "1ps"))
    quiet = {"COCOTB_LOG_LEVEL": "WARNING"}
    assert get_results(runner.test("bus_model", top, seed=1, extra_env=quiet)) == (5, 0)


def random_filter(seed):
    keys = {"rtl.bus": "axi", "signal.samples": 200, "signal.desired_offset": 0.0}
    return load_target(random_design(seed).updated(keys)).hardware


def folded_filter(seed):
    return replace(random_filter(seed), multipliers=1 + seed % 3)


def network_on_a_bus(seed):
    hardware = random_network(seed)
    return replace(hardware, graph=with_bus_ports(hardware.graph))


@pytest.mark.parametrize(
    ("make", "seeds"),
    [
        (random_filter, [0]),
        (network_on_a_bus, [1]),
        pytest.param(random_filter, range(1, 31), marks=long),
        pytest.param(folded_filter, range(8), marks=long),
        pytest.param(network_on_a_bus, range(2, 22), marks=long),
    ],
)
def test_random_designs_pass_the_checks_of_the_bus(make, seeds):
    for seed in seeds:
        hardware = replace(make(seed), multipliers=(None, 1, 2)[seed % 3])
        vectors = random_vectors(hardware, seed, sequences=3)
        checks = bus_checks(BusLayout(hardware), sources(hardware), vectors, "icarus")
        assert [check.status for check in checks] == ["pass", "pass"], (seed, checks)


@pytest.mark.parametrize("seeds", [[1], pytest.param(range(2, 42), marks=long)])
def test_the_ports_change_no_bit_and_flag_what_the_engine_counts(seeds):
    for seed in seeds:
        plain, flagged = random_network(seed), network_on_a_bus(seed)
        stride = BusLayout(flagged).stride
        inputs = random_vectors(plain, seed, sequences=1, samples=4 * stride).inputs
        ports = {key: a[0] for key, a in batch(plain, [inputs]).items()}
        wanted, got = run(plain.graph, ports), run(flagged.graph, ports)
        np.testing.assert_array_equal(got["output"], wanted["output"])
        counts = dict(wanted.overflows)
        for held in plain.graph.parameters.values():  # The engine counts those of loading too.
            form = plain.graph.quantizer(held).format
            codes = np.rint(held.values / form.lsb)
            counts[held.signal] -= np.count_nonzero(
                codes != codes.clip(form.min_code, form.max_code)
            )
        counts = {f"overflow_{signal}".replace(".", "_"): n for signal, n in counts.items()}
        for port in BusLayout(flagged).flags:
            assert got[port.key][stride - 1 :: stride].any() == bool(counts[port.key]), seed


@pytest.mark.parametrize(
    ("old", "new", "statuses"),
    [
        ("owed != 3'd4", "owed != 3'd5", ["fail", "pass"]),
        pytest.param("overflow[k] <= 1'b0", "overflow[k] <= 1'b1", ["fail", "pass"], marks=long),
        pytest.param("logic restart;", "logic restart, idle;", ["pass", "fail"], marks=long),
    ],
)
def test_each_check_can_fail(old, new, statuses):
    hardware = load_target(benchmark(bus="axi")).hardware
    files = sources(hardware)
    files["gamma_filter_axi.sv"] = changed(files["gamma_filter_axi.sv"], old, new)
    checks = bus_checks(BusLayout(hardware), files, random_vectors(hardware, 0), "icarus")
    assert [check.status for check in checks] == statuses


@long
def test_the_check_also_runs_in_verilator():
    hardware = load_target(benchmark(bus="axi")).hardware
    vectors = random_vectors(hardware, 0)
    checks = bus_checks(BusLayout(hardware), sources(hardware), vectors, "verilator")
    assert [check.status for check in checks] == ["pass", "pass"]


def test_the_header_is_c_and_its_id_follows_the_formats(tmp_path):
    layout = BusLayout(load_target(benchmark(bus="axi")).hardware)
    main = (
        '#include <stdio.h>\n#include "gamma_filter_axi.h"\n'
        'int main(void) { printf("%u", GAMMA_FILTER_AXI_ID_VALUE); }\n'
    )
    write_files(tmp_path, bus_files(layout) | {"main.c": main})
    assert int(build_and_run(tmp_path, ["main.c"])) == layout.identity
    other = benchmark(bus="axi").updated({"formats.weight": "Q4.20"})
    assert BusLayout(load_target(other).hardware).identity != layout.identity


@long
def test_the_command_writes_the_wrapper_and_firmware_leaves_it_out(tmp_path):
    result = gammahw.rtl(benchmark(bus="axi"), exports=())
    assert result.passed and {"bus", "bus_lint"} <= {check.name for check in result.checks}
    assert {"gamma_filter_axi.sv", "gamma_filter_axi.h"} <= {p.name for p in result.save(tmp_path)}
    assert "overflow_" not in gammahw.firmware(tmp_path / "design.toml", tools=False).header


@long
def test_a_device_is_given_the_wrapper_too(tmp_path):
    hardware, device = load_target(benchmark(bus="axi", multipliers=1)).hardware, "ice40-up5k"
    write_files(tmp_path, sources(hardware))
    cells = []
    for bus in (None, BusLayout(hardware)):
        place_route.synthesize(tmp_path / "gamma_filter.sv", hardware, device_named(device), bus)
        cells.append((tmp_path / "placed.json").read_text().count('"type": "SB_DFF'))
    assert cells[1] >= cells[0] + hardware.ports["load_w"].width
