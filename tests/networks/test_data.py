"""Folders of WAVs, NPZ files and signals as data sets, and the model's file."""

import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from gammahw import InputError
from gammahw.design.model import Model, Scaling, load_model, model_of
from gammahw.design.training import FrontEnd
from gammahw.networks.forward import outputs
from gammahw.networks.front_end import log_mel
from gammahw.networks.recordings import load_recordings
from gammahw.networks.sequences import dataset_of, load_sequences
from gammahw.networks.series import dataset_of_signal, in_windows
from tests.networks.helpers import network, ramps, random_arrays, sweep, write_sweeps

NET = network(hidden=[3, 3])
X, Y = ramps()
SETTINGS = FrontEnd(sample_rate=8000)


@pytest.mark.parametrize("band", [1, 8, 15])
@pytest.mark.parametrize("rate", [8000, 44100])
def test_a_tone_lands_in_its_mel_band(band, rate):
    mel = (band + 1) / 17 * 2595 * np.log10(1 + 4000 / 700)
    tone = np.sin(2 * np.pi * 700 * (10 ** (mel / 2595) - 1) * np.arange(rate // 2) / rate)
    assert (log_mel(tone, rate, SETTINGS).argmax(axis=1) == band).all()


def test_frames_do_not_depend_on_gain_offset_channels_or_silence():
    sound = sweep(True, np.random.default_rng(0))
    sound -= sound.mean()
    expected = log_mel(sound, 8000, SETTINGS)
    for same in (0.01 * sound + 0.3, np.c_[sound, -sound], np.pad(sound, 64 * 50)):
        np.testing.assert_allclose(log_mel(same, 8000, SETTINGS), expected, atol=1e-6)


@given(length=st.integers(1, 600), hop=st.sampled_from([None, 0.01]), level=st.sampled_from([0, 1]))
def test_any_short_or_silent_recording_gives_finite_frames(length, hop, level):
    frames = log_mel(level * np.sin(np.arange(length)), 8000, FrontEnd(hop=hop))
    assert frames.shape == (64, 16)
    assert frames.min() >= -60 and frames.max() < 1e-3


def test_a_folder_as_people_keep_it(tmp_path):
    clean = write_sweeps(tmp_path / "clean" / "train", 4).parent
    write_sweeps(clean / "test", 2, seed=1)
    messy = shutil.copytree(clean, tmp_path / "messy")
    (messy / "train").rename(messy / "Train")
    (messy / "Train/up/0.wav").rename(messy / "Train/up/0.WAV")
    for name in ("README.txt", "Train/.DS_Store", "Train/up/._1.wav", "test/up/Thumbs.db"):
        (messy / name).write_text("not sound")
    (messy / "Train/empty").mkdir()
    first, second = load_recordings(NET, clean), load_recordings(NET, messy)
    assert second.labels == ("down", "up")
    assert second.sizes() == {"train": 6, "validation": 2, "test": 4}
    np.testing.assert_array_equal(first.train.inputs, second.train.inputs)


def test_a_label_may_be_called_train(tmp_path):
    assert load_recordings(NET, write_sweeps(tmp_path, 3, labels=("car", "train"))).labels == (
        "car",
        "train",
    )


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda f: shutil.rmtree(f / "train/up"), "1 label"),
        (lambda f: shutil.rmtree(f / "train"), "holds the folders test"),
        (lambda f: (f / "test/up").rename(f / "test/Up"), "has the label 'Up', but train has not"),
        (lambda f: shutil.copy(f / "test/up/0.wav", f), "is in no label's folder"),
        (lambda f: (f / "train/up/0.wav").unlink(), "'up' has 1 training examples"),
        (lambda f: (f / "train/up/0.wav").write_text("text"), r"up/0\.wav.*not a readable WAV"),
        (lambda f: (p := f / "test/up/0.wav").write_bytes(p.read_bytes()[:900]), "truncated"),
        (lambda f: soundfile.write(f / "test/up/0.wav", np.ones(99), 4000), "4000 Hz is below"),
    ],
)
def test_a_bad_folder_is_refused(tmp_path, spoil, message):
    for part in ("train", "test"):
        write_sweeps(tmp_path / part, 2)
    spoil(tmp_path)
    with pytest.raises(InputError, match=message):
        load_recordings(NET, tmp_path)


def test_parts_are_disjoint_and_the_test_set_is_the_same_for_every_seed():
    data = dataset_of(NET, {"inputs": X, "labels": Y})
    firsts = [part.inputs[:, 0, 0] for part in (data.train, data.validation, data.test)]
    assert sorted(np.concatenate(firsts)) == sorted(X[:, 0, 0])
    assert np.bincount(data.test.labels).tolist() == [6, 6]
    other = dataset_of(network(hidden=[3, 3], training={"seed": 2}), {"inputs": X, "labels": Y})
    np.testing.assert_array_equal(other.test.inputs, data.test.inputs)
    assert not np.array_equal(other.validation.inputs, data.validation.inputs)


@pytest.mark.parametrize(
    "arrays",
    [
        {"X": X, "y": Y},
        {"x_train": X, "y_train": Y[:, None].astype(np.uint8)},
        {"sequences": X, "Labels": Y.astype(float), "comment": np.array("spare")},
        {"inputs": X, "labels": np.eye(2)[Y]},
        {"inputs": X, "labels": Y.astype("S")},
    ],
)
def test_usual_names_and_forms_of_labels(arrays):
    data, expected = dataset_of(NET, arrays), dataset_of(NET, {"inputs": X, "labels": Y})
    assert data.labels == ("0", "1")
    np.testing.assert_array_equal(data.train.labels, expected.train.labels)


def test_no_last_frame_is_dropped_and_targets_follow_the_decimation():
    times = np.tile(np.arange(10.0), (5, 1))
    net = network(hidden=[1])
    data = dataset_of(net, {"inputs": times, "targets": times, "layer1_targets": times})
    assert data.test.inputs.ravel().tolist() == [0, 0, *range(10)]
    assert data.test.targets["output"].ravel().tolist() == [1, 5, 9]
    np.testing.assert_equal(data.test.targets["layer1.output"].ravel(), [np.nan, 1, 3, 5, 7, 9])
    last = dataset_of(net, {"inputs": times, "targets": np.full(5, 7.0)})
    np.testing.assert_equal(last.test.targets["output"].ravel(), [np.nan, np.nan, 7])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": X, "b": Y}, "the arrays are a, b: name them inputs"),
        ({"inputs": X, "labels": Y[:-1]}, "there are 60 sequences"),
        ({"inputs": X, "labels": Y + 0.5}, "whole numbers or text"),
        ({"inputs": X, "labels": 0 * Y}, "every sequence has the label"),
        ({"inputs": np.where(X > 6, np.nan, X), "labels": Y}, r"inputs\[\d+\] holds NaN"),
        ({"inputs": X + 0j, "labels": Y}, "real numbers"),
        ({"inputs": X, "x": X, "labels": Y}, "two arrays"),
        ({"inputs": X, "labels": Y, "test_inputs": X}, "the test set has"),
        ({"inputs": X, "labels": Y, "x_test": X, "y_test": Y + 1}, "'2' is held out"),
        ({"inputs": X, "targets": X[:, :5]}, "targets should have 1, 1 or 8 frames"),
        ({"inputs": X, "labels": Y, "layer3_targets": X}, "no such hidden layer"),
        ({"inputs": np.array([[1], [1, 2]], dtype=object), "labels": Y}, "Python objects"),
    ],
)
def test_a_bad_npz_is_refused(tmp_path, arrays, message):
    np.savez(tmp_path / "data.npz", **arrays)
    with pytest.raises(InputError, match=message):
        load_sequences(NET, tmp_path / "data.npz")


def test_no_target_of_a_signal_is_a_sample_of_a_later_part():
    u = np.arange(1000.0)
    data = dataset_of_signal(network(kind="focused"), u, u + 6, horizon=6)
    train, validation, test = (
        p.targets["output"] for p in (data.train, data.validation, data.test)
    )
    assert np.nanmax(train) < np.nanmin(validation) - 6
    assert np.nanmax(validation) < np.nanmin(test) - 6 == 800
    with pytest.raises(InputError, match="50 samples are too few"):
        dataset_of_signal(network(kind="focused"), u[:50], u[:50])


@pytest.mark.parametrize("keys", [{"kind": "focused"}, {"hidden": [2], "fan_in": 3}])
def test_windows_give_the_errors_of_the_whole_stretch(keys):
    u = np.random.default_rng(0).normal(size=1501)
    data = dataset_of_signal(network(**keys), u, u[::-1])
    net, errors = data.network, []
    for part in (data.train, in_windows(net, data.train)):
        error = outputs(net, random_arrays(net), part.inputs) - part.targets["output"]
        errors.append(error[np.isfinite(error)])
    np.testing.assert_allclose(*errors, atol=1e-9)


@pytest.fixture
def model():
    net = network(inputs=2, hidden=[3], outputs=2, smoother="gamma", front_end={"bands": 2})
    scaling = Scaling(np.array([1.0, 2.0]), np.array([3.0, 4.0]))
    return Model(net, random_arrays(net), scaling, Scaling.identity(2), ("nein", "ja ✓"))


def test_a_model_comes_back_from_its_file(tmp_path, model):
    back = load_model(model.save(tmp_path / "model.npz"))
    assert (back.network, back.labels) == (model.network, model.labels)
    np.testing.assert_equal(dict(back.arrays), model.arrays)
    np.testing.assert_equal(back.input.apply([4, 10]), [1, 2])


def test_a_wrong_or_damaged_model_is_refused(tmp_path, model):
    path = model.save(tmp_path / "model.npz")
    with pytest.raises(InputError, match=r"network\.activation is 'relu'.*trained with 'tanh'"):
        model_of(model.network.changed(activation="relu"), path)
    with pytest.raises(InputError, match="no trained model"):
        model_of(model.network)
    with np.load(path) as archive:
        entries = dict(archive)
    newer = json.dumps(json.loads(str(entries["header"])) | {"version": 2})
    for change, message in [
        ({"header": newer}, "version 1, not 2"),
        ({"header": "[]"}, "not a model"),
        ({"layer1.bias": np.zeros(4)}, r"layer1\.bias should have the shape \(3,\)"),
        ({"layer1.bias": np.full(3, np.nan)}, "not finite"),
        ({"layer1.mu": np.full(3, 2.0)}, "outside 0 < μ < 2"),
    ]:
        np.savez(path, **entries | change)
        with pytest.raises(InputError, match=message):
            load_model(path)
    path.write_bytes(model.to_bytes()[:500])
    with pytest.raises(InputError, match="not a readable NPZ"):
        load_model(path)


def test_the_example_script_makes_the_official_split(tmp_path):
    arrange = runpy.run_path(str(Path(__file__).parents[2] / "examples/arrange_digits.py"))[
        "arrange"
    ]
    (source := tmp_path / "recordings").mkdir()
    for name in ("3_a_4.wav", "3_a_5.wav", "7_b_40.wav", "notes.wav"):
        (source / name).write_text(name)
    archive = Path(shutil.make_archive(tmp_path / "all", "gztar", source))
    for place, target in ((source, tmp_path / "first"), (archive, tmp_path / "second")):
        arrange(place, target)
        found = sorted(path.relative_to(target).as_posix() for path in target.rglob("*.wav"))
        assert found == ["test/3/3_a_4.wav", "train/3/3_a_5.wav", "train/7/7_b_40.wav"]
    with pytest.raises(InputError, match="not empty"):
        arrange(source, target)


def test_arrays_name_their_part_as_folders_do():
    given = {"training_x": X, "training_y": Y, "testing_x": X[:5], "testing_y": Y[:5]}
    np.testing.assert_array_equal(dataset_of(NET, given).test.labels, Y[:5])
