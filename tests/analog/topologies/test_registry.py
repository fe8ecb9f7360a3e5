"""A topology defined here goes through the commands, and nothing else knows any by name."""

import ast

import numpy as np
import pytest
from matplotlib.figure import Figure

import gammahw
from gammahw.analog.analysis.simulation import simulate_circuit
from gammahw.analog.spice.runs import run_ac
from gammahw.analog.spice.text import number
from gammahw.analog.topologies import registry
from gammahw.analog.topologies.assembly import circuit_model, circuit_netlist
from gammahw.analog.topologies.circuit import CHARGE
from gammahw.analog.topologies.components import Capacitor, Component, Parameter
from gammahw.analog.topologies.draws import trial_circuit
from gammahw.analog.topologies.ladder import GammaLadder
from gammahw.analog.topologies.parts_list import parts_list
from gammahw.analog.topologies.registry import missing_circuit, mu_range, register, topology_of
from gammahw.design.tolerance import Spread
from gammahw.report.sections.circuit_schematic import plot
from tests.analog.helpers import RATE, ROOT, TOPOLOGIES, circuit, design, noise, run_plain
from tests.test_layers import PACKAGE, imported

MU = 0.25
NETWORK = ROOT / "circuits" / "mackey-glass-online.toml"


class TailCurrent(Component):
    letter = "I"

    def __init__(self, name, amperes):
        self.current = Parameter("tail", amperes, "A", "gain", Spread(mismatch=0.3))
        super().__init__(name, "current source", self.current)


class Transistor(Component):
    letter = "Q"


class Bipolar(GammaLadder):
    """Long-tailed pairs of ngspice's own transistors, with ideal mirrors. It has no model."""

    name = "bipolar"
    description = "bipolar ladder"
    buffered = False
    stage_width = 5.8
    beta = 1e5

    def __init__(self, required, capacitance):
        self.knee = 2 * required.thermal_energy / CHARGE
        amperes = self.knee * capacitance * required.rate
        self.capacitors = [Capacitor(str(tap), capacitance) for tap in required.taps]
        self.tails = [TailCurrent(str(tap), amperes) for tap in required.taps]
        self.pairs = [[Transistor(f"{side}{tap}", "npn") for side in "ab"] for tap in required.taps]

    def components(self):
        return [*self.capacitors, *self.tails, *(part for pair in self.pairs for part in pair)]

    def rates(self, circuit):
        amperes = circuit.stacked(tail.current for tail in self.tails)
        return amperes / (self.knee * self.capacitances(circuit))

    def linear_range(self, circuit):
        return self.knee / 5

    def connect(self, netlist, circuit):
        netlist.model("toy", "NPN", bf=self.beta)
        super().connect(netlist, circuit)

    def connect_stage(self, netlist, circuit, tap):
        tail, out = self.tails[tap - 1], f"x{tap}"
        netlist.I(tail.name, f"e{tap}", 0, number(circuit.value(tail.current)))
        for part, base, gain in zip(
            self.pairs[tap - 1], (f"x{tap - 1}", out), (1, -1), strict=True
        ):
            netlist.V(part.name, f"c{part.name}", 0, 1)
            netlist.BJT(part.name, f"c{part.name}", base, f"e{tap}", model="toy")
            netlist.CCCS(part.name, out, 0, f"V{part.name}", gain)
        self.capacitors[tap - 1].connect(netlist, circuit, out)

    def draw_stage(self, schematic, tap, start, end):
        schematic.follower(self.tails[tap - 1].designator, start + 1.2, end)
        schematic.shunt_capacitor(self.capacitors[tap - 1], end)

    def structure_advice(self, circuit):
        return "The bases load the taps."


@pytest.fixture
def bipolar(monkeypatch):
    """A design with that topology, which is registered for one test."""
    monkeypatch.setattr(registry, "TOPOLOGIES", [*registry.TOPOLOGIES])
    register(Bipolar)
    made = design(2, MU, [0.2, -0.5, 1.0], topology="bipolar", capacitance="1n")
    return made.updated({"signal.samples": 200})


def test_circuit_checks_and_analyses_it_in_ngspice(bipolar):
    result = gammahw.circuit(bipolar)
    names = [check.name for check in result.checks]
    assert result.passed and names == ["circuit", "offset", "distortion", "headroom", "noise"]
    outcome = result.circuit
    assert outcome.waveforms.model is None and not outcome.analyses.noise.lyapunov
    assert np.abs(outcome.waveforms.wave.samples).max() < outcome.circuit.topology.knee / 5
    assert result.design.analog.scale == outcome.circuit.scale
    assert outcome.analyses.delays == pytest.approx(np.array([1, 2]) / (MU * RATE), rel=2e-3)
    assert outcome.analyses.distortion.thd[-1] > 10 * outcome.analyses.distortion.thd[1]
    rows = [(row.names, row.kind) for row in outcome.data()["parts"]]
    assert rows[1:] == [("I1, I2", "current source"), ("Qa1, Qb1, Qa2, Qb2", "npn")]


@pytest.mark.parametrize("summing", ["ideal", "opamp"])
def test_its_check_can_fail_and_gives_its_own_advice(bipolar, summing, monkeypatch):
    monkeypatch.setattr(Bipolar, "beta", 5)
    check = gammahw.circuit(bipolar.updated({"analog.summing": summing})).check("circuit")
    assert (check.status, check.advice) == ("fail", "The bases load the taps.")


def test_its_decks_run_in_plain_ngspice(bipolar, tmp_path):
    gammahw.netlist(bipolar, analysis="ac", output=tmp_path / "ac.cir")
    assert run_plain(tmp_path / "ac.cir")["delay_x2"] == pytest.approx(2 / (MU * RATE), rel=2e-3)
    gammahw.netlist(bipolar, stimulus="step", output=tmp_path / "step.cir")
    half = np.log(2) / (MU * RATE)
    assert run_plain(tmp_path / "step.cir")["delay_x1"] == pytest.approx(half, rel=0.01)
    assert "Lyapunov" not in gammahw.netlist(bipolar, analysis="noise").text


def test_verify_takes_it_and_the_report_says_where_its_figures_come_from(bipolar):
    result = gammahw.verify(bipolar)
    assert result.passed and result.check("circuit").status == "pass"
    assert "ngspice" not in {check.name for check in result.checks}
    assert "no model of the bipolar ladder" in result._repr_html_()


def test_it_draws_its_own_schematic(bipolar):
    figure = Figure()
    plot(gammahw.netlist(bipolar).circuit).draw(figure)
    words = " ".join(text.get_text() for text in figure.axes[0].texts).split()
    assert {"x0", "x2", "I1", "C2"} <= set(words)


def test_a_trial_of_its_parts_runs_in_ngspice(bipolar):
    trial = trial_circuit(gammahw.netlist(bipolar).circuit, 4)
    rate = trial.topology.rates(trial)[0]
    assert abs(rate / (MU * RATE) - 1) > 0.01
    hertz, gains = run_ac(circuit_netlist(trial), 100, 1e4)
    assert gains[1] == pytest.approx(rate / (rate + 2j * np.pi * hertz), rel=1e-3)


def test_the_built_in_solver_refuses_it(bipolar):
    for job in (
        lambda: simulate_circuit(bipolar, noise()),
        lambda: circuit_model(gammahw.netlist(bipolar).circuit),
    ):
        with pytest.raises(gammahw.InputError, match=r"built-in solver.* the bipolar ladder"):
            job()


def with_memory(made, memory):
    return made.model_copy(update={"filter": made.filter.model_copy(update={"memory": memory})})


def test_a_design_says_why_it_has_no_circuit():
    assert missing_circuit(design()) is None
    assert missing_circuit(design(topology="none")) == 'analog.topology is "none"'
    assert missing_circuit(with_memory(design(), "fir")) == 'no topology builds a "fir" memory'
    assert "not [network]" in missing_circuit(gammahw.load_design(NETWORK))
    for command in (gammahw.circuit, gammahw.netlist, gammahw.tolerance):
        with pytest.raises(gammahw.InputError, match="has no circuit"):
            command(design(topology="none"))
        with pytest.raises(gammahw.InputError, match="did you mean 'passive'"):
            command(design(topology="pasive"))


def test_each_memory_has_its_own_topology_of_a_name(bipolar):
    class DelayLine(Bipolar):
        memory = "fir"

    register(DelayLine)
    assert topology_of(bipolar) is Bipolar
    assert topology_of(with_memory(bipolar, "fir")) is DelayLine
    assert 'needs topology = "bipolar"' in missing_circuit(with_memory(design(), "fir"))
    with pytest.raises(ValueError, match="already has"):
        register(DelayLine)


@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_a_circuit_can_be_built_over_its_range_of_mu(topology):
    start, clamp, reason = mu_range(design(topology=topology))
    highest = min(clamp, 1.99)
    built = circuit(mu=highest, topology=topology)
    assert built.topology.rates(built) == pytest.approx(highest * RATE)
    assert start <= clamp and bool(reason) == (clamp < 1) == built.clocked


def test_a_range_of_designators_has_no_gaps():
    weights = np.zeros(14)
    weights[[1, 5, 13]] = 0.5
    names = [row.names for row in parts_list(circuit(13, 0.3, [*weights], summing="opamp"))]
    assert names[0] == "R1-R13" and "Rw1, Rw5, Rw13" in names


def uses_of_a_name(source):
    """Where a source text compares or looks up a topology's name, or imports its class."""
    # "opamp" is also a value of analog.summing, so it is found only by what it is compared with.
    names = {topology.name for topology in registry.TOPOLOGIES} - {"opamp"}
    modules = tuple(f"{topology.__module__}." for topology in registry.TOPOLOGIES)
    yield from (name for name in imported(source) if f"{name}.".startswith(modules))
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Compare):
            tested = [node.left, *node.comparators]
        elif isinstance(node, ast.Subscript):
            tested = [node.slice]
        elif isinstance(node, ast.Match):
            tested = [node.subject]
        elif isinstance(node, ast.Dict):
            tested = [key for key in node.keys if key]
        else:
            continue
        for operand in tested:
            constants = {each.value for each in ast.walk(operand) if isinstance(each, ast.Constant)}
            if constants & names or ast.unparse(operand).endswith((".topology", "topology.name")):
                yield ast.unparse(node)


def test_only_the_topologies_know_their_names():
    found = {
        path.relative_to(PACKAGE).as_posix()
        for path in PACKAGE.rglob("*.py")
        if path.parent != PACKAGE / "analog" / "topologies"
        and any(uses_of_a_name(path.read_text("utf-8")))
    }
    assert not found


@pytest.mark.parametrize(
    "line",
    [
        'design.analog.topology == "opamp"',
        'name in ("passive", "other")',
        "WIDTHS[circuit.topology.name]",
        '{"gm-c": 0.02}.get(name)',
        "from gammahw.analog.topologies.passive import Passive",
    ],
)
def test_a_use_of_a_name_is_found(line):
    assert any(uses_of_a_name(line))
