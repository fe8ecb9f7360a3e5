"""A circuit is fitted to its job, and `response` fails one that does not do it."""

import itertools
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

import gammahw
from gammahw.analog.analysis import response as response_module
from gammahw.analog.analysis.simulation import simulate_circuit
from gammahw.analog.fitting.ladder import Ladder
from gammahw.analog.fitting.rounding import rounded_weights
from gammahw.analog.topologies.series import decade, neighbours, preferred, preferred_pair
from tests.analog.helpers import ROOT, WEIGHTS, design, disagreement, noise, run_plain

TIGHT = {"tolerance": {"resistance": "0.3%"}}
E96 = {**TIGHT, "series": "E96", "summing": "opamp"}
PLANT = {"plant": {"mu": 0.3, "weights": WEIGHTS}, "snr_db": 40, "sample_rate": 48000}
LEARNED = {"filter": {"order": 4, "mu": 0.3, "weights": WEIGHTS}, "signal": PLANT}


@pytest.fixture
def no_ngspice(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))


def learned(**keys):
    return gammahw.load_design(LEARNED).updated({"signal.samples": 9000, **keys})


def decibels(error, wanted):
    return 10 * np.log10(np.mean(np.abs(error) ** 2) / np.mean(np.abs(wanted) ** 2))


def ladder_output(rate, weights, u, sample_rate):
    """SciPy's own simulation of the ideal ladder, under a piecewise-linear input."""
    order = len(weights) - 1
    a, b = rate * (np.eye(order, k=-1) - np.eye(order)), rate * np.eye(order, 1)
    system = signal.StateSpace(a, b, [weights[1:]], [weights[:1]])
    return signal.lsim(system, u, np.arange(len(u)) / sample_rate)[1]


def built(result):
    circuit = result.circuit.circuit
    return circuit.topology.rates(circuit)[0], circuit.summer.built_weights(circuit)


def test_a_gamma_plant_gets_the_ladder_that_equals_it(no_ngspice):
    result = gammahw.circuit(learned())
    assert result.design.analog.rate == pytest.approx(-np.log(0.7) * 48000, rel=0.01)
    u, d = result.stimulus.u, result.stimulus.d
    error = decibels((ladder_output(*built(result), u, 48000) - d)[6000:], d[6000:])
    assert error < -39.5
    assert result.circuit.response.nominal_db == pytest.approx(error, abs=0.1)
    assert result.check("response").status == "pass"


def test_the_filters_own_weights_fail(no_ngspice):
    result = gammahw.circuit(learned(**{"analog.rate": 14400, "analog.weights": WEIGHTS}))
    print(f"plant, the filter's values: {result.circuit.response.nominal_db:.1f}")
    assert result.circuit.response.nominal_db == pytest.approx(-8.3, abs=0.3)
    assert result.check("circuit").status == "pass"
    assert "remove both" in result.check("response").advice


def test_the_expected_error_is_the_mean_over_varied_weights(no_ngspice):
    result = gammahw.circuit(learned(**{"analog.tolerance.resistance": "5%"}))
    (rate, weights), u, d = built(result), result.stimulus.u, result.stimulus.d
    taps = np.array([ladder_output(rate, row, u, 48000)[6000:] for row in np.eye(5)])
    # Every combination of ±σ has the variance of the spread, with no sampling error.
    drawn = weights * (1 + 0.05 / 3 * np.array(list(itertools.product([-1, 1], repeat=5))))
    mean = decibels(drawn @ taps - d[6000:], d[6000:])
    assert result.circuit.response.expected_db == pytest.approx(mean, abs=0.1)
    assert mean > result.circuit.response.nominal_db + 5


@pytest.mark.parametrize("analog", [TIGHT, E96], ids=["exact", "E96"])
def test_a_delay_from_its_recording(analog, no_ngspice):
    u = signal.sosfilt(signal.butter(8, 300, fs=8000, output="sos"), noise(30_000))
    d = np.r_[np.zeros(16), u[:-16]]
    tables = {"filter": {"order": 6, "mu": 0.5}, "signal": {"sample_rate": 8000}, "analog": analog}
    result = gammahw.circuit(tables, u, d)
    (rate, weights), response = built(result), result.circuit.response
    error = decibels((ladder_output(rate, weights, u, 8000) - d)[500:], d[500:])
    print(f"recording: {error:.1f} {response.expected_db:.1f} {np.abs(weights).sum():.0f}")
    assert error < -36 and np.abs(weights).sum() < 50
    assert result.check("response").status == "pass"
    # The plotted ratio, which comes from spectra, against the closed form.
    hertz = response.ratio.hertz[response.ratio.hertz < 300]
    exact = np.polyval(weights[::-1], rate / (rate + 2j * np.pi * hertz))
    ratio = exact * np.exp(2j * np.pi * hertz * 2e-3)
    assert response.ratio.gains[: len(hertz)] == pytest.approx(ratio, abs=0.008)


def delay_target(**analog):
    target = {"delay": "2m", "band": [10, 300]}
    spec = {"sample_rate": 8000, "samples": 4000}
    return {"filter": {"order": 6, "mu": 0.5}, "target": target, "signal": spec, "analog": analog}


@pytest.mark.parametrize("analog", [TIGHT, E96], ids=["exact", "E96"])
def test_a_delay_from_a_target_is_flat_in_plain_ngspice(analog, tmp_path, each_ngspice):
    deck = gammahw.netlist(delay_target(**analog))
    lines = [deck.subcircuit, "X1 x0 x1 x2 x3 x4 x5 x6 y gamma_memory", "V1 x0 0 DC 0 AC 1"]
    lines += [".control", "ac lin 59 10 300", "wrdata y.txt v(y)", "quit", ".endc", ".end"]
    (tmp_path / "own.cir").write_text("\n".join(["* own deck", *lines]))
    run_plain("own.cir", folder=tmp_path)
    hertz, real, imaginary = np.loadtxt(tmp_path / "y.txt").T
    gains, wanted = real + 1j * imaginary, np.exp(-2j * np.pi * hertz * 2e-3)
    size = np.abs(deck.design.analog.weights).sum()
    print(f"target: {decibels(gains - wanted, wanted):.1f} {size:.0f}")
    assert decibels(gains - wanted, wanted) < -41 and size < 50
    assert np.abs(gains) == pytest.approx(1, abs=0.025)


def test_the_capacitors_spread_is_shown_and_a_missed_target_is_on_the_verdicts_line(no_ngspice):
    tables = delay_target(**TIGHT) | {"limits": {"performance": -35}}
    result = gammahw.circuit(tables)
    (rate, weights), hertz = built(result), np.linspace(10, 300, 60)
    random = np.random.default_rng(0)
    rates = rate * (1 + 0.05 / 3 * random.normal(size=(4000, 6, 1)))
    taps = np.cumprod(rates / (rates + 2j * np.pi * hertz), axis=1)
    wanted = np.exp(-2j * np.pi * hertz * 2e-3)
    mean = decibels(weights[0] + weights[1:] @ taps - wanted, wanted)
    assert result.circuit.response.typical_db == pytest.approx(mean, abs=0.6)
    assert result.check("response").status == "pass"
    assert "misses limits.performance" in result.verdict_notes[0]


def test_a_board_fails_a_target_that_its_capacitors_miss(no_ngspice):
    made = gammahw.load_design(delay_target(**E96) | {"limits": {"performance": -33}})
    check = gammahw.circuit(made).check("response")
    assert check.status == "fail" and check.value == pytest.approx(-27.4, abs=0.7)
    assert "tighten analog.tolerance.capacitance" in check.advice
    tight = gammahw.circuit(made.updated({"analog.tolerance.capacitance": "1%"}))
    assert tight.check("response").status == "pass" and not tight.verdict_notes


def test_a_large_circuit_has_every_parts_spread_too(monkeypatch, no_ngspice):
    exact = gammahw.circuit(delay_target(**TIGHT)).circuit.response.typical_db
    monkeypatch.setattr(response_module, "_MOST_VARIABLES", 0)
    drawn = gammahw.circuit(delay_target(**TIGHT)).circuit.response.typical_db
    assert drawn != exact and drawn == pytest.approx(exact, abs=2)


def test_the_weights_make_up_for_slow_opamps(no_ngspice):
    slow = gammahw.load_design(delay_target(**E96, topology="opamp", opamp={"gbw": "400k"}))
    result = gammahw.circuit(slow)
    spec, (rate, weights) = result.design.analog, built(result)
    # A follower has one pole at the gain-bandwidth, and a sum at that over its noise gain.
    hertz = np.linspace(10, 300, 60)
    lag, wanted = 1j * hertz / 400e3, np.exp(-4e-3j * np.pi * hertz)
    taps = (rate / (rate + 2j * np.pi * hertz) / (1 + lag)) ** np.arange(7)[:, None]
    positive, negative = weights.clip(0), weights.clip(max=0)
    first = positive @ taps / (1 + lag * (1 + positive.sum()))
    error = decibels((first + negative @ taps) / (1 + lag * (2 - negative.sum())) - wanted, wanted)
    assert error < -41 and result.circuit.response.nominal_db == pytest.approx(error, abs=0.7)
    assert {result.check(name).status for name in ("circuit", "response")} == {"pass"}
    plain = slow.updated({"analog.rate": spec.rate, "analog.weights": spec.ideal_weights})
    assert gammahw.circuit(plain).circuit.response.nominal_db == pytest.approx(-25, abs=0.7)


@pytest.mark.parametrize("tables", [{}, pytest.param({"adapt": {}}, marks=pytest.mark.long)])
@pytest.mark.parametrize(("samples", "edge"), [(2000, 100), (400, 1)])
def test_one_step_response_gives_the_plant(tables, samples, edge, no_ngspice):
    def plant(u):
        return signal.lfilter([0, 0, 0.001], np.poly([0.98, 0.95]), u)

    u = 1.0 * (np.arange(samples) >= edge)
    memory = {"filter": {"order": 3, "mu": 0.03}, "signal": {"sample_rate": 1000}}
    result = gammahw.circuit(memory | tables, u, plant(u) + 1e-3 * noise(samples))
    assert result.check("response").status == "pass" and result.circuit.response.whole_record
    fresh = np.r_[0, np.repeat(noise(40, 1), 50)]
    assert decibels(ladder_output(*built(result), fresh, 1000) - plant(fresh), plant(fresh)) < -30


@pytest.mark.parametrize(("offset", "level"), [(0, 100), (None, 20)])
def test_a_frozen_filter_on_a_large_level_gets_its_plant(offset, level, no_ngspice):
    u = np.r_[np.zeros(20), 0.1 * noise(3000)]
    made = design(1, 0.1, [0, 1], 1000).updated({"signal.offset": offset})
    result = gammahw.circuit(made, 100 + u, level + signal.lfilter([0, 0.1], [1, -0.9], u))
    assert result.check("response").status == "pass" and result.circuit.response.nominal_db < -55
    assert result.design.analog.rate == pytest.approx(-1000 * np.log(0.9), rel=0.01)
    added = [float(note.split()[1]) for note in result.verdict_notes if note.startswith("Add")]
    assert added == pytest.approx([20] if level == 20 else [], abs=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_two_random_walks_fail(seed, no_ngspice):
    u, d = np.cumsum(noise(6000, seed).reshape(2, -1), axis=1)
    check = gammahw.circuit(design(), u, d).check("response")
    assert check.status == "fail" and "of no use" in check.detail


@pytest.mark.parametrize("seed", [141, 210, 465])
def test_random_walks_that_also_fit_on_the_earlier_samples_fail(seed, no_ngspice):
    u, d = 0.01 * np.cumsum(noise(6000, seed).reshape(2, -1), axis=1)
    check = gammahw.circuit(design(mu=0.5), u, d).check("response")
    assert check.status == "fail" and "of no use" in check.detail


def test_a_poor_fit_of_a_real_plant_is_not_taken_for_chance(no_ngspice):
    u = noise(12_000)
    d = signal.lfilter(np.r_[np.zeros(150), 0.01], [1, -0.99], u)
    response = gammahw.circuit(design(2, 0.5), u, d).circuit.response
    assert response.check.status == "pass" and -6 < response.nominal_db < -1
    assert not response.whole_record


def test_a_predictor_is_not_fitted_to_the_quiet_end_of_a_word(no_ngspice):
    vowel, hiss = (signal.lfilter([1], a, noise(2000)) for a in ([1, -1.7, 0.8], [1, -1, 0.4]))
    u, made = np.r_[vowel, hiss[:1000]], design(mu=0.9).updated({"signal.horizon": 1})
    result = gammahw.circuit(made, u)
    assert result.check("response").status == "pass" and result.circuit.response.whole_record
    y = ladder_output(*built(result), u, 48000)
    assert decibels(y[:-1] - u[1:], np.diff(u)) < -1


def test_the_plotted_group_delay_is_that_of_y_less_the_targets(no_ngspice):
    tables = delay_target(rate=3000, weights=[0] * 6 + [1])
    ratio = gammahw.circuit(tables).circuit.response.ratio
    late = 6 / 3000 / (1 + (2 * np.pi * ratio.hertz / 3000) ** 2) - 2e-3
    assert ratio.group_delay == pytest.approx(late, abs=1e-6)


@pytest.mark.long
def test_a_saved_design_gives_the_same_parts_and_report(tmp_path, no_ngspice):
    first = gammahw.circuit(delay_target(**E96))
    first.save(tmp_path / "out")
    again = gammahw.circuit(tmp_path / "out" / "design.toml")
    assert again.data()["circuit"]["parts"] == first.data()["circuit"]["parts"]
    assert built(again)[1] == pytest.approx(first.design.analog.weights, rel=1e-6)
    report = json.loads((tmp_path / "out" / "report.json").read_text())
    print("target, E96:", report["circuit"]["response"]["mse_db"])
    assert report["circuit"]["response"]["mse_db"]["nominal"] < -41
    assert (tmp_path / "out" / "figures" / "circuit-response.png").exists()


def test_a_design_with_no_job_keeps_the_filters_values(no_ngspice):
    result = gammahw.circuit(design(4, 0.3, WEIGHTS), noise())
    assert built(result)[0] == pytest.approx(14400) and list(built(result)[1]) == WEIGHTS
    assert result.design.analog.rate is None
    assert "response" not in [check.name for check in result.checks]


def test_a_design_stored_by_the_last_release_is_fitted():
    stored = gammahw.load_design(ROOT / "tests/released/stored/verify/learned.toml")
    assert gammahw.netlist(stored).circuit.rate == pytest.approx(-np.log(0.6) * 48000, rel=0.02)
    trace = gammahw.simulate(stored, engine="analog")
    assert decibels((trace["output"] - trace["d"])[100:], trace["d"]) < -29.5


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"analog.rate": 5000}, "remove analog.rate"),
        ({"analog.capacitance": "1n", "analog.resistance": "200k"}, "remove analog.resistance"),
        ({"analog.topology": "passive"}, "no gamma memory"),
        ({"analog.topology": "opamp", "analog.opamp.gbw": "10k"}, "The parts cost"),
        ({"analog.topology": "gm-c", "analog.scale": 0.15}, "The parts cost"),
        ({"analog.rate": 14400, "analog.weights": [9, 0, 0, 0, 0]}, "remove both"),
        ({"limits.performance": -45}, "raise filter.order"),
    ],
)
def test_a_failure_names_its_cause(keys, words, no_ngspice):
    check = gammahw.circuit(learned(**keys)).check("response")
    assert check.status == "fail" and words in check.detail + check.advice


def test_switched_capacitors_keep_the_filters_mu(no_ngspice):
    result = gammahw.circuit(learned(**{"analog.topology": "switched-cap"}))
    assert result.design.analog.rate == pytest.approx(14400)
    assert result.design.analog.weights == pytest.approx(WEIGHTS, abs=0.01)
    assert result.check("response").status == "pass"


def test_unrelated_signals_fail(no_ngspice):
    check = gammahw.circuit(design(), noise(3000), noise(3000, 1)).check("response")
    assert check.status == "fail" and "of no use" in check.detail


def test_a_plant_that_changed_is_on_the_verdicts_line(no_ngspice):
    u = noise(3000)
    d = signal.lfilter([0, 0.1], [1, -0.9], u)
    assert not gammahw.circuit(design(), u, d).verdict_notes
    (note,) = gammahw.circuit(design(), u, d * np.where(np.arange(3000) < 1500, 2, 1)).verdict_notes
    assert "worse on the earlier samples" in note


def test_a_fit_to_a_few_samples_proves_nothing(no_ngspice):
    assert gammahw.circuit(design(), noise(6), noise(6, 1)).check("response").status == "not-run"


def test_a_chirp_has_no_fixed_predictor(no_ngspice):
    u = 0.3 * signal.chirp(np.arange(12_000) / 12_000, 4, 1, 4000, "log")
    made = design(mu=1.5).updated({"signal.horizon": 1})
    check = gammahw.circuit(made, u).check("response")
    assert check.status == "fail" and 'topology = "none"' in check.advice
    alone = gammahw.verify(made.updated({"analog.topology": "none"}), u)
    assert alone.circuit is None and "response" not in [check.name for check in alone.checks]


def test_a_bulk_delay_has_no_circuit():
    with pytest.raises(gammahw.InputError, match="bulk_delay"):
        gammahw.circuit(design().updated({"filter.bulk_delay": 3}))


def test_weights_of_another_order_are_refused():
    with pytest.raises(gammahw.InputError, match=r"5 analog\.weights, not 2"):
        gammahw.circuit(design().updated({"analog.weights": [1, 2]}))


def test_pairs_agree_with_ngspice():
    made = design(2, summing="opamp", series="E12").updated({"analog.weights": [0.3, -0.77, 1.23]})
    circuit = gammahw.netlist(made).circuit
    assert circuit.summer.built_weights(circuit) == pytest.approx([0.3, -0.77, 1.23], rel=0.01)
    assert len(circuit.summer.trims) == 2 and disagreement(made, noise(60)) < 1e-3


@given(st.floats(1e-3, 1e7), st.sampled_from(["E6", "E24", "E96"]))
@settings(max_examples=40, derandomize=True, deadline=None)
def test_a_pair_is_of_the_series_and_no_worse_than_one(value, series):
    pair, (below, above) = preferred_pair(value, series), neighbours(value, series)
    assert all(preferred(each, series) == each for each in (*pair, below, above))
    assert below <= value <= above and above / below < 1.6
    assert abs(sum(pair) - value) <= abs(preferred(value, series) - value)


@pytest.mark.parametrize("seed", range(4))
def test_joint_rounding_finds_what_a_full_search_does(seed):
    random = np.random.default_rng(seed)
    taps = random.normal(size=200) + 0.1 * random.normal(size=(3, 200))
    products, best = taps @ taps.T / 200, random.uniform(1.5, 6, 3) * [1, -1, 1]
    ladder = Ladder(1.0, products, products @ best, best @ products @ best + 1e-4, 0.0, 0 * best)
    sizes = 1000 / np.array(decade("E12"))
    every = np.array(list(itertools.product(sizes, repeat=3))) * np.sign(best) - best
    least = np.einsum("ni,ij,nj->n", every, products, every).min() + 1e-4
    singles = ladder.expected_mse(rounded_weights(ladder, "E12", np.inf))
    assert singles <= 1.5 * least
    assert ladder.expected_mse(rounded_weights(ladder, "E12", 0.0)) < singles


@pytest.mark.long
def test_the_demos_circuit_in_ngspice_is_within_a_decibel_of_its_datapath(each_ngspice):
    result = gammahw.verify(ROOT / "circuits" / "identify.toml")
    stimulus = result.assessment.datapath.stimulus
    u, d = stimulus.u[-5000:], stimulus.d[-5000:]
    y = simulate_circuit(result.learned, u, engine="ngspice")["output"]
    print(f"demo: {decibels((y - d)[200:], d[200:]):.1f}, datapath {result.learning.fixed_db:.1f}")
    assert decibels((y - d)[200:], d[200:]) < result.learning.fixed_db + 1
    assert result.circuit.response.nominal_db < result.learning.fixed_db + 1
