"""`optimize` keeps the ports' formats, and what it hands over holds in a long run."""

import numpy as np
import pytest
from scipy.signal import lfilter

import gammahw
from gammahw import Format
from gammahw.datapaths.cases import cases
from gammahw.datapaths.data import Data
from gammahw.studies.batches import RepeatedBatch
from gammahw.studies.derive import complete, datapath_type
from gammahw.studies.evaluate import CaseEvaluation
from gammahw.studies.wordlength.drift import Drift, drift_of
from gammahw.studies.wordlength.endurance import Endurance
from gammahw.studies.wordlength.hardening import Hardening
from gammahw.studies.wordlength.judge import Judge, Terms
from tests.corpus import signals
from tests.studies.wordlength.helpers import cases_of, quick

PLANT = {"mu": 0.3, "weights": [0.2, 0.9]}
TABLES = {
    "filter": {"order": 1, "mu": 0.3},
    "adapt": {"mu": "off", "weight_step": 0.25},
    "signal": {"rms": 0.15, "samples": 8000, "plant": PLANT, "snr_db": 30},
}
QUICK = {"samples": 8000, "seeds": 8}


def optimized(formats, **options):
    return gammahw.optimize(TABLES | {"formats": formats}, **QUICK, **options)


@pytest.fixture(scope="module")
def wired():
    formats = {"input": "Q1.15", "desired": "Q1.15", "tap": {"format": "Q1.17", "locked": True}}
    return optimized(formats | {"weight_operand": "Q2.16"})


def test_given_ports_and_locked_signals_are_kept_and_others_are_not(wired):
    assert wired.passed, wired.checks
    kept = [str(wired.formats[name]) for name in ("input", "desired", "tap")]
    assert kept == ["Q1.15", "Q1.15", "Q1.17"]
    assert wired.formats["weight_operand"].bits < 14


def test_no_level_is_asked_that_a_locked_port_would_clip(wired):
    assert max(tally.level for tally in wired.confirmed.tallies) < 1.5
    assert "would clip a louder signal" in " ".join(wired.concessions)


def test_the_error_port_carries_near_end_speech_that_the_updates_clip(wired):
    formats = wired.formats
    assert formats["error"] == Format(1, formats["output"].fraction)
    assert formats["error_operand"].max < 0.1
    u, near = np.zeros(2000), 0.5 * np.sin(0.05 * np.arange(2000))
    error = gammahw.simulate(wired.design, u, near)["error"]
    assert np.abs(error - near).max() <= formats["error"].lsb


def test_ports_that_verify_derived_are_not_locked_until_they_are_given_again():
    derived = gammahw.verify(TABLES).design
    assert not any(map(derived.formats.is_locked, ("input", "desired", "output", "error")))
    assert derived.updated({"formats.input": "Q1.15"}).formats.is_locked("input")


@pytest.mark.long
def test_a_port_that_is_not_locked_is_searched():
    wide = {"input": {"format": "Q2.20", "locked": False}}
    assert optimized(wide, levels=[1]).formats["input"].bits < 14


def test_a_locked_port_that_is_too_short_is_named():
    check = optimized({"output": "Q1.4"}, levels=[1]).check("loss")
    assert check.status == "fail" and "locked formats.output" in check.detail


SOURCES = ("white", "speech_like", "narrow_band", "two_tones", "tone")


def _input(source, samples, seed):
    if source == "tone":
        noise = np.random.default_rng(seed).normal(0, 1e-4, samples)
        return 0.3 * np.sin(0.1 * np.pi * np.arange(samples)) + noise
    return signals.recording(getattr(signals, source), None, seed=seed, samples=samples)["input"]


def _through_plant(u, noise, seed):
    tap, d = u, 0.1 * u
    for weight in (0.5, -0.6, 0.4, 0.7):
        tap = lfilter([0, 0.3], [1, -0.7], tap)
        d = d + weight * tap
    return d + np.random.default_rng(seed).normal(0, noise * d.std(), len(u))


@pytest.mark.long
@pytest.mark.parametrize("rounding", ["half-even", "floor"])
@pytest.mark.parametrize("source", SOURCES)
def test_what_it_hands_over_holds_for_a_hundred_million_fresh_samples(source, rounding):
    u = _input(source, 100_000, 1)
    tables = {"filter": {"order": 4}, "adapt": {}, "formats": {"rounding": rounding}}
    best = gammahw.optimize(tables, u, _through_plant(u, 0.01, 2))
    assert best.verdict != "FAILED", best.checks
    states, losses = {"fixed": None, "float": None}, []
    for seed in range(10, 35):
        u = _input(source, 4_000_000, seed)
        d, errors = _through_plant(u, 0.01, seed + 100), {}
        for engine, state in states.items():
            trace = gammahw.simulate(
                best.design, u, d, engine=engine, state=state, record=["output"]
            )
            states[engine], errors[engine] = trace.state, np.mean((d - trace["output"])[2000:] ** 2)
        losses.append(10 * np.log10(errors["fixed"] / errors["float"]))
    print(f"{source}, {rounding}: {best.verdict}, worst loss {max(losses):.2f} dB")
    assert max(losses) <= best.limit_db


def test_the_ports_hold_a_recordings_loudest_sample_at_the_top_level():
    """It lies in the part that is kept back, which no case of the search plays."""
    u = np.random.default_rng(0).normal(0, 0.05, 9000) * np.repeat([1, 1, 4], 3000)
    design = gammahw.load_design(TABLES | {"signal": {}})
    data = Data(u, lfilter([0.2, 0.13], [1, -0.7], u))
    source = (
        datapath_type(design).load(design, data).completed().test_cases(samples=9000, hold=True)
    )
    assert source.ranges_at(2)["desired"] == pytest.approx(2 * np.abs(data.desired).max(), rel=0.02)
    assert source.ranges_at(2)["weight"] == source.ranges["weight"]


def test_endurance_fails_weights_that_outlast_drifts_run_and_passes_wider_ones(monkeypatch):
    """On a tone, a floor walks the weights to the end of their range between the two runs."""
    u = _input("tone", 20_000, 1)
    d = lfilter([0.2, 0.13], [1, -0.7], u) + np.random.default_rng(2).normal(0, 0.003, len(u))
    formats = {"weight": {"format": "Q1.20", "rounding": "floor", "overflow": "wrap"}}
    design = gammahw.load_design(TABLES | {"signal": {}, "formats": formats})
    datapath = complete(design.updated({"filter.order": 3}), Data(u, d))
    monkeypatch.setattr(type(datapath), "endurance_samples", 12_000_000)
    designs = [datapath.design.updated({"formats.weight.format": f}) for f in ("Q1.20", "Q1.31")]
    endurance = Endurance(datapath)
    assert drift_of(datapath).check(designs[0], advise=False).unit == "samples"
    assert [check.status for check in endurance.checks(designs[0])] == ["fail"]
    assert endurance.holds(designs[1])


def test_endurance_fails_a_burst_in_the_part_of_a_pass_that_is_not_scored(monkeypatch):
    u = _input("tone", 20_000, 1)
    design = gammahw.load_design(TABLES | {"signal": {}})
    datapath = complete(design, Data(u, lfilter([0.2, 0.13], [1, -0.7], u)))
    monkeypatch.setattr(type(datapath), "endurance_samples", 2_000_000)
    monkeypatch.setattr(Drift, "settles", lambda self, design: False)
    assert Endurance(datapath).checks(datapath.design)[0].status == "pass"

    run = RepeatedBatch.run

    def bursting(batch, designs, engine, record=()):
        traces = run(batch, designs, engine, record)
        if engine == "fixed":
            traces[0].score[0, 200] = 100.0
        return traces

    monkeypatch.setattr(RepeatedBatch, "run", bursting)
    assert Endurance(datapath).checks(datapath.design)[0].status == "fail"


def test_formats_that_do_not_last_are_not_sound_unless_none_do(monkeypatch):
    datapath, source = cases_of(quick(), 4000)
    judge = Judge(CaseEvaluation(datapath, source, cases(2)), datapath.design, Terms(0.5))
    monkeypatch.setattr(Drift, "holds", lambda self, design: True)
    for lasting, sound in (([judge.wide], True), ([judge.roomy], False), ([], True)):
        designs = [judge.design_of(words) for words in lasting]
        monkeypatch.setattr(Endurance, "holds", lambda self, design, some=designs: design in some)
        assert Hardening(judge, [1.0], 0.5)._is_sound(judge.wide) == sound
