"""`train`, `verify` and `simulate` on networks in fixed point."""

import json
from pathlib import Path

import numpy as np
import pytest

import gammahw
from gammahw.datapaths.data import Data
from gammahw.datapaths.online_training import native_method
from gammahw.engines.run import run
from gammahw.errors import InputError
from gammahw.networks.fit import fit
from gammahw.networks.forward import forward
from gammahw.networks.training_data import load_data
from gammahw.studies.derive import complete
from gammahw.studies.networks import comparison
from gammahw.studies.networks.formats import without_formats
from tests.cli.helpers import run_cli
from tests.datapaths.helpers import CLASSIFIER, ONLINE, PREDICTOR, saved, tones, trained

CIRCUITS = Path(__file__).parents[2] / "circuits"


@pytest.fixture(autouse=True)
def short_sweep(monkeypatch):
    monkeypatch.setattr(comparison, "SHOWN_WORD_LENGTHS", (8,))


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    return saved("msdnn", tmp_path_factory.mktemp("classifier"))


@pytest.fixture(scope="module")
def predictor(tmp_path_factory):
    return saved("focused", tmp_path_factory.mktemp("predictor"))


def statuses(result):
    return {check.name: check.status for check in result.checks}


def test_train_reports_fixed_beside_float_with_every_word_of_the_asked_length():
    result = trained("msdnn")
    assert statuses(result) == dict.fromkeys(
        ["learning", "fxpmath", "overflow", "accuracy"], "pass"
    )
    data = result.data()
    assert data["accuracy"]["fixed"] >= data["accuracy"]["float"] - 0.01 > 0.9
    assert {use["bits"] for use in data["formats"].values()} == {8}
    assert set(result.model.arrays) < set(data["formats"])


def test_the_input_sqnr_is_that_of_uniform_noise():
    found = trained("msdnn").fixed.frozen
    step = found.design.formats["input"].format.lsb
    assert found.noise.sqnr_db["input"] == pytest.approx(-10 * np.log10(step**2 / 12), abs=0.5)


def test_formats_do_not_see_the_test_set_and_its_overflows_fail(classifier):
    data, bare = tones(), classifier.updated({"formats": None, "network.bits": None})
    calm, loud = (
        data | {"test_inputs": gain * data["inputs"][:30], "test_labels": data["labels"][:30]}
        for gain in (1, 5)
    )
    result = gammahw.verify(bare, loud)
    assert result.design.formats == complete(bare, Data(calm)).design.formats
    assert result.check("overflow").status == "fail"
    assert "formats.input" in result.check("overflow").advice


def test_only_a_table_that_reaches_its_flat_ends_may_saturate(classifier):
    for form, allowed in (("Q3.5", True), ("Q1.7", False)):
        design = classifier.updated({"formats.layer1.sum": None}).updated(
            {"formats.layer1.sum": form}
        )
        assert complete(design).design.formats["layer1.sum"].allow_overflow is allowed


def test_weights_that_do_not_fit_are_counted_once(classifier):
    result = gammahw.verify(classifier.updated({"formats.layer2.weight": "Q-4.12"}))
    weights = trained("msdnn").model.arrays["layer2.weight"]
    assert result.check("overflow").value == np.count_nonzero(np.abs(weights) > 2**-5)


def test_a_narrow_word_fails_with_a_word_length_that_passes(predictor, monkeypatch):
    monkeypatch.setattr(comparison, "SHOWN_WORD_LENGTHS", (12,))
    check = gammahw.verify(predictor.updated({"formats": None, "network.bits": 4})).check(
        "accuracy"
    )
    assert check.status == "fail"
    assert check.advice.startswith("Set network.bits = 12:")


def test_training_through_the_rounding_helps_a_narrow_word():
    keys = {"network.bits": 5, "network.training.quantized_epochs": 100}
    errors = gammahw.train(gammahw.load_design(PREDICTOR).updated(keys)).data()["error_db"]
    assert errors["float"] < errors["fixed"] < errors["untuned"] - 0.5


def test_the_native_online_method_equals_numpy():
    keys = {
        "network.training.method": "online",
        "network.training.epochs": 2,
        "signal.samples": 600,
    }
    dataset = load_data(gammahw.load_design(PREDICTOR).updated(keys)).dataset
    method = native_method(dataset)
    assert method is not None
    ours, theirs = fit(dataset, method=method), fit(dataset)
    np.testing.assert_allclose(ours.train_loss, theirs.train_loss, rtol=1e-9)
    np.testing.assert_allclose(ours.validation_loss, theirs.validation_loss, rtol=1e-9)


def test_an_untrained_net_learns_as_it_runs_and_its_files_reproduce_it(tmp_path):
    first = gammahw.verify(ONLINE)
    assert first.passed and abs(first.check("adaptation").value) < 0.5
    first.save(tmp_path)
    again = gammahw.verify(tmp_path / "design.toml")
    assert again.data()["error_db"] == first.data()["error_db"]
    assert not again.data()["derived"]

    # With learning frozen from the end state, the learning datapath is the saved frozen one.

    datapath = complete(again.design.updated({"rtl.freeze": True}))
    ports = datapath.stream()
    ended = run(datapath.graph, ports).state
    state = {name: ended[name] for name in datapath.model.arrays}
    held = run(datapath.graph, ports | {"freeze": np.ones(8000)}, state=state)
    np.testing.assert_array_equal(
        gammahw.simulate(tmp_path / "learned.toml")["output"], held["output"]
    )


def test_weights_that_stall_fail_adaptation():
    coarse = {f"formats.layer{n}.{part}": "Q3.3" for n in (1, 2) for part in ("weight", "bias")}
    design = gammahw.load_design(ONLINE).updated({**coarse, "network.bits": 12})
    assert gammahw.verify(design).check("adaptation").status == "fail"


def test_an_overflow_outside_the_test_stretch_is_found_and_validation_scores_all(predictor):
    u = gammahw.simulate(predictor)["u"].copy()
    clean = u.copy()
    u[100] = 50.0
    result = gammahw.verify(predictor, u, validate=clean)
    assert "input 1 time" in result.check("overflow").detail
    assert result.check("validation").status == "pass"
    whole = np.mean((gammahw.simulate(predictor, clean)["estimate"][:-1] - clean[1:])[60:] ** 2)
    expected = 10 * np.log10(whole / clean[61:].var())
    assert result.data()["validation"]["error_db"]["fixed"] == pytest.approx(expected, abs=0.1)


def test_validation_on_data_that_float_cannot_predict_is_not_judged(predictor):
    noise = np.random.default_rng(0).normal(0, 0.1, 500)
    assert gammahw.verify(predictor, validate=noise).check("validation").status == "not-run"


def test_simulate_takes_real_units_and_continues_from_a_state(predictor):
    model, u = trained("focused").model, gammahw.simulate(predictor)["u"][:200]
    scaled = forward(model.network, model.arrays, model.input.apply(u[None, :, None]))
    estimate = gammahw.simulate(predictor, u, engine="float")["estimate"]
    np.testing.assert_allclose(
        estimate, model.target.undo(scaled.signals["output"]).ravel(), atol=1e-12
    )
    whole, start = gammahw.simulate(predictor, u), gammahw.simulate(predictor, u[:120])
    rest = gammahw.simulate(predictor, u[120:], state=start.state)
    np.testing.assert_array_equal(rest["output"], whole["output"][120:])
    batch = gammahw.simulate(predictor, np.stack([u, -u]), record=["output", "layer1.output"])
    np.testing.assert_array_equal(batch["output"][0], whole["output"])
    assert batch["layer1.output"].shape == (2, 200, 4)


def test_simulate_gives_the_decisions_that_train_scored(classifier, tmp_path, monkeypatch):
    result, trace = trained("msdnn"), gammahw.simulate(classifier)
    given = result.model.decide(trace["output"][:, trace["valid"][0] == 1])
    assert np.mean(given == result.source.dataset.test.labels) == result.data()["accuracy"]["fixed"]
    monkeypatch.setattr("gammahw.simulation.job._BLOCK_VALUES", 500)
    written = gammahw.simulate(classifier, output=tmp_path / "trace.npz")
    with np.load(tmp_path / "trace.npz") as columns:
        for name in trace:
            np.testing.assert_array_equal(columns[name], trace[name].ravel())
    assert written.overflows == {name: count.sum() for name, count in trace.overflows.items()}


def test_the_command_line_verifies_what_train_wrote(classifier, tmp_path):
    done = run_cli("verify", classifier.origin, "-o", tmp_path / "out", "--json")
    assert done.status == 0, done.stderr
    assert json.loads(done.stdout)["accuracy"] == trained("msdnn").data()["accuracy"]
    assert "Operations and storage" in (tmp_path / "out" / "report.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"adapt": None}, "run `gammahw train`"),
        ({"adapt.mu": "sign-sign"}, "adapt.mu = 'sign-sign' is for a"),
        ({"adapt.delay": 2}, "adapt.delay = 2 does not apply"),
        ({"network.kind": "msdnn", "network.order": 0}, 'only a network of kind "focused"'),
        ({"adapt.mu_min": 0.75}, "μ starts at 0.5, outside"),
        ({"adapt.weight_step": 16.0, "adapt.mu_step": 1.0}, "diverges in floating point"),
    ],
)
def test_verify_refuses_with_the_cause(changes, message):
    with pytest.raises(InputError, match=message):
        gammahw.verify(gammahw.load_design(ONLINE).updated(changes))


def test_data_that_does_not_suit_is_refused(classifier):
    data = tones()
    with pytest.raises(InputError, match="has the labels 0, 1, 2, but the data has 1, 2, 3"):
        gammahw.verify(classifier, data | {"labels": data["labels"] + 1})
    with pytest.raises(InputError, match=r"must be \(frames, 2\)"):
        gammahw.simulate(classifier, np.zeros((16, 3)))
    with pytest.raises(InputError, match="no circuit"):
        gammahw.simulate(classifier, engine="ngspice")
    with pytest.raises(InputError, match="one long signal"):
        gammahw.train({"network": {"kind": "focused"}, "adapt": {}}, data)


@pytest.mark.parametrize("smoother", ["average", "gamma"])
def test_smoothers_get_formats_that_hold(smoother):
    keys = {
        "network.smoother": smoother,
        "network.decimation": [3, 2],
        "network.activation": "relu",
    }
    design = gammahw.load_design(CLASSIFIER).updated({**keys, "network.bits": 10})
    assert gammahw.train(design, tones()).passed


@pytest.mark.long
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_fixed_point_learning_on_mackey_glass_is_within_a_decibel(seed):
    design = gammahw.load_design(CIRCUITS / "mackey-glass-online.toml")
    result = gammahw.verify(design.updated({"network.training.seed": seed}))
    errors = result.data()["error_db"]
    assert result.passed and errors["float"] < -15 and errors["fixed"] < errors["float"] + 1


def test_sequences_that_trained_the_model_never_test_it(classifier):
    grown = {name: np.concatenate([a[:3], a]) for name, a in tones().items()}
    grown["inputs"][:3] += 0.1
    before = trained("msdnn").source.dataset
    learned = {x.tobytes() for part in (before.train, before.validation) for x in part.inputs}
    drawn = load_data(classifier, grown).dataset.test.inputs
    new = sum(x.tobytes() not in learned for x in drawn)
    assert 0 < new < len(drawn) / 2

    assert gammahw.verify(classifier, grown).assessment.fixed_score.confusion.sum() == new
    brief = classifier.updated({"network.training.epochs": 1})
    again = gammahw.train(brief, grown, start=classifier.network.model)
    assert again.score.confusion.sum() == new
    assert f"{len(drawn) - new} of the test set's" in again.source.dataset.notes[-1]
    assert gammahw.verify(classifier).assessment.fixed_score.confusion.sum() == len(before.test)
    old = {"inputs": before.train.inputs, "labels": before.train.labels}
    with pytest.raises(InputError, match="was trained on all"):
        gammahw.verify(classifier, old)


def test_a_given_sqnr_limit_is_checked_and_sizes_derived_words(classifier):
    assert "sqnr" not in classifier.to_dict()["limits"]
    strict = classifier.updated({"limits.sqnr": 40})
    assert statuses(gammahw.verify(strict))["sqnr"] == "fail"
    result = gammahw.verify(without_formats(strict).updated({"network.bits": None}))
    assert statuses(result)["sqnr"] == "pass" and result.design.network.bits > 8


def test_validation_data_may_be_a_few_sequences_of_some_labels(classifier):
    few = {name: values[[1, 2, 4, 5]] for name, values in tones(9).items()}
    result = gammahw.verify(classifier, validate=few)
    assert "4 of 4 are right" in result.check("validation").detail


def test_the_plot_marks_a_design_only_at_a_length_that_its_formats_have(tmp_path):
    design = saved("msdnn", tmp_path)

    def marked(bits):
        figures = gammahw.verify(design.updated({"network.bits": bits})).figures().values()
        lines = [line for figure in figures for axes in figure.axes for line in axes.lines]
        return [line.get_xdata()[0] for line in lines if line.get_label() == "this design"]

    assert marked(design.network.bits) == [design.network.bits] and marked(3) == []


def test_an_npz_with_chosen_columns_is_the_signal_that_a_csv_is(tmp_path):
    u, d = np.random.default_rng(0).standard_normal((2, 400))
    np.savez(tmp_path / "log.npz", u=u, d=d)
    np.savetxt(tmp_path / "log.csv", np.c_[u, d], delimiter=",", header="u,d", comments="")
    design = gammahw.load_design({"network": {"kind": "focused"}})
    for name in ("log.npz", "log.csv"):
        data = load_data(design, tmp_path / name, input_column="u", desired_column="d")
        np.testing.assert_array_equal(data.record, [u, d])


def test_simulate_names_the_run_and_the_sample_that_is_not_finite(classifier):
    u = np.zeros((3, 8, classifier.network.inputs))
    u[2, 5, -1] = -np.inf
    with pytest.raises(InputError, match="u is -inf at sample 5 of run 2,"):
        gammahw.simulate(classifier, u)
    with pytest.raises(InputError, match="u is -inf at sample 5,"):
        gammahw.simulate(classifier, u[2])
    with pytest.raises(InputError, match="must hold real numbers"):
        gammahw.simulate(classifier, u[0] + 1j)
