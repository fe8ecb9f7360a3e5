"""`gammahw verify` and `gammahw init` as users type them."""

import json
import re

import numpy as np
import pytest
from scipy.signal import lfilter

import gammahw
from tests.cli.helpers import run_cli
from tests.commands.verify.helpers import GOOD, STILL, failed


def converter(path, seed, gain=1.0, rate=1e5, samples=8000):
    """A first-order plant on large DC levels, as a logger saves it."""
    random = np.random.default_rng(seed)
    u = 0.2 * random.standard_normal(samples)
    y = 14 + gain * lfilter([0, 0.9], [1, -0.7], u) + 0.01 * random.standard_normal(samples)
    table = np.column_stack([np.arange(samples) / rate, 2.2 + u, y])
    np.savetxt(path, table, delimiter=",", header="time,duty,volts", comments="")
    return path


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a converter")
    own, unseen = converter(folder / "own.csv", 1), converter(folder / "unseen.csv", 2)
    outcome = run_cli(
        *("verify", "--input", own, "--input-column", "duty", "--desired", own),
        *("--desired-column", "volts", "--validate", unseen, "--strict", "-o", folder / "out"),
    )
    assert outcome.status == 0, outcome
    return folder, json.loads((folder / "out/report.json").read_text())


def test_a_recording_on_dc_levels_is_learned_and_validated(trained):
    folder, report = trained
    assert report["checks"][-1]["name"] == "validation" and report["passed"]
    learned = gammahw.load_design(folder / "out/learned.toml")
    assert learned.adapt is None and learned.signal.offset == pytest.approx(2.2, abs=0.02)
    _, u, d = np.loadtxt(folder / "unseen.csv", delimiter=",", skiprows=1).T
    error = (d - learned.signal.desired_offset - gammahw.simulate(learned, u)["output"])[100:]
    expected = 10 * np.log10(np.mean(error**2) / d[100:].var() + 1e-6)
    assert expected < -25 and report["validation"]["fixed_db"] == pytest.approx(expected, abs=0.1)


def test_the_report_has_its_parts_and_no_path(trained):
    folder, report = trained
    text = (folder / "out/report.md").read_text()
    figures = {f"figures/{name}.png" for name in ("waveforms", "learning", "formats", "memory")}
    assert figures <= set(re.findall(r"\]\((.*?)\)", text)) <= set(report["files"])
    assert "formats.tap" in text and "1/RC" in text and str(folder) not in text


def test_the_saved_design_reproduces_the_run(trained):
    folder, report = trained
    again = run_cli("verify", folder / "out/design.toml", "--json")
    expected = [
        check | {"detail": re.sub(r"; \S+ dB on the unseen data$", "", check["detail"])}
        for check in report["checks"][:-1]
    ]
    assert json.loads(again.stdout)["checks"] == expected


def test_the_learned_design_verifies_and_fails_on_another_plant(trained):
    folder, _ = trained
    other = converter(folder / "other.csv", 3, gain=-1)
    result = gammahw.verify(folder / "out/learned.toml", validate=other)
    assert failed(result) == {"performance", "validation"}
    assert "worse than a constant" in result.check("validation").detail


def test_validation_fails_if_unseen_data_overflows():
    loud = 2 * np.random.default_rng(0).standard_normal(4000)
    check = gammahw.verify(GOOD, validate=loud).check("validation")
    assert check.status == "fail" and "formats.input" in check.advice


def test_validation_signals_that_do_not_fit_are_refused(trained):
    folder, _ = trained
    slower = converter(folder / "slower.csv", 3, rate=5e4)
    outcome = run_cli("verify", folder / "out/design.toml", "--validate", slower)
    assert outcome.status == 2 and "sampled at 50000 Hz" in outcome.stderr
    samples = np.arange(100.0)
    with pytest.raises(gammahw.InputError, match="give --validate-desired too"):
        gammahw.verify(GOOD, samples, samples, validate=samples)
    with pytest.raises(gammahw.InputError, match="give --validate too"):
        gammahw.verify(GOOD, validate_desired=samples)


def test_a_record_too_long_for_the_memory_is_refused(monkeypatch):
    monkeypatch.setattr("gammahw.signals.stimulus.BYTES_PER_SAMPLE", 1 << 30)
    with pytest.raises(gammahw.InputError, match=r"20,000 samples .* set signal\.samples lower"):
        gammahw.verify(GOOD)


def test_arrays_are_saved_beside_the_design(tmp_path):
    u = 0.1 * np.random.default_rng(0).standard_normal(500)
    result = gammahw.verify(STILL, u)
    result.save(tmp_path)
    assert gammahw.verify(tmp_path / "design.toml").checks == result.checks


def test_init_writes_the_default_design_and_never_overwrites(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_cli("init", "--order", 3).status == 0
    text = (tmp_path / "design.toml").read_text()
    design = gammahw.load_design("design.toml")
    assert design.filter.order == 3 and design.adapt and design.signal.plant.mu == 0.3
    again = run_cli("init")
    assert again.status == 2 and "--force" in again.stderr
    assert (tmp_path / "design.toml").read_text() == text
    assert run_cli("init", "-o", ".", "--force").status == 0
    assert gammahw.load_design("design.toml").filter.order == 4


def test_every_example_key_of_init_is_valid(tmp_path):
    path = gammahw.init(tmp_path).origin
    path.write_text(re.sub(r"^# (\w+ = )", r"\1", path.read_text(), flags=re.MULTILINE))
    design = gammahw.load_design(path)
    assert len(design.formats.quantizers()) == 12 and design.analog.capacitance == 1e-8


def test_init_derives_what_verify_would(trained, tmp_path):
    folder, _ = trained
    own = folder / "own.csv"
    design = gammahw.init(tmp_path / "mine.toml", own, input_column="duty", desired_column="volts")
    verified = gammahw.load_design(folder / "out/design.toml")
    assert design == verified.updated({"analog": None, "filter.weights": None})
    assert "# derived: " in (tmp_path / "mine.toml").read_text()


@pytest.mark.long
def test_random_plants_come_within_1_db_and_a_miss_fails_a_check():
    random, hits = np.random.default_rng(2027), 0
    for seed in range(20):
        mu, rms = np.exp(random.uniform(np.log([0.02, 0.002]), np.log([0.6, 200])))
        plant = {"mu": mu, "weights": random.uniform(-1, 1, 5).tolist()}
        signal = {"plant": plant, "rms": rms, "samples": 1_200_000, "snr_db": 40, "seed": seed}
        result = gammahw.verify({"filter": {"order": 4}, "adapt": {}, "signal": signal})
        # The filter can match the plant, so the minimum is the noise: 40 dB down, with the floor.
        hit = result.learning.fixed_db <= 10 * np.log10(1e-4 + 1e-6) + 1
        assert hit or not result.passed
        hits += hit and result.passed
    assert hits >= 19
