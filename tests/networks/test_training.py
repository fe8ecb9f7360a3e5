"""`fit` and `gammahw train`."""

import importlib
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.signal import lfilter

import gammahw
from gammahw import InputError, load_design
from gammahw.design.model import load_model, model_of
from gammahw.graph.formats import Format
from gammahw.networks.fit import fit, has_risen
from gammahw.networks.losses import objective
from gammahw.networks.scores import score
from gammahw.networks.sequences import dataset_of
from gammahw.networks.series import dataset_of_signal
from gammahw.networks.smoothing import roughness
from tests.cli.helpers import run_cli
from tests.networks.helpers import network, ramps, write_sweeps

ROOT = Path(__file__).parents[2]
X, Y = ramps()
SMALL = {"network": {"hidden": [3, 3], "training": {"epochs": 60, "rate": 0.03}}}


def labelled(y=Y, **training):
    return dataset_of(network(hidden=[3, 3], training=training), {"inputs": X, "labels": y})


def plant(kind="focused", samples=1500, **training):
    u = np.random.default_rng(0).normal(size=samples)
    net = network(kind=kind, hidden=[], order=1, mu=0.6, training=training)
    return dataset_of_signal(net, u, 3 + 2 * lfilter([0, 0.25], [1, -0.75], u))


@pytest.mark.parametrize(
    "training",
    [
        {"method": "lbfgs"},
        {"method": "adam", "batch": 8, "rate": 0.05, "epochs": 40},
        {"method": "sgd", "batch": 2, "rate": 0.1, "epochs": 30, "stop_after": 0},
        {"method": "online", "epochs": 4, "rate": 2.0**-6},
    ],
)
def test_every_method_finds_the_plants_mu(training):
    data = plant(**training)
    model = fit(data).model
    assert model.arrays["memory.mu"][0] == pytest.approx(0.25, abs=0.01)
    assert score(model, data.test).error_db < -30


def test_a_general_net_learns_too():
    data = plant("general", 600, epochs=3, starts=1)
    assert score(fit(data).model, data.test).error_db < -30


def test_mu_stays_within_its_limits_or_where_it_is_held():
    assert fit(plant(mu_min=0.4)).model.arrays["memory.mu"] == 0.4
    assert fit(plant(learn_mu=False)).model.arrays["memory.mu"] == 0.6
    with pytest.raises(InputError, match=r"network\.mu = 0\.6 starts outside"):
        fit(plant(mu_max=0.5))


def test_training_is_seeded_and_blind_to_the_test_set():
    data = labelled(epochs=5)
    first = fit(data).model
    spoiled = replace(data.test, inputs=np.full_like(data.test.inputs, np.nan))
    assert fit(replace(data, test=spoiled)).model.to_bytes() == first.to_bytes()
    assert fit(labelled(epochs=5, seed=2)).model.to_bytes() != first.to_bytes()
    np.testing.assert_allclose(first.input.offset, data.train.inputs.mean(axis=(0, 1)))


def test_it_stops_after_four_rises_and_keeps_the_best():
    assert has_risen([5, 1, 2, 3, 4, 5], 4)
    assert not has_risen([1, 2, 3, 3, 4], 4)
    data = labelled(np.random.default_rng(1).integers(2, size=60), method="sgd", epochs=2000)
    found = fit(data)
    losses, model = found.validation_loss, found.model
    assert "rose in 4 epochs" in found.ending and len(losses) < 2000
    kept = objective(model.network, model.arrays, data.validation.scaled(model.input, model.target))
    assert kept[0] == pytest.approx(min(losses)) and min(losses) < losses[-1]


def test_a_rate_that_blows_up_is_named():
    with pytest.raises(InputError, match=r"lower network\.training\.rate"):
        fit(plant(method="sgd", rate=1e6, batch=1))


@pytest.mark.parametrize("rule", ["gradient", "printed"])
def test_smoothing_brings_neighbouring_weights_together(rule):
    plain, smooth = (
        fit(labelled(epochs=40, smoothing=gain, smoothing_rule=rule)).model for gain in (0, 0.1)
    )
    assert roughness(smooth.arrays["layer1.weight"]) < roughness(plain.arrays["layer1.weight"]) / 2


def test_training_that_sees_the_rounding_wins_back_loss():
    data = labelled(epochs=60, rate=0.03, quantized_epochs=150)
    formats = {f"layer{n}.{name}": Format(1, 1) for n in (1, 2) for name in ("weight", "output")}
    start = fit(data)
    tuned = fit(data, start=start.model, formats=formats)
    assert tuned.validation_loss[0] > 1.1 * min(start.validation_loss)
    assert min(tuned.validation_loss) < 0.9 * tuned.validation_loss[0]


def test_the_error_is_relative_to_the_best_constant():
    data = plant(epochs=1)
    model, targets = fit(data).model, data.test.targets["output"]
    constant = model.target.apply(np.full_like(targets, np.nanmean(targets)))
    assert score(model, data.test, constant).error_db == pytest.approx(0, abs=1e-9)
    assert score(model, data.test, constant * np.nan).error_db == np.inf


def test_labels_that_cannot_be_learned_fail_the_check():
    noise = np.random.default_rng(0).normal(size=(400, 8))
    result = gammahw.train(SMALL, {"inputs": noise, "labels": np.arange(400) % 2})
    assert result.check("learning").status == "fail" and not result.passed


def test_a_folder_trains_and_its_saved_design_repeats_the_run(tmp_path):
    data, out = tmp_path / "data", tmp_path / "out"
    write_sweeps(data / "train", 12, labels=("<b>down", "up"))
    write_sweeps(data / "test", 6, seed=1, labels=("<b>down", "up"))
    design = load_design(ROOT / "circuits/digits.toml").updated({"network.training.epochs": 30})
    path = gammahw.save_design(design, tmp_path / "sweeps.toml")
    status, stdout, _ = run_cli("train", path, "--input", data, "-o", out, "--json")
    report = json.loads(stdout)
    assert (status, report["accuracy"]["float"]) == (0, 1.0)
    assert report["confusion"]["float"] == [[6, 0], [0, 6]]
    assert "<b>down" not in (out / "report.html").read_text(encoding="utf-8")
    assert not list(out.glob("checkpoint*"))
    saved = model_of(load_design(out / "learned.toml").network)
    assert gammahw.train(out / "design.toml").model.to_bytes() == saved.to_bytes()
    assert "is an input" in run_cli("train", path, "--start", out / "model.npz", "-o", out).stderr


@pytest.mark.parametrize("data", [{"inputs": X, "labels": Y}, np.sin(np.arange(900) / 9)])
def test_arrays_are_saved_beside_the_design(tmp_path, data):
    result = gammahw.train(SMALL, data)
    assert result.check("learning").status == "pass"
    result.save(tmp_path)
    assert gammahw.train(tmp_path / "design.toml").model.to_bytes() == result.model.to_bytes()


def test_an_interrupted_run_keeps_its_best_and_harms_nothing(tmp_path, monkeypatch):
    np.savez(tmp_path / "data.npz", inputs=X, labels=Y)
    design, out = gammahw.save_design(load_design(SMALL), tmp_path / "net.toml"), tmp_path / "out"
    out.mkdir()
    for name in ("model.npz", "checkpoint.npz"):
        (out / name).write_text("earlier")
    bests = []

    def interrupted(data, on_best, **options):
        def watch(model):
            on_best(model)
            bests.append(model)
            if len(bests) == 5:
                raise KeyboardInterrupt

        return fit(data, on_best=watch, **options)

    with monkeypatch.context() as patch:
        patch.setattr(importlib.import_module("gammahw.commands.train"), "fit", interrupted)
        options = "--input", tmp_path / "data.npz", "-o", out, "--force"
        status, _, stderr = run_cli("train", design, *options)
    assert status == 130 and "checkpoint-2.npz" in stderr
    assert {(out / name).read_text() for name in ("model.npz", "checkpoint.npz")} == {"earlier"}
    kept = load_model(out / "checkpoint-2.npz")
    assert kept.seen.size and kept.to_bytes() == replace(bests[-1], seen=kept.seen).to_bytes()
    more = gammahw.train(design, tmp_path / "data.npz", start=out / "checkpoint-2.npz")
    fresh = gammahw.train(design, tmp_path / "data.npz")
    assert more.fit.validation_loss[0] in fresh.fit.validation_loss[1:]


@pytest.mark.parametrize(
    ("design", "input", "message"),
    [
        ({"filter": {"order": 2}}, None, r"needs a design with \[network\]"),
        (ROOT / "circuits/digits.toml", None, "give --input a folder"),
        (SMALL, None, "nothing to train on"),
        (SMALL, "missing", "no such file or folder"),
        ({"network": {"outputs": 3}}, {"x": X, "y": Y}, "outputs is 3, but the data has 2"),
        ({"network": {"training": {"method": "online"}}}, {"x": X, "y": Y}, "for a focused net"),
        (SMALL, np.ones(900), "constant"),
    ],
)
def test_bad_jobs_are_refused(design, input, message):
    with pytest.raises(InputError, match=message):
        gammahw.train(design, input)


@pytest.mark.long
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_the_gamma_net_beats_the_delay_line_on_mackey_glass(seed):
    result = gammahw.train(ROOT / "circuits/mackey-glass.toml", seed=seed)
    assert result.score.error_db < result.delay_line.score.error_db
