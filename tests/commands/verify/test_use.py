"""No pass for a filter that would fail in use: `performance`, `stability` and `drift`."""

import numpy as np
import pytest
from scipy.signal import chirp, lfilter

import gammahw
from gammahw.datapaths.protocol import Data
from gammahw.engines import agreement
from gammahw.report.write import build_page
from gammahw.signals import wild
from gammahw.studies.derive.completion import complete
from tests.commands.verify.helpers import GOOD, PLANT, advised, failed
from tests.commands.verify.signals import gamma_plant, plant_record, walks
from tests.corpus.signals import through_echo_path

long = pytest.mark.long
DERIVED = gammahw.load_design(
    {"filter": {"order": 4}, "adapt": {}, "analog": {"topology": "none"}}
    | {"signal": {"sample_rate": 8000}}
)
GIVEN = GOOD.updated({"signal": {}, "analog.topology": "none"})
HELD = GIVEN.updated({"filter.mu": PLANT["mu"], "adapt.mu": "off"})
SMALL = gamma_plant(**PLANT)


@pytest.fixture(autouse=True)
def short_oracle(monkeypatch):
    monkeypatch.setattr(agreement, "oracle_samples", lambda graph: 8)


def summary(result):
    return " ".join(build_page(result).summary)


def in_use(design, u, d):
    """The error in dB over the last third, and its peak after the first tenth over that of `d`."""
    output = gammahw.simulate(design, u, d, record=["output"])["output"]
    error = d - (design.signal.desired_offset or 0.0) - output
    late = slice(2 * len(d) // 3, None)
    error_db = 10 * np.log10(np.mean(error[late] ** 2) / d[late].var())
    return error_db, np.abs(error[len(d) // 10 :]).max() / np.abs(d).max()


def assert_holds(result, source, samples, **record):
    """On ten times as much fresh data, at the same level and at 1.25 times it."""
    own_db = in_use(result.design, *plant_record(source, samples, **record))[0]
    for level in (1, 1.25):
        fresh = plant_record(source, 10 * samples, seed=500, level=level, **record)
        error_db, peak = in_use(result.design, *fresh)
        assert error_db < own_db + 3 and peak < 1


# Stability


def test_a_step_near_the_edge_fails_stability_alone_and_would_burst():
    u, d = plant_record("low-pass", 20_000, plant=SMALL)
    edgy = HELD.updated({"adapt.weight_step": 4.0, "limits.convergence": 6})
    result = gammahw.verify(edgy, u, d)
    check = result.check("stability")
    assert failed(result) == {"stability"} and check.value == 1
    louder = plant_record("low-pass", 200_000, 1, plant=SMALL, level=1.25)
    assert in_use(edgy, *louder)[1] > 1
    assert gammahw.verify(edgy.updated(advised(check)), u, d).passed


def test_a_loud_start_counts_for_stability():
    u = plant_record("white", 20_000)[0] * np.where(np.arange(20_000) < 60, 2.0, 0.1)
    result = gammahw.verify(HELD.updated({"adapt.weight_step": 16.0}), u, SMALL(u))
    assert result.check("stability").status == "fail"


@long
@pytest.mark.parametrize(("source", "samples"), [("speech", 100_000), ("low-pass", 70_000)])
def test_a_derived_design_holds_on_more_data(source, samples):
    result = gammahw.verify(DERIVED, *plant_record(source, samples))
    assert result.passed and result.design.adapt.normalize
    assert_holds(result, source, samples)


@long
def test_sixty_derived_designs_pass_and_hold():
    passed = 0
    for seed in range(10):
        rng = np.random.default_rng(100 + seed)
        order, mu = int(rng.integers(2, 7)), np.exp(rng.uniform(np.log(0.08), np.log(0.7)))
        plant = gamma_plant(mu, rng.normal(0, 0.5, order + 1))
        record = {"plant": plant, "snr_db": rng.choice([30, 40])}
        samples = int(rng.choice([40_000, 100_000, 200_000]))
        for source in ("speech", "pulses", "low-pass", "steps", "prbs", "tones"):
            design = DERIVED.updated({"filter.order": order})
            result = gammahw.verify(design, *plant_record(source, samples, **record))
            if result.passed:
                passed += 1
                assert_holds(result, source, samples, **record)
    assert passed >= 54


# Drift


def test_a_float_run_that_worsens_with_time_fails_drift():
    """The weights start at the plant's and leak away, too slowly for the record to show it."""
    slow = {"filter.weights": PLANT["weights"], "adapt.weight_step": 2.0**-30}
    leaky = HELD.updated(slow | {"adapt.leakage": 2.0**-24, "formats.weight": "Q2.30"})
    result = gammahw.verify(leaky, *plant_record("white", 20_000, plant=SMALL))
    assert failed(result) == {"drift"} and "float itself worsens" in result.check("drift").detail


def test_weights_that_creep_fail_drift_alone_and_leakage_holds_them():
    u, d = plant_record("tone", 20_000, plant=SMALL)
    creeping = HELD.updated({"formats.weight": {"format": "Q1.18", "rounding": "floor"}})
    assert failed(gammahw.verify(creeping, u, d)) == {"drift"}
    weights = gammahw.simulate(creeping, *plant_record("tone", 200_000, 1, plant=SMALL))["w"]
    moves = np.diff(weights[50_000::70_000], axis=0)
    assert np.abs(moves).max() > 0.01 and moves[0] == pytest.approx(moves[1], abs=0.005)
    assert gammahw.verify(creeping.updated({"adapt.leakage": 2**-15}), u, d).passed


@long
def test_the_advice_of_drift_passes():
    u, d = plant_record("tone", 20_000, plant=SMALL)
    creeping = HELD.updated({"formats.weight": "Q2.20", "formats.rounding": "floor"})
    check = gammahw.verify(creeping, u, d).check("drift")
    assert check.status == "fail" and gammahw.verify(creeping.updated(advised(check)), u, d).passed


@long
def test_a_design_derived_for_a_tone_with_floor_holds():
    design = DERIVED.updated({"formats.rounding": "floor"})
    result = gammahw.verify(design, *plant_record("tone", 50_000))
    assert result.passed
    more = plant_record("tone", 10_000_000, 1)
    assert in_use(result.design, *more)[0] < result.learning.fixed_db + 1


# Performance


def test_one_wild_sample_does_not_hide_a_coarse_output():
    u, d = plant_record("white", 20_000, plant=SMALL)
    coarse, click = HELD.updated({"formats.output": "Q2.7"}), d.copy()
    click[17_000] = 0.9
    plain, clicked = (gammahw.verify(coarse, u, each) for each in (d, click))
    assert plain.check("adaptation").status == clicked.check("adaptation").status == "fail"
    assert clicked.check("adaptation").value == pytest.approx(
        plain.check("adaptation").value, abs=0.1
    )
    assert "Sample 17,000 of the desired signal is wild" in summary(clicked)
    assert gammahw.verify(HELD, u, click).passed


def test_nor_does_one_that_is_not_found(monkeypatch):
    monkeypatch.setattr(wild, "_MOST", 0)
    u, d = plant_record("white", 20_000, plant=SMALL)
    d[17_000] = 3.0
    result = gammahw.verify(
        HELD.updated({"formats.output": "Q2.7", "formats.desired": "Q3.13"}), u, d
    )
    assert not result.assessment.datapath.wild
    assert result.learning.fixed_db - result.learning.float_db < 0.5
    assert result.check("adaptation").status == result.check("drift").status == "fail"


def test_nor_does_one_in_the_unseen_data(monkeypatch):
    monkeypatch.setattr(wild, "_MOST", 0)
    u, d = plant_record("white", 20_000, plant=SMALL)
    click = d.copy()
    click[17_000] = 3.0
    keys = {"adapt": None, "filter.weights": PLANT["weights"], "formats.desired": "Q3.13"}
    coarse = HELD.updated(keys | {"formats.output": "Q2.7"})
    result = gammahw.verify(coarse, u, d, validate=u, validate_desired=click)
    assert result.validation.figures.fixed_db - result.validation.figures.float_db < 0.5
    assert result.check("validation").status == "fail"


def test_unrelated_signals_fail_performance():
    u, d = (plant_record("white", 10_000, seed)[0] for seed in (0, 1))
    check = gammahw.verify(HELD, u, d / 2).check("performance")
    assert check.status == "fail" and check.value > 0 and "of no use" in check.detail


def test_following_an_unrelated_walk_is_no_performance_unless_the_plant_varies():
    u, d = walks(10_000) / 100
    assert in_use(HELD, u, d)[0] < -3
    check = gammahw.verify(HELD, u, d).check("performance")
    assert check.status == "fail" and "only by following" in check.detail
    assert gammahw.verify(HELD.updated(advised(check)), u, d).check("performance").status == "pass"


@long
def test_no_design_is_derived_that_passes_on_unrelated_signals():
    unrelated = [plant_record("white", 40_000, seed)[0] for seed in (0, 1)]
    for u, d in (unrelated, walks(40_000)):
        assert "performance" in failed(gammahw.verify(DERIVED, u, d))


def test_a_predictor_must_beat_the_last_sample():
    u = 0.5 * np.sin(0.01 * np.arange(10_000))
    worse = HELD.updated({"adapt": None, "filter.weights": [0.95, 0, 0], "signal.horizon": 1})
    check = gammahw.verify(worse, u).check("performance")
    assert check.status == "fail" and check.value < -20 and "the last sample" in check.detail
    assert check.limit == pytest.approx(10 * np.log10(0.01**2) - 1, abs=0.3)
    better = worse.updated({"filter.weights": [1.3, -0.3, 0]})
    assert gammahw.verify(better, u).check("performance").status == "pass"


@pytest.mark.parametrize(("target", "status"), [(-35, "pass"), (-45, "fail")])
def test_a_target_is_met_or_missed(target, status):
    design = HELD.updated({"adapt": None, "filter.weights": PLANT["weights"]})
    design = design.updated({"limits.performance": target})
    check = gammahw.verify(design, *plant_record("white", 5000, plant=SMALL)).check("performance")
    assert (check.status, check.limit) == (status, target)
    assert check.value == pytest.approx(-40, abs=0.5)


@long
def test_a_single_pulse_beats_the_last_sample_or_fails():
    time = np.arange(4000)
    u = np.exp(-(((time - 1200) / 150) ** 2)) + 1e-6 * plant_record("white", 4000)[0]
    result = gammahw.verify(DERIVED, u)
    output = gammahw.simulate(result.design, u[:-1], u[1:])["output"]
    error = u[1:] - result.design.signal.desired_offset - output
    scored = result.assessment.datapath.record.scoring.mask
    beats = np.mean(error[scored] ** 2) < np.mean(np.diff(u)[scored] ** 2)
    assert beats or "performance" in failed(result)


@long
def test_a_chirp_is_tracked_but_no_circuit_can():
    u = 0.3 * chirp(np.arange(60_000) / 60_000, 20, 1, 20_000, "log")
    assert "response" in failed(gammahw.verify(DERIVED.updated({"analog": {}}), u))
    tracking = gammahw.verify(
        DERIVED.updated({"signal.varying": True, "filter.mu": 1.0, "adapt.mu": "off"}), u
    )
    assert tracking.check("performance").status == "pass" and tracking.learning.fixed_db < -10


def resonance(u):
    return lfilter([0, 0.005], [1, -1.98 * np.cos(0.1), 0.99**2], u)


def late_lag(u):
    return lfilter(np.append(np.zeros(200), 0.002), [1, -1.9, 0.9024], u)


@pytest.mark.parametrize("plant", [resonance, pytest.param(late_lag, marks=long)])
def test_a_poor_fit_leads_the_summary_beside_a_long_filter(plant):
    design = HELD.updated({"filter.mu": 0.05, "adapt.weight_step": 2**-4})
    result = gammahw.verify(design, *plant_record("white", 30_000, plant=plant))
    error_db, rival = result.learning.fixed_db, result.assessment.long_filter
    assert error_db > -10 and rival.error_db == pytest.approx(-40, abs=1)
    first = build_page(result).summary[0]
    assert f"{error_db:.1f} dB" in first and f"{rival.error_db:.1f} dB" in first
    assert "gammahw fit" in first


def test_a_design_that_meets_its_target_is_not_sent_to_fit():
    design = HELD.updated({"filter.mu": 0.05, "adapt.weight_step": 2**-4})
    runs = complete(design, Data(*plant_record("white", 10_000, plant=resonance))).assess()
    assert "gammahw fit" in runs.headline()
    met = runs.learning.float_db + 0.1
    easy = runs.datapath.with_design(runs.design.updated({"limits.performance": met}))
    assert "gammahw fit" not in easy.assess().headline()


def test_performance_is_judged_on_the_unseen_data_too():
    own, same = (plant_record("white", 10_000, seed, plant=SMALL) for seed in (0, 1))
    other = plant_record("white", 10_000, 1, plant=gamma_plant(0.3, [0.15, 0.5, -0.4]))
    good, bad = (
        gammahw.verify(HELD, *own, validate=u, validate_desired=d) for u, d in (same, other)
    )
    assert good.passed and "gammahw fit" not in good.headline
    assert failed(bad) == {"performance"} and "unseen data" in bad.check("performance").detail
    assert bad.check("performance").value < -3


# Advice, μ and ports


def thermal(u):
    return sum(lfilter([1 - pole], [1, -pole], u) for pole in np.exp([-1 / 4, -1 / 40, -1 / 300]))


def long_echo(u):
    lags = np.arange(64)
    return lfilter(0.4 * 0.9**lags * np.random.default_rng(4).standard_normal(64), [1], u)


@long
@pytest.mark.parametrize(
    ("source", "plant", "changes"),
    [
        ("white", thermal, {"filter.order": 12}),
        ("speech", long_echo, {"filter.order": 24, "adapt.normalize": True}),
    ],
)
def test_ill_conditioned_taps_are_named_and_any_advice_helps(source, plant, changes):
    design, record = DERIVED.updated(changes), plant_record(source, 100_000, plant=plant)
    check = gammahw.verify(design, *record).check("convergence")
    assert check.status == "pass" or "ill-conditioned" in check.detail
    if check.advice:
        after = gammahw.verify(design.updated(advised(check)), *record)
        assert after.check("convergence").value < check.value
        assert after.check("stability").status == "pass"


@long
def test_a_met_target_excuses_only_a_minimum_that_no_steps_reach():
    def convergence(design, record, target):
        design = design.updated({"limits.performance": target})
        return gammahw.verify(design, *record).check("convergence")

    deep = DERIVED.updated({"filter.order": 12, "filter.mu": 0.04, "adapt.mu": "off"})
    record = plant_record("white", 30_000, plant=thermal)
    met, missed = (convergence(deep, record, target) for target in (-10, -30))
    assert met.status == "pass" and met.value > 3 and "limits.performance" in met.detail
    assert missed.status == "fail" and missed.limit == 1
    slow = HELD.updated({"adapt.weight_step": 2**-8})
    fixable = convergence(slow, plant_record("white", 10_000, plant=SMALL), -3)
    assert fixable.status == "fail" and "weight_step" in fixable.advice


def test_a_mu_is_said_to_learn_only_if_it_can():
    u, d = plant_record("white", 20_000, plant=SMALL)
    assert "Learned: μ = 0.3" in summary(gammahw.verify(GIVEN, u, d))
    stuck = GIVEN.updated({"filter.mu": 0.3, "adapt.mu_step": 2**-20})
    said = summary(gammahw.verify(stuck, u, d))
    assert "Learned: μ" not in said and "μ does not learn" in said
    assert 'adapt.mu = "off"' in said and "takes 8 multipliers in place of 13" in said


@long
def test_a_derived_mu_that_gains_nothing_says_what_turning_it_off_saves():
    record = plant_record("speech", 100_000, plant=through_echo_path)
    result = gammahw.verify(DERIVED, *record)
    held = result.design.updated({"adapt.mu": "off"})
    gain_db = in_use(held, *record)[0] - in_use(result.design, *record)[0]
    assert gain_db > 0.05 or "takes 15 multipliers in place of 24" in summary(result)


def test_given_ports_are_locked_and_the_error_port_passes_near_end_speech():
    design = HELD.updated({"formats": {"input": "Q1.15", "desired": "Q1.15"}})
    u, d = plant_record("white", 10_000, plant=SMALL)
    design = gammahw.verify(design, u, d).design
    ports = "input", "desired", "output", "error"
    assert [design.formats.is_locked(port) for port in ports] == [True, True, False, False]
    near = plant_record("tone", 10_000)[0] / 2
    learned = design.updated({"filter.weights": PLANT["weights"], "adapt.weight_step": 2**-12})
    error = gammahw.simulate(learned, u, d + near)["error"]
    assert np.mean((error - near) ** 2) < 1e-3 * near.var()


def test_the_error_port_spans_a_given_desired_format_however_quiet_the_record_is():
    u, d = plant_record("white", 10_000, plant=SMALL, level=0.05)
    result = gammahw.verify(
        HELD.updated({"formats": {"desired": "Q1.15"}, "adapt.weight_step": 256}), u, d
    )
    formats = result.design.formats
    assert result.passed, result.checks
    assert formats["error"].format.integer == 1 > formats["error_operand"].format.integer + 3
    near = 0.9 * np.sin(0.05 * np.arange(1000))
    error = gammahw.simulate(result.design, np.zeros(1000), near)["error"]
    assert np.abs(error - near).max() <= 2.0**-15


@pytest.mark.parametrize("seed", [0, 21])
def test_an_unrelated_walk_that_fits_by_chance_is_no_performance(seed):
    u, d = np.cumsum(np.random.default_rng(seed).normal(0, 0.2, (2, 8000)), axis=1)
    check = complete(DERIVED, Data(u, d)).assess().performance()
    assert check.status == "fail" and "any two slow signals" in check.detail


@pytest.mark.parametrize("slow", ["input", "disturbance"])
def test_a_plant_that_is_half_hidden_among_slow_signals_still_performs(slow):
    random = np.random.default_rng(1)
    u = random.normal(0, 0.1, 20_000)
    other = random.normal(0, 1, len(u))
    if slow == "input":
        u = lfilter([0.1], [1, -0.995], u)
    else:
        other = np.sin(np.arange(len(u)) / 700)
    d = lfilter([0.1, 0.5], [1], u)
    check = complete(HELD, Data(u, d + 0.4 * d.std() * other)).assess().performance()
    assert check.status == "pass" and -20 < check.value < -3


def test_a_predictor_that_is_of_no_use_frozen_hands_over_no_learned_design(tmp_path):
    keys = {"filter.order": 2, "filter.mu": 1.0, "adapt.mu": "off", "adapt.weight_step": 0.25}
    design, time = DERIVED.updated(keys | {"signal.horizon": 1}), np.arange(20_000)
    steady = gammahw.verify(design, 0.3 * np.sin(0.7 * time))
    steady.save(tmp_path)
    assert gammahw.verify(tmp_path / "learned.toml").check("performance").status == "pass"

    swept = gammahw.verify(design, 0.3 * chirp(time, 0.005, len(time), 0.4, "log"))
    swept.save(tmp_path)
    assert swept.check("performance").status == "pass"
    assert swept.learned is None and not (tmp_path / "learned.toml").exists()
    assert any("no learned.toml" in note for note in swept.verdict_notes)
