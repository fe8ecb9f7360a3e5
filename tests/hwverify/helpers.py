"""Designs for the tests of the RTL, and running many of them in one simulation."""

import re
from functools import cache
from pathlib import Path

import numpy as np

import gammahw
from gammahw.codegen.ports import Hardware
from gammahw.codegen.printer import print_module
from gammahw.datapaths.focused_net import focused_net
from gammahw.datapaths.msdnn import msdnn
from gammahw.files import write_files
from gammahw.graph.devices import DEVICES
from gammahw.hwverify import patterns, place_route, simulators
from gammahw.hwverify.target import load_target
from gammahw.hwverify.testbench import render_testbench, vector_files
from gammahw.hwverify.vectors import Vectors, respond
from gammahw.hwverify.wiring import Wiring
from tests.datapaths.helpers import random_net
from tests.engines.helpers import VECTORS, random_design

ROOT = Path(__file__).parents[2]
DEFAULT = VECTORS / "default.toml"
LEARNING = {"weight_step": 0.25, "mu_step": 0.125, "mu_min": 0.125, "mu_max": 1.0}


@cache
def generated(name="default"):
    """`gammahw rtl` of a design in `vectors/`, without the tools."""
    design = gammahw.load_design(VECTORS / f"{name}.toml")
    return gammahw.rtl(design.updated({"signal.samples": 2000}), tools=False, exports=())


def random_hardware(seed):
    """Any filter or memory at all, with and without the control ports."""
    options = {"rtl.freeze": seed % 3 == 0, "rtl.load": seed % 4 == 0}
    signal = {"signal.samples": 200, "signal.desired_offset": 0.0}
    design = random_design(seed).updated(options | signal)
    return load_target(design, memory=seed % 11 == 5).hardware


def random_network(seed):
    if seed % 2:
        return Hardware(msdnn(*random_net(seed, "msdnn", remedies=True)))
    adapt = LEARNING if seed % 4 else None
    return Hardware(focused_net(*random_net(seed, "focused", adapt=adapt, remedies=True)))


def random_vectors(hardware, seed, sequences=6, samples=40):
    random = np.random.default_rng([seed, 1])
    parts = [patterns.sequence(hardware, random, samples) for _ in range(sequences)]
    return Vectors.joined(parts).with_gaps()


def run_together(folder, cases, simulator, rewrite=str, timeout=900):
    """Each (hardware, vectors) under its own self-checking test bench, all in one build."""
    files, benches = {}, []
    for at, (hardware, vectors) in enumerate(cases):
        name = f"design{at}"
        files[f"{name}.sv"] = rewrite(print_module(hardware, name=name))
        bench = render_testbench(hardware, vectors, Wiring.direct(hardware, name))
        files[f"{name}_tb.sv"] = bench.replace("$finish;", "")
        words = vector_files(hardware, vectors, respond(hardware, vectors))
        files |= {f"{name}/{file}": text for file, text in words.items()}
        benches.append(f'  {name}_tb #(.VECTORS("{name}")) bench{at} ();\n')
    write_files(folder, files | {"top.sv": f"module top;\n{''.join(benches)}endmodule\n"})
    sources = simulators.Sources(tuple(sorted(folder.glob("*.sv"))))
    done = simulators.simulate(
        sources, "top", simulator, build=folder, folder=folder, timeout=timeout
    )
    assert done.stdout.count("PASS") == len(cases), done.stdout[-2000:]


def run_bench(folder, source=None):
    """The test bench that `gammahw rtl` wrote, in Icarus, on the module there or on `source`."""
    module = folder / "gamma_filter.sv"
    if source is not None:
        module = folder / "changed.sv"
        module.write_text(source)
    sources = simulators.Sources((folder / "gamma_filter_tb.sv", module))
    return simulators.simulate(
        sources, "gamma_filter_tb", "icarus", build=folder, folder=folder, timeout=120
    )


def changed(text, old, new):
    assert old in text
    return text.replace(old, new, 1)


def without_comments(text):
    return re.sub(r"//.*", "", text)


def placed(hardware, folder, device=DEVICES["ice40-up5k"]):
    path = folder / f"{hardware.name}.sv"
    path.write_text(print_module(hardware))
    place_route.synthesize(path, hardware, device)
    return place_route.place_and_route(folder, device, None)
