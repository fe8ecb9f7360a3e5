"""The circuits of the Laguerre and gamma II memories, in ngspice against their closed forms."""

import numpy as np
import pytest
from scipy.signal import lfilter

import gammahw
from gammahw.analog.analysis.memory_gap import MemoryGap
from gammahw.analog.solver.linear import frequency_response
from gammahw.analog.spice.runs import run_ac
from gammahw.analog.topologies.assembly import circuit_model, circuit_netlist, ideal_model
from gammahw.analog.topologies.registry import missing_circuit
from gammahw.analog.topologies.sizing import size_circuit

RATE = 8000.0
TABLES = {
    "laguerre": {"mu": 0.05, "gain": 4},
    "gamma2": {"mu": 0.02, "nu": 0.1},
}
FAST = {"topology": "opamp", "opamp": {"gbw": 1e9, "gain": 1e7}}
U = np.random.default_rng(0).normal(0, 0.2, 20_000)


def design(memory, **analog):
    table = {"memory": memory, "order": 4, "weights": [0.1, 0.5, -0.6, 0.4, 0.7], **TABLES[memory]}
    return gammahw.load_design({"filter": table, "signal": {"sample_rate": RATE}, "analog": analog})


def closed_form(memory, hertz):
    s = 2j * np.pi * hertz / RATE
    if memory == "laguerre":
        return [4 * 0.05 / (s + 0.05) * ((0.05 - s) / (0.05 + s)) ** k for k in range(4)]
    pole = np.log(0.98 + 0.1j)
    p, q = (
        0.02 * top / ((s - pole) * (s - pole.conjugate())) for top in (s - pole.real, pole.imag)
    )
    return [p, q, p * q, q * q]


@pytest.mark.parametrize("analog", [{}, FAST], ids=["ideal", "opamp"])
@pytest.mark.parametrize("memory", TABLES)
def test_ngspice_and_the_ideal_model_give_the_transfer_functions(memory, analog):
    circuit = size_circuit(design(memory, **analog))
    hertz, gains = run_ac(circuit_netlist(circuit), 1, 1000)
    wanted = closed_form(memory, hertz)
    np.testing.assert_allclose(gains[1:-1], wanted, atol=1e-4)
    np.testing.assert_allclose(frequency_response(ideal_model(circuit), hertz)[1:-1], wanted)


@pytest.mark.parametrize(
    ("memory", "analog"),
    [("laguerre", {}), ("laguerre", {"topology": "opamp", "opamp": {"gbw": 2e4}}), ("gamma2", {})],
)
def test_the_model_is_the_netlist_with_every_part_off_its_value(memory, analog):
    circuit, rng = size_circuit(design(memory, **analog)), np.random.default_rng(1)
    parts = {name: v * rng.uniform(0.9, 1.1, v.shape) for name, v in circuit.parts.items()}
    circuit = circuit.with_parts(**parts)
    hertz, gains = run_ac(circuit_netlist(circuit), 1, 10_000)
    np.testing.assert_allclose(frequency_response(circuit_model(circuit), hertz), gains, atol=1e-5)
    assert np.abs(gains - frequency_response(ideal_model(circuit), hertz)).max() > 0.02


@pytest.mark.parametrize("memory", TABLES)
def test_the_gap_is_between_this_memorys_own_forms(memory):
    gap = MemoryGap.of(design(memory), RATE)
    np.testing.assert_allclose(gap.continuous[1:-1], closed_form(memory, gap.hertz))
    kernels = gap.memory.kernels(gap.values, 6000)
    turns = np.exp(-2j * np.pi * np.outer(np.arange(6000), gap.hertz[::50] / RATE))
    np.testing.assert_allclose(gap.discrete[:-1, ::50], kernels @ turns, atol=1e-9)


def test_what_has_no_circuit_says_so():
    assert "needs topology" in missing_circuit(design("laguerre", topology="gm-c"))
    assert "bulk_delay" in missing_circuit(design("gamma2").updated({"filter.bulk_delay": 3}))
    with pytest.raises(gammahw.InputError, match="no gain below 1"):
        size_circuit(design("laguerre", topology="opamp").updated({"filter.gain": 0.5}))


@pytest.mark.long
@pytest.mark.parametrize(("gbw", "passes"), [(1e7, True), (3e4, False)])
def test_slow_op_amps_undamp_a_resonance_and_fail_it(gbw, passes):
    d = lfilter([0, 0.01], np.poly([0.98 + 0.1j, 0.98 - 0.1j]).real, U)
    d += np.random.default_rng(1).normal(0, 0.01 * d.std(), len(d))
    table = {"filter.order": 2, "filter.weights": [0, 0, 1]}
    built = design("gamma2", topology="opamp", opamp={"gbw": gbw}).updated(table)
    result = gammahw.circuit(built, U, d)
    assert result.passed == passes
    assert (result.check("response").status == "pass") == passes
    assert result.circuit.analyses.effective_bits > 10


@pytest.mark.long
@pytest.mark.parametrize("memory", TABLES)
def test_every_analog_command_takes_it(memory, tmp_path):
    gammahw.tolerance(design(memory), U, trials=20).save(tmp_path / "tolerance")
    for analysis in ("ac", "tran", "noise"):
        gammahw.netlist(design(memory), U, analysis=analysis)
    result = gammahw.verify(design(memory), U)
    assert result.passed and result.circuits
    result.save(tmp_path / "verify")
