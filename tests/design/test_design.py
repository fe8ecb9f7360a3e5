"""Reading, changing and saving designs."""

import contextlib
import pickle
import random
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import gammahw
from gammahw.design.values import parse_si, show_si
from gammahw.errors import InputError
from tests.engines.helpers import VECTORS, designs


def read(tmp_path, text):
    (tmp_path / "design.toml").write_text(text, encoding="utf-8")
    return gammahw.load_design(tmp_path / "design.toml")


@given(designs)
def test_a_design_survives_saving_and_pickling(tmp_path_factory, design):
    design = design.updated({"adapt.mu_step": 2.0**-15})
    path = gammahw.save_design(design, tmp_path_factory.getbasetemp() / "saved.toml")
    assert gammahw.load_design(path) == pickle.loads(pickle.dumps(design)) == design
    assert hash(gammahw.load_design(path)) == hash(design)


def test_letter_case_and_a_byte_order_mark_change_nothing(tmp_path):
    clean = (
        '[filter]\norder = 3\n[adapt]\nmu = "sign-error"\nmu_step = 0.5\n[formats]\ntap = "Q1.15"'
    )
    typed = '\ufeff[Filter]\r\nORDER = 3\n[Adapt]\nMu = "Sign_Error"\nmu-step = "2^-1"\n'
    typed += '[FORMATS]\nTap = "q15"'
    assert read(tmp_path, typed) == read(tmp_path, clean)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", r"either \[filter\]"),
        ("[filter]", "filter.order: this key is needed"),
        ("[filtre]\norder = 3", "unknown key 'filtre': did you mean 'filter'"),
        ("[filter]\norder = true", "expected a number, not true"),
        ("[filter]\norder = 2.5", "filter.order: should be a valid integer"),
        ("[filter]\norder = 100000", "less than or equal to 256"),
        ("[filter]\norder = 2\nmu = 2", "filter.mu: should be less than 2"),
        ("[filter]\norder = 2\nmu = nan", "filter.mu: should be"),
        ("[filter]\norder = 2\nmu = 0,5", "not valid TOML.*line 3.*mu = 0,5.*take a point"),
        ("[filter]\norder = 2\nmu = 0.5\ndepth = 1", "mu or depth, not both"),
        ("[filter]\norder = 2\nweights = [1, 2]", "takes 3 weights, w0 to w2, not 2"),
        ("[filter]\norder = 2\nOrder = 3", "'order' is given twice"),
        ("[filter]\norder = 2\n[adapt]\nmu_step = 0.1", "the nearest are 0.0625 and 0.125"),
        ("[filter]\norder = 2\nmu = 0.5\n[adapt]\nmu_max = 0.4", "starts above adapt.mu_max"),
        ('[filter]\norder = 2\n[formats]\ntap = "Q1.15junk"', "'Q1.15junk' is not a format"),
        ('[filter]\norder = 2\n[formats]\ntap = "Q2.31"', "33 bits"),
        ('[filter]\norder = 2\n[formats]\ntaps = "Q1.15"', "did you mean 'tap'"),
        ('[filter]\norder = 2\n[formats]\nrounding = "trunc"', "write floor or toward-zero"),
        ('[filter]\norder = 2\n[formats]\nroundng = "floor"', "did you mean 'rounding'"),
        ('[filter]\norder = 2\n[formats]\nmu = { rouding = "floor" }', "did you mean 'rounding'"),
        ("version = 2\n[filter]\norder = 2", "reads version 1, not 2"),
    ],
)
def test_a_bad_design_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_a_damaged_file_loads_or_gets_an_input_error(tmp_path):
    chance, loaded = random.Random(1), 0
    lines = (VECTORS / "tap-delay.toml").read_text().splitlines()
    values = [
        "-1",
        "inf",
        "1e999",
        "true",
        '""',
        "[]",
        "{}",
        "[[1]]",
        "{ a = 1 }",
        "2020-01-01",
        "1",
    ]
    for _ in range(600):
        damaged = list(lines)
        at = chance.randrange(len(lines))
        damaged[at] = f"{damaged[at].split('=')[0]} = {chance.choice(values)}"
        with contextlib.suppress(InputError):
            loaded += bool(read(tmp_path, "\n".join(damaged)))
    assert 0 < loaded < 600


def test_updating_a_format_keeps_its_modes():
    design = gammahw.load_design(VECTORS / "tap-delay.toml")
    changed = design.updated({"formats.tap": "Q2.9", "formats.output.rounding": "floor"})
    assert (str(changed.formats["tap"].format), changed.formats["tap"].rounding) == (
        "Q2.9",
        "toward-zero",
    )
    assert (str(changed.formats["output"].format), changed.formats["output"].rounding) == (
        "Q1.15",
        "floor",
    )
    assert design.updated({"formats.tap": None}).formats["tap"].format is None


@pytest.mark.parametrize(
    ("text", "value"),
    [("10n", 1e-8), ("4.7μF", 4.7e-6), ("4.7 µ", 4.7e-6), ("4k7", 4700), ("1M", 1e6), ("1m", 1e-3),
     ("1Meg", 1e6), ("48 kHz", 48000), ("10ms", 0.01), ("1e-3", 0.001), ("2R2", 2.2)],
)  # fmt: skip
def test_si_spellings(text, value):
    assert parse_si(text) == value


@given(st.floats(1e-15, 1e14))
def test_a_shown_value_reads_back_to_four_digits(value):
    assert parse_si(show_si(value, "Hz")) == pytest.approx(value, rel=6e-4)


@given(st.text("0123456789.,eE+-kMmunRF \n", max_size=8))
def test_any_text_is_a_number_or_a_clear_error(text):
    try:
        assert isinstance(parse_si(text), float)
    except InputError as error:
        assert "is not a number" in str(error)


def test_a_step_of_zero_is_told_the_range_of_steps():
    with pytest.raises(InputError, match=r"adapt.mu_step: .* from 2\^-100 to 2\^100, not 0$"):
        gammahw.load_design({"filter": {"order": 2}, "adapt": {"mu_step": 0}})


def test_a_saved_path_is_relative_only_if_it_shares_a_folder_with_the_design(tmp_path):
    far = Path(tmp_path.anchor, "recordings", "d.wav")
    signal = {"source": tmp_path / "u.wav", "desired": far}
    design = gammahw.load_design({"filter": {"order": 2}, "signal": signal})
    saved = tomllib.loads(gammahw.save_design(design, tmp_path / "out/design.toml").read_text())
    assert saved["signal"] == {"source": "../u.wav", "desired": far.as_posix()}
