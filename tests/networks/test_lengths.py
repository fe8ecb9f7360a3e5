"""Sequences of unequal length: each counts as it would alone, whatever form it is given in."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gammahw
from gammahw.design.model import Model, Scaling
from gammahw.networks.augment import variations
from gammahw.networks.examples import Examples
from gammahw.networks.forward import outputs
from gammahw.networks.losses import objective
from gammahw.networks.scores import decisions, score
from gammahw.networks.seen import having_seen, without_seen
from gammahw.networks.sequences import dataset_of, storable
from tests.networks.helpers import network, random_arrays

NETWORKS = [
    {"hidden": [3], "smoother": "gamma"},
    {"hidden": [3], "decimation": [3, 1], "readout": "last", "output_activation": "logistic"},
    {"kind": "focused", "order": 2, "hidden": [3]},
    {"kind": "general", "order": 1, "hidden": [2], "readout": "mean"},
]
LENGTHS = st.lists(st.integers(1, 14), min_size=2, max_size=6)


def noise(lengths, channels=2, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.normal(3, 2, (length, channels)) for length in lengths]


def padded(sequences, value, extra=0):
    rows = np.full((len(sequences), max(map(len, sequences)) + extra, sequences[0].shape[1]), value)
    for row, sequence in zip(rows, sequences, strict=True):
        row[: len(sequence)] = sequence
    return rows


def whole(keys, arrays, labels=()):
    """The data set with all of its sequences in `train`."""
    return dataset_of(network(**keys), arrays, known=labels)


def alone(sequence, stride):
    """One sequence as a batch, with the copies of its first frame that the docs describe."""
    return np.concatenate([sequence[:1]] * (-len(sequence) % stride) + [sequence])[None]


@pytest.mark.parametrize("keys", NETWORKS)
@given(lengths=LENGTHS)
def test_loss_gradients_and_labels_are_those_of_each_sequence_alone(keys, lengths):
    sequences, labels = noise(lengths), np.arange(len(lengths)) % 2
    data = whole(keys, {"inputs": sequences, "labels": labels}, ("0", "1"))
    net, arrays = data.network, random_arrays(data.network)
    singles = [
        Examples(alone(each, net.stride), labels[n, None]) for n, each in enumerate(sequences)
    ]
    losses, slopes = zip(*(objective(net, arrays, single) for single in singles), strict=True)
    loss, gradients = objective(net, arrays, data.train)
    assert loss == pytest.approx(np.mean(losses), rel=1e-12)
    for name, gradient in gradients.items():
        np.testing.assert_allclose(gradient, np.mean([s[name] for s in slopes], 0), atol=1e-12)
    model = Model(net, arrays, Scaling.identity(2), Scaling.identity(2), data.labels)
    expected = [model.decide(outputs(net, arrays, single.inputs))[0] for single in singles]
    assert list(decisions(model, outputs(net, arrays, data.train.inputs), data.train)) == expected


@pytest.mark.parametrize("kind", ["input frames", "output frames", "last frame"])
@given(lengths=LENGTHS)
def test_targets_meet_their_own_frames_in_every_form(kind, lengths):
    sequences, wanted = noise(lengths), noise(lengths, 1, seed=1)
    at_outputs = [each[::-1][::4][::-1] for each in wanted]
    if kind != "input frames":
        wanted = at_outputs = [each[-1:] if kind == "last frame" else each for each in at_outputs]
    lists = {"inputs": sequences, "targets": wanted}
    rows = {"inputs": padded(sequences, 1e9), "targets": padded(wanted, 1e9), "lengths": lengths}
    for arrays in (lists, storable(lists), rows):
        data = whole(NETWORKS[0], arrays)
        net, values = data.network, random_arrays(data.network)
        found = score(Model(net, values, Scaling.identity(2), Scaling.identity(1)), data.train)
        expected = [
            outputs(net, values, alone(sequence, 4))[0, -len(targets) :]
            for sequence, targets in zip(sequences, at_outputs, strict=True)
        ]
        np.testing.assert_array_equal(found.targets, np.concatenate(at_outputs))
        np.testing.assert_allclose(found.outputs, np.concatenate(expected), atol=1e-12)


def forms(sequences):
    lengths = np.array([len(each) for each in sequences])
    objects = np.empty(len(sequences), object)
    objects[:] = sequences
    return [
        {"inputs": sequences},
        {"x": tuple(each.tolist() for each in sequences)},
        {"inputs": objects, "lengths": lengths},
        {"inputs": np.concatenate(sequences), "lengths": lengths[:, None] + 0.0},
        {"inputs": padded(sequences, np.nan, extra=3)},
        {"inputs": padded(sequences, 0.0), "seq_lengths": lengths},
        {"x_train": padded(sequences, np.inf, extra=5), "lengths_train": lengths},
    ]


def test_every_form_gives_one_batch_and_the_scaling_of_the_frames_themselves():
    sequences = noise([5, 12, 3, 8])
    frames = np.concatenate(sequences)
    sets = [whole(NETWORKS[0], form | {"y": [0, 1, 0, 1]}) for form in forms(sequences)]
    for data in sets:
        np.testing.assert_array_equal(data.train.inputs, sets[0].train.inputs)
        assert list(data.train.lengths) == [8, 12, 4, 8]
        scaling = data.scalings()[0]
        np.testing.assert_allclose([scaling.offset, scaling.scale], [frames.mean(0), frames.std(0)])
    assert "3 to 12 frames" in sets[0].notes[0]


def test_joined_batches_are_the_batch_of_all_their_sequences():
    sequences, wanted = noise([5, 3, 12, 9]), noise([5, 3, 12, 9], 1)
    first, second, both = (
        whole(NETWORKS[0], {"inputs": sequences[part], "targets": wanted[part]}).train
        for part in (slice(2), slice(2, 4), slice(4))
    )
    joined = Examples.joined([first, second])
    np.testing.assert_array_equal(joined.inputs, both.inputs)
    np.testing.assert_array_equal(joined.targets["output"], both.targets["output"])
    np.testing.assert_array_equal(joined.spans, both.spans)


SHORT = noise([3, 5, 4])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"inputs": [each.T for each in SHORT]}, r"inputs\[1\] has the shape \(2, 5\)"),
        ({"inputs": [*SHORT[:2], []]}, r"inputs\[2\] holds no values"),
        ({"inputs": [*SHORT[:2], [[1, 2], [3]]]}, "frames of different sizes"),
        ({"inputs": [*SHORT[:2], SHORT[2] * [1, np.nan]]}, r"inputs\[2\] holds NaN"),
        ({"inputs": SHORT, "lengths": [3, 5, 3]}, "lengths differs"),
        ({"x": SHORT, "x_test": SHORT[:2], "y_test": [0]}, "in the test set, labels has"),
        ({"inputs": SHORT[:2]}, "there are 2 sequences"),
        ({"inputs": padded(SHORT, 0.0), "lengths": [3, 6, 4]}, "up to 6 frames"),
        ({"inputs": padded(SHORT, 0.0), "lengths": [3, 0, 4]}, "1 or more"),
        ({"inputs": padded(SHORT, 0.0), "lengths": [3, 4.5, 4]}, "whole number"),
        ({"inputs": padded(SHORT, 0.0)[:, ::-1], "lengths": [3, 5, 4]}, "padded at the start"),
        ({"inputs": np.concatenate(SHORT), "lengths": [3, 5, 3]}, "11 in all"),
        ({"inputs": SHORT, "y": noise([3, 4, 5], 1)}, r"targets\[1\] has 4 frames, not 5"),
        ({"inputs": [np.zeros(1 << 20)] + [np.zeros(1)] * 200, "y": [0, 1] * 100 + [0]}, "padding"),
    ],
)
def test_a_mistake_is_named(arrays, message):
    with pytest.raises(gammahw.InputError, match=message):
        whole(NETWORKS[2], {"y": [0, 1, 0]} | arrays)


def test_augmentation_draws_on_no_padding():
    batch = whole(NETWORKS[2], {"inputs": noise([40, 9, 17]), "y": [0, 1, 0]}).train
    present = batch.mask(batch.inputs)
    batch.inputs[~present] = 1e6
    epochs = variations(batch, np.random.default_rng(0))
    assert max(np.abs(next(epochs).inputs[present]).max() for _ in range(50)) < 20


def test_a_model_knows_a_sequence_again_in_a_batch_of_another_width():
    sequences = noise([5, 12, 3, 8, 6, 30])
    old, new = (
        {"x": sequences[:4], "y": [0, 1, 0, 1], "x_test": test, "y_test": [0] * len(test)}
        for test in (sequences[4:5], [sequences[0], sequences[5], sequences[2]])
    )
    first, second = (dataset_of(network(**NETWORKS[0]), arrays) for arrays in (old, new))
    model = Model(first.network, random_arrays(first.network), *first.scalings(), first.labels)
    assert list(without_seen(second, having_seen(model, first)).test.lengths) == [32]


def ramps(count):
    """Noisy ramps of 4 to 24 frames, labelled by whether they rise."""
    rng, rising = np.random.default_rng(1), np.arange(count) % 2
    lines = [np.linspace(-1, 1, rng.integers(4, 25)) * (2 * up - 1) for up in rising]
    return [line + rng.normal(0, 0.15, len(line)) for line in lines], rising


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    (sequences, labels), folder = ramps(120), tmp_path_factory.mktemp("ramps")
    data = {"x": sequences[:90], "y": labels[:90], "x_test": sequences[90:], "y_test": labels[90:]}
    design = {"network": {"hidden": [4], "bits": 6, "training": {"epochs": 60, "rate": 0.03}}}
    result = gammahw.train(design, data)
    result.save(folder)
    return result, folder, [alone(each[:, None], 4) for each in sequences]


def test_train_learns_and_its_saved_design_repeats_the_run(trained):
    result, folder, _ = trained
    assert result.score.accuracy > 0.9
    again = gammahw.train(folder / "design.toml").model
    for name, values in result.model.arrays.items():
        np.testing.assert_array_equal(again.arrays[name], values)


def test_verify_counts_the_peaks_overflows_and_labels_of_each_sequence_alone(trained):
    result, folder, singles = trained
    design = gammahw.load_design(folder / "learned.toml").updated({"formats.layer1.sum": "Q1.4"})
    traces = [gammahw.simulate(design, each[0, :, 0]) for each in singles]
    data = gammahw.verify(design).data()
    for name in ("layer1.sum", "layer2.output"):
        assert data["formats"][name]["overflows"] == sum(t.overflows[name] for t in traces)
        assert data["formats"][name]["peak"] == max(t.peaks[name] for t in traces)
    assert data["formats"]["layer1.sum"]["overflows"] > 0
    labels = [result.model.decide(trace["output"][3::4]) for trace in traces[90:]]
    assert data["accuracy"]["fixed"] == np.mean(labels == np.arange(30) % 2)


def test_simulate_gives_no_value_for_padding(trained, tmp_path):
    _, folder, singles = trained
    design = gammahw.load_design(folder / "learned.toml")
    expected = [gammahw.simulate(design, each[0, :, 0])["output0"] for each in singles[90:]]
    batch = gammahw.simulate(design)
    rows = padded([each[:, None] for each in expected], np.nan)[..., 0]
    np.testing.assert_array_equal(batch["output0"], rows)
    np.testing.assert_array_equal(np.isnan(batch["u"]), np.isnan(rows))
    listed = [each[0, :, 0] for each in singles[90:]]
    np.testing.assert_array_equal(gammahw.simulate(design, listed)["output0"], rows)
    with pytest.raises(gammahw.InputError, match="u has rows of different lengths"):
        gammahw.simulate({"filter": {"order": 1}}, listed)
    gammahw.simulate(design, output=tmp_path / "trace.npz")
    with np.load(tmp_path / "trace.npz") as written:
        np.testing.assert_array_equal(written["output0"], np.concatenate(expected))
        assert list(np.bincount(written["sequence"].astype(int))) == list(map(len, expected))


@pytest.mark.long
def test_optimize_keeps_the_accuracy(trained):
    result = gammahw.optimize(trained[1] / "learned.toml", levels=[1])
    assert result.check("test").status == "pass"
    assert gammahw.verify(result.design).data()["accuracy"]["fixed"] >= trained[0].score.accuracy
