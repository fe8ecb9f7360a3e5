"""`sweep` on networks."""

import numpy as np
import pytest

import gammahw
from gammahw.signals.stimulus import load_stimulus
from gammahw.studies.networks.formats import without_formats
from tests.datapaths.helpers import ONLINE, saved


def test_a_classifiers_accuracy_at_each_word_length_is_that_of_verify(tmp_path):
    design = saved("msdnn", tmp_path)
    table = gammahw.sweep(design, {"network.bits": [3, 8]}, output=tmp_path / "sweep")
    lengths = gammahw.verify(design).assessment.word_lengths
    assert table["accuracy"].tolist() == pytest.approx([lengths[3].accuracy, lengths[8].accuracy])
    assert table["loss_db"][0] > 0.5 > table["loss_db"][1] and table["area"][0] < table["area"][1]
    assert gammahw.verify(tmp_path / "sweep/design.toml").passed
    assert gammahw.sweep(design, {"network.bits": [3, 8]}, output=tmp_path / "sweep").resumed == 2


def test_a_net_that_learns_is_swept_over_its_steps_and_signals():
    verified = gammahw.verify(ONLINE)
    own = verified.design.adapt.weight_step
    grid = {"adapt.weight_step": [own, own / 256], "signal.samples": [8000, 6000]}
    table = gammahw.sweep(ONLINE, grid)
    assert table["fixed_db"][0] == pytest.approx(verified.data()["error_db"]["fixed"], abs=0.1)
    assert len(set(table["fixed_db"])) == 4 and min(table["loss_db"][2:]) > 3


@pytest.mark.parametrize(
    ("grid", "message"),
    [({"network.hidden": [4]}, "cannot train"), ({"signal.seed": [1, 2]}, "set of sequences")],
)
def test_what_a_sweep_cannot_change_is_refused(grid, message, tmp_path):
    with pytest.raises(gammahw.InputError, match=message):
        gammahw.sweep(saved("msdnn", tmp_path), grid)


def test_a_store_is_not_resumed_for_another_word_length(tmp_path):
    bare, grid = without_formats(saved("msdnn", tmp_path)), {"formats.rounding": ["floor"]}
    gammahw.sweep(bare.updated({"network.bits": 8}), grid, output=tmp_path / "sweep")
    with pytest.raises(gammahw.InputError, match="another design"):
        gammahw.sweep(bare.updated({"network.bits": 3}), grid, output=tmp_path / "sweep")


def test_one_frame_that_swamps_a_nets_error_hides_no_more_loss_than_in_verify(tmp_path):
    design = without_formats(saved("focused", tmp_path)).updated({"network.bits": 4})
    u = load_stimulus({"filter": {"order": 1}, "signal": design.to_dict()["signal"]}).u
    d = np.roll(u, -1)
    d[-40] += 8 * u.std()
    design = design.updated({"signal": {}})
    table = gammahw.sweep(design, {"network.bits": [4]}, u, d)
    expected = gammahw.verify(design, u, d).check("accuracy").value
    assert table["loss_db"][0] == pytest.approx(expected, abs=0.05)
    assert expected > table["fixed_db"][0] - table["float_db"][0] + 3
