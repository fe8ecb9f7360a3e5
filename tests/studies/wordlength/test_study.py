import json

import numpy as np
import pytest

import gammahw
from gammahw.graph.formats import Format
from gammahw.studies.wordlength.curves import Curve, Point
from gammahw.studies.wordlength.diagnosis import Diagnosis
from tests.cli.helpers import run_cli
from tests.studies.wordlength.helpers import example, quick


def test_the_command_reports_widths_that_hold_on_a_plain_run(tmp_path):
    path = gammahw.save_design(quick({"formats.mu": "UQ1.5"}), tmp_path / "short.toml")
    done = run_cli(
        "study", path, "-o", tmp_path / "out", "--json", "--samples", 6000, "--no-rank",
        "--signal", "MU,input", "--rounding", "floor", "--seeds", 4,
    )  # fmt: skip
    report = json.loads(done.stdout)
    fewest = report["min_fraction_bits"]
    assert done.status == 1
    assert [check["status"] for check in report["checks"]] == ["fail", "fail"]
    assert report["diagnosis"]["cause"] == "stalled"
    assert report["margin_bits"]["mu"] == 5 - fewest["mu"]["half-even"] < 0
    assert fewest["mu"]["floor"] > fewest["mu"]["half-even"] + 2
    assert fewest["input"]["floor"] == fewest["input"]["half-even"]
    assert (tmp_path / "out" / "figures" / "mu-paths.png").exists()
    for point in report["curves"]["mu"]["floor"]:
        assert (point["diagnosis"] is None) == (point["worst_db"] <= 0.5)
        assert point["interval_db"][0] <= point["mean_db"] <= point["interval_db"][1]

    bits = fewest["mu"]["floor"]
    grid = {"formats.mu": [f"UQ1.{bits - 2}", f"UQ1.{bits + 1}"], "formats.mu.rounding": "floor"}
    short, enough = gammahw.sweep(quick(), grid)["loss_db"]
    assert short > 0.5 > enough


def test_a_lucky_pass_below_a_failure_is_not_the_fewest():
    curve = Curve("mu", ("floor",), Format(1, 20), range(1, 32))
    for bits, fails in {8: True, 9: False, 10: True, 11: False, 12: False}.items():
        curve.points[bits] = Point(bits, 0, (0, 0), 0, Diagnosis("biased", "") if fails else None)
    assert curve.fewest == 11
    assert 13 in curve.wanted()


def test_nothing_to_learn_passes_no_format():
    result = gammahw.study(quick({"signal.plant": None, "signal.snr_db": None}), samples=6000)
    assert (result.passed, result.complete, result.min_fraction_bits) == (False, False, {})
    assert "nothing to learn" in result.check("loss").detail
    assert "INCOMPLETE" in gammahw.render_html(result)


def test_a_design_that_is_unstable_in_float_fails():
    check = gammahw.study(quick({"adapt.weight_step": 256.0}), samples=6000).check("loss")
    assert (check.status, check.detail) == ("fail", "the design is unstable even in float")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"signals": ["taps"]}, "unknown signal 'taps': did you mean 'tap'"),
        ({"roundings": ["trunc"]}, "floor or toward-zero"),
        ({"max_loss_db": float("nan")}, "must be above 0"),
        ({"seeds": 1}, "2 to 256 seeds, not 1"),
        ({"samples": 10}, "not 10"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(gammahw.InputError, match=message):
        gammahw.study(quick(), **{"samples": 6000} | options)


@pytest.mark.long
def test_the_whole_study_of_the_example(tmp_path):
    result = gammahw.study(example())
    result.save(tmp_path)
    fewest = result.min_fraction_bits["mu"]
    assert [fewest[mode] for mode in ("floor", "toward-zero", "half-even")] == [19, 14, 13]
    for row in result.insights.floor_biases:
        assert row.bias.measured == pytest.approx(row.bias.predicted, rel=0.15)
    for margin in result.insights.steps:
        assert margin.limit.predicted / 2 <= margin.limit.measured <= 4 * margin.limit.predicted
    assert all(r.observed <= r.worst_case for r in result.insights.ranges if r.worst_case)
    best = {entry.variant.name: entry.best for entry in result.ranking}
    assert len(best) == 8
    assert best["last-tap"].cost.area < best["as designed"].cost.area
    # Stochastic rounding moves the cliff, but the cheapest multipliers leave no room for its noise.
    assert fewest["stochastic"] == 11
    assert best["stochastic"].cost.area == pytest.approx(best["as designed"].cost.area, rel=0.05)
    row = result.step_map.loss_db[result.step_map.steps.index(2.0**-4)]
    assert result.step_map.fraction_bits[np.argmax(row <= 0.5)] == 13


@pytest.mark.long
def test_an_easy_plant_needs_fewer_bits():
    fewest = gammahw.study(example("elliptic"), signals="mu", rank=False).min_fraction_bits["mu"]
    assert [fewest[mode] for mode in ("floor", "toward-zero", "half-even")] == [15, 10, 9]


@pytest.mark.long
def test_error_feedback_shortens_the_taps_of_a_deep_memory():
    options = {"signals": "tap", "roundings": "half-even", "rank": False}
    plain, fed_back = (
        gammahw.study(example("deep-memory", {"formats.tap.error_feedback": on}), **options)
        for on in (False, True)
    )
    assert plain.min_fraction_bits == {"tap": {"half-even": 16}}
    assert fed_back.min_fraction_bits == {"tap": {"half-even": 12}}
