"""`fit`, judged by what its designs do on fresh records."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy.signal import lfilter, max_len_seq, oaconvolve

import gammahw
from gammahw.design.limits import Limits
from gammahw.errors import InputError
from gammahw.graph.cost import cost
from gammahw.memories import memory_of
from gammahw.memories.least_squares import delayed
from gammahw.report.write import build_page
from gammahw.studies.filters.datapath import FilterDatapath
from gammahw.studies.structure.template import load_template
from tests.cli.helpers import run_cli
from tests.studies.structure.plants import (
    IMPULSE,
    fir_taps,
    lag,
    random_plant,
    record,
    resonance,
    spread,
)

ROOT = Path(__file__).parents[2]
LATE_LAG = np.r_[np.zeros(200), lfilter([0, 0.002], [1, -1.9, 0.9024], IMPULSE)]
STEP = (np.arange(2000) > 100) * 1.0
long = pytest.mark.long


def output(design, u, d=None):
    trace = gammahw.simulate(design, u, d, engine="fixed", record=["output"])
    return trace["output"] + design.signal.desired_offset


def error_db(design, u, d):
    """In fixed point, over the last third."""
    late = slice(2 * len(u) // 3, None)
    return 10 * np.log10(np.mean((d - output(design, u, d))[late] ** 2) / d[late].var())


def test_the_command_writes_two_designs_that_hold_on_a_fresh_record(tmp_path):
    def on_levels(samples, seed):
        u, d = record(LATE_LAG, samples, seed)
        return u + 2.5, d - 7

    u, d = on_levels(20_000, 0)
    np.savez(tmp_path / "plant.npz", u=u, d=d, sample_rate=8000.0)
    (tmp_path / "job.toml").write_text(
        '[signal]\nsource = "plant.npz"\ncolumn = "u"\ndesired_column = "d"\n'
    )
    outcome = run_cli("fit", tmp_path / "job.toml", "--target-db", -30, "-o", tmp_path / "out")
    assert outcome.status == 0, outcome
    report = json.loads((tmp_path / "out/report.json").read_text())
    adaptive, frozen = (
        gammahw.load_design(tmp_path / f"out/{n}.toml") for n in ("design", "learned")
    )
    chosen = report["chosen"]
    assert chosen in report["candidates"] and (tmp_path / "out/figures/candidates.png").exists()
    assert {each["memory"] for each in report["candidates"]} >= {"fir", "gamma", "laguerre"}
    assert chosen["multipliers"] == cost(FilterDatapath.build(adaptive)).multipliers <= 20
    assert (chosen["memory"], chosen["order"]) == (adaptive.filter.memory, adaptive.filter.order)
    assert not any(adaptive.filter.weights) and frozen.adapt is None
    fresh = on_levels(200_000, 1)
    assert error_db(adaptive, *fresh) < -30 and error_db(frozen, *fresh) < -30
    assert error_db(adaptive, u, d) == pytest.approx(chosen["fixed_db"], abs=0.1)


def test_a_target_under_the_noise_cannot_be_met_and_a_short_response_is_an_firs():
    u, d = record([0.5, -0.9, 0.4, 0.7], 4000, 0, snr_db=20)
    result = gammahw.fit(None, u, d, target_db=-30)
    assert result.verdict == "FAILED" and "cannot be met" in result.headline
    assert "noise" in result.check("performance").advice
    assert (result.chosen.structure.memory, result.chosen.structure.order) == ("fir", 3)


def test_a_given_design_keeps_its_settings_and_loses_its_filter():
    given = {
        "filter": {"order": 2, "mu": 0.5, "weights": [1, 2, 3]},
        "adapt": {"weights": "sign-error", "mu": "off", "weight_step": 1, "delay": 2},
        "formats": {"input": "Q1.15", "tap": "Q1.7", "rounding": "floor"},
    }
    kept = load_template(given)
    assert (kept.adapt.weights, kept.adapt.delay, kept.adapt.weight_step) == ("sign-error", 2, None)
    assert [name for name, _ in kept.formats.signals] == ["input"]
    assert kept.formats.rounding == "floor" and kept.filter.weights is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"target_db": 30}, "such as -30"),
        ({"target_db": -80}, "between -60 and 0"),
        ({"target_db": float("nan")}, "between -60 and 0"),
        ({"memories": ["lagerre"]}, "laguerre"),
        ({"max_delay": -1}, "from 0 to 65,536"),
        ({"input": np.arange(50.0), "desired": np.arange(50.0) % 7}, "needs 96 samples"),
        ({"input": np.ones(500), "desired": np.arange(500.0)}, "input is constant"),
        ({"input": STEP, "desired": lag(50, STEP)}, r"impulse under \[target\]"),
        ({"design": ROOT / "circuits/mackey-glass.toml"}, r"needs a design with \[filter\]"),
        ({"design": {"filter": {"memory": "fir"}}}, "--memory"),
    ],
)
def test_bad_input_is_refused_with_its_cause(arguments, message):
    with pytest.raises(InputError, match=message):
        gammahw.fit(**arguments)


def test_the_example_recording_is_what_its_script_makes():
    rows = runpy.run_path(ROOT / "examples/record_heat_sink.py")["recording"](4 * 3600, 1)
    stored = np.loadtxt(ROOT / "circuits/heat-sink.csv", delimiter=",", skiprows=1)
    np.testing.assert_allclose(stored, rows, atol=1e-9)


@long
def test_forty_random_plants():
    met, savings = 0, []
    for seed in range(40):
        kind, response = random_plant(seed)
        result = gammahw.fit(None, *record(response, 60_000, seed), target_db=-30)
        fresh_db = error_db(result.design, *record(response, 600_000, 1000 + seed))
        fir, chosen = 2 * fir_taps(response, -30), result.chosen
        print(seed, kind, result.verdict, f"{fresh_db:.1f} dB; FIR {fir};", result.headline)
        assert fresh_db <= -30 or not result.passed
        met += fresh_db <= -30
        assert chosen.multipliers <= fir + 2
        if fir > 400:
            savings.append(chosen.multipliers / fir)
        if kind == "short FIR":
            assert result.headline.startswith("The FIR wins")
    print(f"{met} met; median cost over the FIR's: {np.median(savings):.3f} of {len(savings)}")
    assert met >= 38 and len(savings) >= 10 and np.median(savings) <= 1 / 8


def arx_output(u, d, fresh_u):
    """The free-running output of a least-squares ARX(4,4) model."""
    past = [x[4 - lag : len(x) - lag] for x in (d, u) for lag in range(1, 5)]
    found = np.linalg.lstsq(np.transpose(past), d[4:])[0]
    return lfilter(np.r_[0, found[4:]], np.r_[1, -found[:4]], fresh_u)


@long
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "response", [resonance(0.97, 0.08), lag(4) + lag(30)], ids=["resonance", "lags"]
)
def test_a_thousand_noisy_samples_do_as_well_as_arx(response, seed):
    u, d = record(response, 1000, seed, snr_db=25, colour=0.8)
    fresh_u, fresh_d = record(response, 20_000, 100 + seed, snr_db=25, colour=0.8)
    ours, arx = output(gammahw.fit(None, u, d).learned, fresh_u), arx_output(u, d, fresh_u)
    assert np.linalg.norm(fresh_d - ours) <= 1.03 * np.linalg.norm(fresh_d - arx)


@long
@pytest.mark.parametrize("seed", range(4))
def test_three_hundred_samples_are_not_overfitted(seed):
    response = lag(3) + 0.3 * IMPULSE
    result = gammahw.fit(None, *record(response, 300, seed, snr_db=15))
    fresh_db = error_db(result.learned, *record(response, 30_000, 100, snr_db=15))
    print(result.headline, f"{fresh_db:.2f} dB")
    assert fresh_db < -15 + 0.7


@long
def test_a_plant_that_integrates_is_named():
    u, rates = record(lag(2), 5000, 0)
    result = gammahw.fit(None, u, np.cumsum(rates), target_db=-20)
    assert result.verdict == "FAILED" and "integrates" in result.check("performance").advice


@long
def test_the_longest_delay_is_found():
    result = gammahw.fit(None, *record(np.r_[np.zeros(65_536), lag(8)], 150_000, 0), target_db=-30)
    assert result.passed and result.chosen.multipliers == 5
    assert result.design.filter.bulk_delay == 65_536


@long
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("walks", [False, True])
def test_unrelated_signals_never_pass(walks, seed):
    u, d = np.random.default_rng(seed).normal(size=(2, 20_000 if seed else 400))
    assert not gammahw.fit(None, *(np.cumsum([u, d], axis=1) if walks else (u, d))).passed


def tracked_db(u, d):
    """The error of one leaky stage whose weight and μ follow by plain LMS, in float."""
    tap, slope, weight, mu, errors = 0.0, 0.0, 0.0, 0.3, []
    for sample, wanted in zip(u.tolist(), d.tolist(), strict=True):
        errors.append(error := wanted - weight * tap)
        changes = mu * (sample - tap), sample - tap - mu * slope, error * weight * slope / 32
        weight += error * tap
        tap, slope, mu = tap + changes[0], slope + changes[1], mu + changes[2]
    late = slice(2 * len(u) // 3, None)
    return 10 * np.log10(np.mean(np.square(errors[late])) / d[late].var())


@long
def test_the_poles_adapt_when_the_plant_moves():
    u, d = np.random.default_rng(0).normal(0, 0.2, 150_000), np.zeros(150_000)
    for n, mu in enumerate(np.geomspace(0.3, 0.02, len(u) - 1)):
        d[n + 1] = d[n] + mu * (u[n] - d[n])
    result = gammahw.fit({"signal": {"varying": True}}, u, d, target_db=-35)
    assert result.passed and result.chosen.structure.learns_poles
    assert error_db(result.design, u, d) < tracked_db(u, d) + 1 < -50
    assert not gammahw.fit(None, u, d, target_db=-35).passed


@long
@pytest.mark.parametrize(
    "design",
    [
        {"target": {"delay": "2m", "band": [10, 300]}, "signal": {"sample_rate": 8000}},
        ROOT / "circuits/heat-sink.toml",
    ],
    ids=["target", "heat sink"],
)
def test_both_designs_pass_verify(design):
    result = gammahw.fit(design, target_db=-25)
    assert result.passed
    for verified in map(gammahw.verify, (result.design, result.learned)):
        assert verified.passed and "gammahw fit" not in verified.headline


@long
@pytest.mark.parametrize(("target_db", "samples"), [(-25, 8000), (None, 400)])
def test_a_gap_to_the_wiener_minimum_needs_a_target_and_loosens_no_limit(target_db, samples):
    # A design with its own plant must converge in one pass.
    plant = {"b": [0, 0.3, -0.28], "a": [1, -1.67, 0.679]}
    signal = {"source": "white", "samples": samples, "plant": plant, "snr_db": 40}
    design = {"signal": signal, "analog": {"topology": "none"}}
    result = gammahw.fit(design, target_db=target_db, memories=["gamma"] if target_db else [])
    assert result.design.limits == Limits(performance=target_db)
    verified = gammahw.verify(result.design)
    assert verified.check("convergence").value > 1
    assert verified.passed == (target_db is not None)
    assert ("--target-db" in " ".join(result.verdict_notes)) == (target_db is None)


def least_squares_db(design, u, d):
    """The least error of any weights on the design's taps."""
    memory = memory_of(design)
    kernels = memory.kernels(memory.values(design.filter), 1000)
    taps = np.transpose([oaconvolve(delayed(u, memory.bulk_delay), k)[: len(u)] for k in kernels])
    return 10 * np.log10(np.linalg.lstsq(taps, d)[1][0] / len(d) / d.var())


@long
@pytest.mark.parametrize(("seed", "frozen"), [(0, "not-run"), (2, "pass")])
def test_a_record_that_ends_before_lms_settles_is_incomplete(seed, frozen):
    """The held-out errors of seed 0 keep to one side, which widens their margin."""
    response = lag(30) + lag(3)
    result = gammahw.fit(None, *record(response, 400, seed, colour=0.9), target_db=-30)
    assert result.check("performance").status == "not-run"
    assert result.verdict == "INCOMPLETE" and result.check("frozen").status == frozen
    assert "have settled" in " ".join(build_page(result).summary)
    fresh = record(response, 200_000, 100, colour=0.9)
    assert error_db(result.design, *fresh) < least_squares_db(result.design, *fresh) + 1 < -35


@pytest.mark.parametrize(
    ("response", "verdict"),
    [
        (LATE_LAG, "INCOMPLETE"),
        pytest.param(resonance(0.99, 0.1), "INCOMPLETE", marks=long),
        (lag(2), "PASSED"),
    ],
)
def test_a_repeating_sequence_vouches_only_for_a_response_that_ends_within_it(response, verdict):
    u = np.tile(0.4 * max_len_seq(7)[0] - 0.2, 160)
    d = oaconvolve(u, response)[: len(u)]
    d += np.random.default_rng(0).normal(0, 0.01 * d.std(), len(u))
    result = gammahw.fit(None, u, d, target_db=-25, memories=["laguerre"])
    assert result.verdict == verdict
    if verdict == "PASSED":
        assert error_db(result.learned, *record(response, 20_000, 1)) < -25
    else:
        assert "repeats every 127 samples" in result.check("frozen").detail


def slow_plant_record(seed, records):
    """So many records of a heater with a quick lag, and one of 0.05 to 4 records."""
    random, samples = np.random.default_rng(seed), 4000
    quick, slow = spread(random, 3, 100), samples * spread(random, 0.05, 4)
    slow_gain, hold = spread(random, 0.1, 1.5), round(spread(random, 5, 60))
    random, warming = np.random.default_rng([seed, records]), 20 * samples
    u = np.repeat(random.uniform(0, 2, (warming + records * samples) // hold + 1), hold)
    d = 0.6 * lag(quick, u) + slow_gain * lag(slow, u) + random.normal(0, 1e-3, len(u))
    return u[-records * samples :], d[-records * samples :]


@long
def test_no_pass_is_spoiled_by_a_lag_that_is_too_slow_for_the_record():
    excesses = {"PASSED": [], "INCOMPLETE": [], "FAILED": []}
    for seed in range(60):
        target_db = -18 - seed % 13
        signals = slow_plant_record(seed, 1)
        result = gammahw.fit(None, *signals, target_db=target_db, memories=["laguerre"])
        in_use_db = error_db(result.learned, *slow_plant_record(seed, 100))
        excesses[result.verdict].append(in_use_db - target_db)
    assert len(excesses["PASSED"]) >= 10 and max(excesses["PASSED"]) < 0
    assert max(excesses["INCOMPLETE"]) > 3
