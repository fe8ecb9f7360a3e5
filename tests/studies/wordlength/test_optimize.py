import json

import numpy as np
import pytest
from scipy.stats import binomtest

import gammahw
from gammahw.datapaths.cases import cases
from gammahw.datapaths.gamma_filter import gamma_filter
from gammahw.graph.cost import cost
from gammahw.reference.yields import least_yield
from gammahw.signals.stimulus import load_stimulus
from gammahw.studies.evaluate import CaseEvaluation
from gammahw.studies.wordlength.confirmation import Outcomes, level_check, tallies
from gammahw.studies.wordlength.judge import Judge, Terms
from gammahw.studies.wordlength.words import words_of
from tests.cli.helpers import run_cli
from tests.studies.wordlength.helpers import cases_of, example, quick


def fresh_passes(design, level, limit=0.5):
    """Of 30 seeds, by plain runs that share nothing with the search."""
    passes = 0
    for seed in range(100, 130):
        signals = load_stimulus(design.updated({"signal.seed": seed, "signal.rms": 0.2 * level}))
        fixed, ideal = (
            gammahw.simulate(design, signals.u, signals.d, engine=engine, record=["output"])
            for engine in ("fixed", "float")
        )
        tail = slice(2 * len(signals.u) // 3, None)
        errors = [np.mean((signals.d - run["output"])[tail] ** 2) for run in (fixed, ideal)]
        passes += 10 * np.log10(errors[0] / errors[1]) <= limit
    return passes


def test_the_command_writes_a_cheap_design_that_holds_and_verifies(tmp_path):
    given = quick({"signal.samples": 12_000})
    path = gammahw.save_design(given, tmp_path / "given.toml")
    done = run_cli(
        "optimize", path, "--max-loss-db", 0.5, "--samples", 12_000, "-o", tmp_path / "out"
    )
    report = json.loads((tmp_path / "out" / "report.json").read_text())
    chosen = gammahw.load_design(tmp_path / "out" / "design.toml")
    assert done.status == 0
    assert cost(gamma_filter(chosen)).area == report["cost"]["area"] < report["uniform"]["area"]
    assert (chosen.filter, chosen.adapt, chosen.limits) == (given.filter, given.adapt, given.limits)
    assert [tally["level"] for tally in report["confirmation"]] == [0.5, 1, 2]
    assert min(fresh_passes(chosen, level) for level in (0.5, 1)) >= 29
    assert gammahw.verify(chosen).passed
    clipped = [name for name, signal in chosen.formats.signals if signal.allow_overflow]
    assert all(name in report["concessions"][0] for name in clipped)


@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({"signal.plant": None, "signal.snr_db": None}, "nothing to learn"),
        ({"limits.sqnr": 250}, "even the widest words fail the sqnr check"),
        ({"adapt.weight_step": 1024.0}, "unstable even in float"),
    ],
)
def test_a_target_that_cannot_be_met_says_why(changes, why):
    result = gammahw.optimize(quick(changes), samples=6000)
    assert (result.check("loss").status, result.confirmed) == ("fail", None)
    assert why in result.check("loss").detail
    assert result.design.formats == quick().formats
    assert "No formats meet the target" in gammahw.render_html(result)


@pytest.mark.parametrize(("passes", "count"), [(30, 30), (29, 30), (1, 1), (0, 5), (412, 500)])
def test_the_bound_is_clopper_pearsons(passes, count):
    exact = binomtest(passes, count, alternative="greater").proportion_ci(0.95, "exact").low
    assert least_yield(passes, count, 0.95) == pytest.approx(exact, abs=1e-9)


def test_void_trials_never_pass_and_one_recording_counts_once():
    no = np.zeros(8, dtype=bool)
    losses = np.array([0.1, np.nan, 0.2, 0.9, 0.1, 0.1, 0.1, 0.1])
    overflows = np.arange(8) == 7
    (tally,) = tallies(Outcomes(tuple(cases(8)), losses, overflows, no), 0.5, 2, 0.95)
    assert (tally.judged, tally.passes, tally.independent, tally.met) == (7, 5, 2, False)
    assert tally.least_yield == least_yield(1, 2, 0.95)


@pytest.mark.parametrize(("excluded", "status"), [(1, "pass"), (2, "not-run")])
def test_failures_that_wide_words_share_never_become_a_full_yield(excluded, status):
    chosen, no = tuple(cases(30)), np.zeros(30, dtype=bool)
    losses = np.where(np.arange(30) < excluded, 10.0, 0.1)
    found = Outcomes(chosen, losses, no, no).without(chosen[:excluded])
    (tally,) = tallies(found, 0.5, None, 0.95)
    check = level_check(tally, 0.5)
    assert check.status == status
    assert check.detail.startswith(f"{30 - excluded} of 30 cases")
    assert tally.least_yield == least_yield(30 - excluded, 30, 0.95)


def test_given_formats_that_pass_are_not_replaced_by_dearer_ones():
    datapath, source = cases_of(quick(), 6000)
    terms = Terms(0.5, saturate=False, verified=False)
    judge = Judge(CaseEvaluation(datapath, source, cases(2)), datapath.design, terms)
    dear = judge.candidate(words_of(gamma_filter(quick({"formats.tap": "Q2.22"}))))
    kept = judge.candidate(judge.or_given(dear.words))
    assert kept.cost.area <= cost(gamma_filter(quick())).area < dear.cost.area


def test_formats_that_fail_on_unseen_data_give_way_to_wider_ones_and_it_stays_unseen():
    """The part that is kept back is quiet, so words that suit the rest are too short for it."""
    signals = load_stimulus(quick({"signal.samples": 12_000}))
    gain = np.repeat([1, 1, 0.25], 4000)
    design = quick({"adapt.mu": "off", "filter.mu": 0.3, "signal": {}, "formats": None})
    result = gammahw.optimize(
        design, signals.u * gain, signals.d * gain, levels=[1], samples=12_000
    )
    assert result.passed and result.confirmed.attempts > 1
    fresh = load_stimulus(quick({"signal.seed": 5, "signal.samples": 60_000, "signal.rms": 0.05}))
    fixed, ideal = (
        np.mean(
            (fresh.d - gammahw.simulate(result.design, fresh.u, fresh.d, engine=e)["output"])[
                30_000:
            ]
            ** 2
        )
        for e in ("fixed", "float")
    )
    assert 10 * np.log10(fixed / ideal) <= result.limit_db


def test_a_memory_whose_float_error_is_zero_gets_formats():
    given = {"filter": {"order": 2, "mu": 0.1}, "signal": {"samples": 6000, "offset": 0.25}}
    result = gammahw.optimize(given, samples=6000, seeds=8)
    assert (result.passed, result.complete) == (True, True)
    assert result.design.formats["error"] == result.datapath.design.formats["error"]
    assert result.cost.area < result.given_cost.area
    assert "subtracted 0.25 from input" in gammahw.render_html(result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cost": "aera"}, "did you mean 'area'"),
        ({"levels": [0]}, "gains from 1e-6"),
        ({"options": "dither"}, "unknown option 'dither'"),
        ({"max_loss_db": -1}, "must be above 0"),
        ({"validate_desired": "d.csv"}, "give --validate too"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(gammahw.InputError, match=message):
        gammahw.optimize(quick(), **options)


@pytest.mark.long
def test_a_level_at_which_float_runs_away_fails():
    free = {f"formats.{port}.locked": False for port in ("input", "desired", "output", "error")}
    result = gammahw.optimize(quick(free), levels=[16], samples=6000, seeds=8)
    assert [check.status for check in result.checks[:2]] == ["pass", "fail"]
    assert "8 run away even in float" in result.checks[1].detail


@pytest.mark.long
def test_options_are_tried_only_if_asked_and_a_looser_limit_is_declared():
    plain, result = (
        gammahw.optimize(
            quick(), max_loss_db=1, options=options, saturate=False, samples=12_000, seeds=30
        )
        for options in ((), "all")
    )
    assert plain.design.adapt == quick().adapt and not plain.data()["changes"]
    assert result.passed
    assert result.cost.area < plain.cost.area
    assert result.data()["changes"]
    assert result.concessions[0] == "limits.adaptation is raised to the 1 dB asked for."


@pytest.mark.long
def test_a_recording_on_a_dc_level_is_judged_on_a_second_one(tmp_path):
    for name, seed in (("first", 1), ("second", 2)):
        signals = load_stimulus(quick({"signal.seed": seed}))
        rows = np.column_stack([signals.u + 2.5, signals.d + 14])
        np.savetxt(tmp_path / f"{name}.csv", rows, delimiter=",", header="in,out", comments="")
    result = gammahw.optimize(
        {"filter": {"order": 1}, "adapt": {}},
        tmp_path / "first.csv",
        input_column="in",
        desired_column="out",
        cost="registers",
        samples=20_000,
        validate=tmp_path / "second.csv",
    )
    assert (result.passed, result.complete) == (True, True)
    assert result.confirmed.tallies[0].independent == 1
    assert result.cost.register_bits < result.given_cost.register_bits
    assert gammahw.verify(result.design, validate=tmp_path / "second.csv").passed


@pytest.mark.long
@pytest.mark.parametrize(("source", "verdict"), [("white", "PASSED"), ("step", "INCOMPLETE")])
def test_a_filter_that_does_not_adapt_keeps_the_limits_of_verify(source, verdict):
    """Most segments of a step are constant, and so show nothing of any format."""
    result = gammahw.optimize(example("memory", {"signal.source": source}), samples=20_000)
    assert result.verdict == verdict
    assert gammahw.verify(result.design).passed


@pytest.mark.long
@pytest.mark.parametrize(("name", "share"), [("word-lengths", 0.4), ("elliptic", 0.5)])
def test_the_examples_meet_their_targets(name, share):
    result = gammahw.optimize(example(name), max_loss_db=0.5)
    assert (result.passed, result.complete) == (True, True)
    assert result.cost.area <= share * result.uniform.cost.area
    assert min(fresh_passes(result.design, level) for level in (0.5, 1)) >= 29
    assert gammahw.verify(result.design).passed


@pytest.mark.long
def test_a_tighter_limit_on_loss_holds_in_the_long_run_too():
    result = gammahw.optimize(quick(), max_loss_db=0.2, levels=[1], samples=12_000, seeds=4)
    assert result.check("drift").limit == result.design.limits.drift == 0.2
    assert result.check("drift").status == "pass"
