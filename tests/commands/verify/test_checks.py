"""Each check of `verify` passes a good design, fails a wrong one, and gives advice that works."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

import gammahw
from gammahw import Format
from gammahw.analog.analysis import checks as circuit_checks
from gammahw.analog.analysis.memory_gap import MemoryGap
from gammahw.datapaths.gamma_filter import gamma_filter
from gammahw.engines import agreement as replays
from gammahw.engines import oracle
from gammahw.graph.formats import Quantizer
from gammahw.report.write import build_page
from gammahw.signals.stimulus import load_stimulus
from gammahw.studies import noise
from gammahw.studies.derive import derive
from gammahw.studies.filters import convergence
from gammahw.studies.ranges import SignalUse
from tests.commands.verify.helpers import GOOD, PLANT, STILL, advised, failed


@pytest.fixture(scope="module")
def good():
    return gammahw.verify(GOOD)


@pytest.fixture
def verify(monkeypatch):
    """`verify` on a changed design, made quick: no ngspice, and a short replay in fxpmath."""
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(replays, "oracle_samples", lambda graph: 8)
    return lambda changes, *signals, base=GOOD: gammahw.verify(base.updated(changes), *signals)


def test_a_good_design_passes_every_check_and_finds_the_plant(good):
    names = [check.name for check in good.checks]
    assert good.passed and {"ngspice", "circuit"} <= set(names)
    assert names[names.index("fxpmath") :] == [
        "fxpmath", "sqnr", "overflow", "convergence", "adaptation", "performance", "stability",
        "drift",
    ]  # fmt: skip
    assert good.learned.adapt is None and good.learned.formats == GOOD.formats
    assert good.learned.filter.mu == pytest.approx(PLANT["mu"], abs=0.003)
    assert good.learned.filter.weights == pytest.approx(PLANT["weights"], abs=0.01)
    assert good.circuits.memory.mu == good.learned.filter.mu
    assert good.learning.wiener_db == pytest.approx(10 * np.log10(1e-4 + 1e-6), abs=0.3)


def test_the_losses_are_those_of_the_plain_traces(good):
    u, d = good.assessment.datapath.record.u, good.assessment.datapath.record.d
    errors = [
        np.mean((d - gammahw.simulate(good.design, u, d, engine=engine)["output"])[-6600:] ** 2)
        for engine in ("float", "fixed")
    ]
    expected = 10 * np.log10(np.array(errors) / d[-6600:].var() + 1e-6)
    assert [good.learning.float_db, good.learning.fixed_db] == pytest.approx(expected, abs=0.05)


def test_without_ngspice_its_check_is_not_run(verify):
    result = verify({})
    assert result.verdict == "INCOMPLETE"
    assert result.check("ngspice").status == "not-run"
    assert "install" in result.check("ngspice").detail + result.check("ngspice").advice


def test_ngspice_fails_on_a_deck_that_is_not_the_circuit(monkeypatch):
    netlist = circuit_checks.circuit_netlist

    def mistyped(circuit):
        return netlist(circuit.with_parts(capacitance=1.02 * circuit.parts["capacitance"]))

    monkeypatch.setattr(circuit_checks, "circuit_netlist", mistyped)
    assert failed(gammahw.verify(STILL)) == {"ngspice"}


def test_circuit_fails_on_a_passive_ladder(verify):
    result = verify({"analog.topology": "passive"}, base=STILL)
    assert failed(result) == {"circuit"} and result.check("circuit").advice
    assert "is no gamma memory" in " ".join(build_page(result).summary)


def test_fxpmath_fails_if_one_rounding_differs(verify, monkeypatch):
    exact = oracle.rounded
    monkeypatch.setattr(oracle, "rounded", lambda values, mode: exact(values, "floor"))
    result = verify({})
    assert failed(result) == {"fxpmath"}
    assert "in native code" in result.check("fxpmath").detail


def test_fxpmath_sees_a_register_that_no_column_shows(good, monkeypatch):
    replay = replays.replay

    def spoiled(graph, inputs, segment, engine):
        trace = replay(graph, inputs, segment, engine)
        wrong = trace.state["sensitivity"] + [0, 2.0**-13 * (engine == "fxpmath")]
        return replace(trace, state={**trace.state, "sensitivity": wrong})

    monkeypatch.setattr(replays, "replay", spoiled)
    check = replays.check_fxpmath(
        gamma_filter(GOOD), good.assessment.datapath.stream(), slice(9, 12), 0
    )
    assert (check.status, check.value) == ("fail", 1) and "final sensitivity" in check.detail


def test_a_silent_input_passes_nothing(verify):
    result = verify({}, np.zeros(300), base=STILL)
    assert not result.passed and not failed(result)


def test_silence_flatters_no_check(verify):
    u = np.zeros(60_000)
    u[20_000:40_000] = 0.2 * np.random.default_rng(0).standard_normal(20_000)
    result = verify({"formats.output": "Q1.5"}, u)
    assert failed(result) == {"adaptation", "drift"}
    start = int(result.check("fxpmath").detail.split("samples ")[1].split()[0].replace(",", ""))
    assert 20_000 <= start < 40_000


@pytest.mark.parametrize(("signal", "form"), [("input", "Q2.6"), ("tap", "Q1.7")])
def test_sqnr_fails_on_a_coarse_word_and_names_it(verify, signal, form):
    check = verify({f"formats.{signal}": form}).check("sqnr")
    assert check.status == "fail" and list(advised(check)) == [f"formats.{signal}"]
    assert verify(advised(check)).check("sqnr").status == "pass"


def test_sqnr_is_the_ratio_to_scipys_taps_across_blocks(monkeypatch):
    monkeypatch.setattr(noise, "_HELD_VALUES", 4 * 700)
    u = 0.3 + 0.1 * np.random.default_rng(1).standard_normal(5000)
    fixed, taps = gammahw.simulate(STILL, u)["x"].T, [u]
    for _ in range(2):
        taps.append(lfilter([0, 0.3], [1, -0.7], taps[-1]))
    expected = 10 * np.log10(np.var(taps, axis=1) / np.mean((fixed - taps) ** 2, axis=1))
    assert [*derive(load_stimulus(STILL, u)).assess().noise.sqnr_db.values()][:3] == pytest.approx(
        expected
    )


def test_a_dc_level_does_not_hide_a_coarse_input(verify):
    u = 0.9 + 1e-3 * np.random.default_rng(1).standard_normal(5000)
    assert "sqnr" in failed(verify({}, u, base=STILL))


def test_a_mu_that_cannot_adapt_must_be_held_finely(verify):
    check = verify({"formats.mu_operand": "UQ1.3"}, base=STILL).check("sqnr")
    assert check.status == "fail" and list(advised(check)) == ["formats.mu_operand"]


def test_output_fails_on_coarse_weights_that_no_tap_shows(verify):
    result = verify({"formats.weight_operand": "Q2.3"}, base=STILL)
    assert failed(result) == {"output"} and result.learned is None
    assert verify(advised(result.check("output")), base=STILL).verdict == "INCOMPLETE"  # no ngspice


def test_overflow_fails_unless_allowed_and_names_a_format_that_holds(verify):
    narrow = {"formats.gradient": "Q-1.15"}
    check = verify(narrow).check("overflow")
    assert check.status == "fail" and list(advised(check)) == ["formats.gradient"]
    assert verify(advised(check)).verdict == "INCOMPLETE"  # no ngspice
    allowed = verify(narrow | {"formats.gradient.allow_overflow": True}).check("overflow")
    assert allowed.status == "pass" and "(allowed)" in allowed.detail


@given(st.integers(-20, 20), st.integers(2, 32), st.booleans(), st.floats(1, 1e6))
def test_a_roomy_format_holds_the_peak(integer, bits, signed, excess):
    form = Format(integer, bits - integer, signed)
    peak = (form.max + form.lsb) * excess
    roomy = SignalUse("tap", Quantizer(form), peak, peak, 1, False).roomy_format
    assert peak <= roomy.max < 4 * peak
    assert roomy.fraction == form.fraction or roomy.bits == 32


def test_adaptation_fails_on_a_stalled_mu_while_the_taps_stay_clean(verify):
    result = verify({"formats.mu": "UQ1.8"})
    check = result.check("adaptation")
    assert failed(result) == {"adaptation", "drift"} and "μ stalls" in check.advice
    assert list(advised(check)) == ["formats.mu"]
    assert verify(advised(check)).verdict == "INCOMPLETE"  # no ngspice


def test_a_mu_held_back_by_the_range_of_its_format_is_given_room(verify):
    check = verify({"formats.mu": "UQ-2.23", "filter.mu": 0.2}).check("adaptation")
    assert check.status == "fail" and list(advised(check)) == ["formats.mu"]
    assert verify({"filter.mu": 0.2} | advised(check)).verdict == "INCOMPLETE"  # no ngspice


def test_with_nothing_to_learn_adaptation_is_not_run(verify):
    result = verify({"signal": {"samples": 20_000}, "adapt.weight_step": 2**-4})
    check = result.check("adaptation")
    assert check.status == "not-run" and "nothing to learn" in check.detail
    assert not result.complete


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"adapt.weight_step": 2**-8, "adapt.mu": "off", "filter.mu": 0.3}, "have not settled"),
        ({"adapt.weight_step": 16.0, "adapt.mu": "off", "filter.mu": 0.3}, "jitters"),
        ({"adapt.mu_step": 2**-14}, "μ has only reached"),
        ({"filter.mu": 1.0}, "another valley"),
        ({"adapt.mu_min": 0.375}, "adapt.mu_min = 0.375 keeps μ"),
        ({"adapt.weight_step": 128.0}, "unstable"),
    ],
)
def test_convergence_says_why_not_and_what_would_do(verify, changes, cause):
    check = verify(changes).check("convergence")
    assert check.status == "fail" and cause in check.detail
    assert verify(changes | advised(check)).check("convergence").status == "pass"


def test_neither_a_plant_that_changes_nor_a_poor_step_is_excused(verify):
    u = 0.2 * np.random.default_rng(2).standard_normal(600)
    d = lfilter([0, 0.15], [1, -0.7], u)
    still_mu = {"adapt.mu": "off", "filter.mu": 0.3}
    assert "performance" in failed(verify(still_mu, u, np.where(np.arange(600) < 400, d, -d)))
    assert verify(still_mu, u, d).check("convergence").status == "fail"
    wave = lfilter([0.1], [1, -0.9], np.random.default_rng(2).standard_normal(20_000))
    slow = verify(still_mu | {"signal": {}, "adapt.weight_step": 2**-14}, wave)
    assert slow.design.signal.horizon and slow.check("convergence").status == "fail"


def test_a_predictor_whose_step_is_far_off_is_not_excused_by_its_record(verify):
    wave = lfilter([0.1], [1, -0.9], np.random.default_rng(2).standard_normal(20_000))
    stuck = {"adapt.mu": "off", "signal": {}, "adapt.weight_step": 2**-24}
    check = verify(stuck, wave).check("convergence")
    assert check.status == "fail"
    assert verify(stuck | advised(check), wave).check("convergence").status == "pass"


def test_a_record_too_short_for_any_step_is_judged_in_a_loop(verify):
    random = np.random.default_rng(3)
    u = np.repeat(random.choice([0.0, 0.5], 400), 50)
    d = lfilter([0, 0.05], [1, -0.95], u) + 1e-3 * random.standard_normal(len(u))
    d[:20] += 0.5
    adapt = {"adapt.mu": "off", "filter.mu": 0.05, "adapt.weight_step": 2**-6}
    check = verify(adapt, u, d).check("convergence")
    assert check.status == "pass" and abs(check.value) < 0.1 and "one pass leaves" in check.detail
    assert verify(adapt | {"adapt.weight_step": 2**-16}, u, d).check("convergence").status == "fail"


def test_derived_steps_settle_on_a_constant_too(verify):
    base = gammahw.load_design({"filter": {"order": 4}, "adapt": {}, "signal": {"source": "step"}})
    assert verify({}, base=base).check("convergence").status == "pass"


@pytest.mark.parametrize(("step", "given"), [(2.0**-9, False), (32.0, False), (0.5, True)])
def test_a_remedy_is_offered_only_if_it_helps_again_and_is_stable(verify, monkeypatch, step, given):
    promised = (({}, 0.0), [({"adapt.weight_step": step}, 0.0)])
    monkeypatch.setattr(convergence, "_other_settings", lambda _: promised)
    slow = {"adapt.weight_step": 2**-8, "adapt.mu": "off", "filter.mu": 0.3}
    assert bool(verify(slow).check("convergence").advice) == given


def test_a_memory_with_more_gain_than_any_word_holds_fails_without_a_crash(verify):
    base = gammahw.load_design({"filter": {"order": 8, "mu": 1.99}, "signal": {"samples": 5000}})
    assert "sqnr" in failed(verify({}, base=base))


def test_a_jittery_filter_is_frozen_at_its_means(verify, good):
    result = verify({"adapt.weight_step": 16.0, "adapt.mu": "off", "filter.mu": 0.3})
    assert (
        result.assessment.averaged
        and result.assessment.frozen_score.fixed_db < result.learning.fixed_db - 1
    )
    assert not good.assessment.averaged
    assert good.learned.filter.weights == tuple(good.learning.fixed.state["weight"])


def test_a_run_that_is_not_finite_fails_and_still_has_a_report(verify, tmp_path):
    result = verify({"adapt.weight_step": 128.0})
    assert {"convergence", "adaptation", "overflow", "stability", "drift"} <= failed(result)
    assert not advised(result.check("overflow"))
    result.save(tmp_path)
    assert "FAILED" in (tmp_path / "report.md").read_text()


def test_two_losses_within_their_limits_may_not_add_up_to_a_miss(good):
    learning, worse = good.learning, good.assessment.datapath.assess()
    lift = 0.8 - (learning.float_db - learning.wiener_db)
    worse.evaluation.float_db += lift
    worse.fixed = replace(worse.fixed, error_db=worse.evaluation.float_db + 0.4, loss_db=[0.4])
    *_, check, adaptation = worse.format_checks()
    assert (adaptation.status, check.status) == ("pass", "fail")
    assert check.value == pytest.approx(1.2, abs=0.02)


def test_with_constant_weights_the_minimum_is_over_mu_alone(verify):
    result = verify({"adapt.weights": "off", "filter.weights": [0.1, 0.4, -0.6]})
    assert result.check("convergence").status == "pass" and result.learning.wiener_db > -25


@pytest.mark.parametrize("mu", [0.001, 0.01, 0.1])
def test_the_gap_of_one_stage_shrinks_with_mu_as_the_closed_form_says(mu):
    gap = MemoryGap.of(STILL.updated({"filter.mu": mu}), 1000.0)
    turn = 2j * np.pi * gap.hertz / 1000
    expected = np.abs(mu / (np.exp(turn) - 1 + mu) - mu / (turn + mu))
    assert gap.gaps[1] == pytest.approx(expected, rel=1e-3, abs=1e-12)
    assert (gap.agrees_up_to[1] == pytest.approx(500)) == (expected.max() < 0.02)
