"""Vendors' model files."""

import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

import gammahw
from gammahw.analog.spice.library import read_library
from tests.analog.helpers import VENDOR, VENDOR_PINS, design, run_plain

AMP = {"amp/x": ("out", "minus", "plus", "top", "bottom"), "helper": ("a", "b")}


def with_vendor(path, **keys):
    return design(1, topology="opamp", opamp={"model": path, "pins": VENDOR_PINS, **keys})


@pytest.mark.parametrize(
    "data",
    [
        VENDOR.encode(),
        VENDOR.encode("utf-8-sig"),
        VENDOR.replace("\n", "\r\n").encode("latin-1") + b"\x1a",
        VENDOR.replace("\n", "\r").lower().encode("latin-1"),
        VENDOR.replace(" ", "\t").replace("\n", " ; note\n\n  ").encode(),
        VENDOR.replace("out Helper", "out Helper ; the output of Amp/X").encode(),
        VENDOR.replace("out Helper", "out\n* a remark\n+ Helper").encode(),
        VENDOR.replace("+ top bottom", "* a remark\n+ top bottom PARAMS: a = 1").encode(),
    ],
)
def test_a_file_reads_alike_however_it_was_saved(data, tmp_path):
    (tmp_path / "a.lib").write_bytes(data)
    library = read_library(tmp_path / "a.lib")
    assert library.subcircuits == AMP
    assert library.find(None, "name") == "amp/x"


def test_includes_and_sections_are_gathered_into_one_file(tmp_path):
    (folder := tmp_path / "Modèles PDK").mkdir()
    (folder / "Amp é.lib").write_text(VENDOR + ".tran 1 2\n+ 3\n", encoding="utf-8")
    corners = '.lib slow\n.subckt no a\n.ends\n.endl\n.lib TT\n.include "Amp é.lib"\n.endl\n'
    (folder / "corners.lib").write_text(corners, encoding="utf-8")
    (tmp_path / "top.lib").write_text(".lib 'Modèles PDK/corners.lib' tt\n", encoding="utf-8")
    assert read_library(tmp_path / "top.lib").subcircuits == AMP
    deck = tmp_path / "Out É" / "deck.cir"
    gammahw.netlist(with_vendor(tmp_path / "top.lib"), analysis="ac", output=deck)
    assert run_plain(deck)["gain_x1"] == pytest.approx(1, abs=1e-3)
    with pytest.raises(gammahw.InputError, match="is an input"):
        gammahw.netlist(with_vendor(tmp_path / "top.lib"), output=folder / "corners.lib")


def test_a_pspice_model_is_read_as_one_or_not_at_all(tmp_path, each_ngspice):
    limited = "G1 0 pole VALUE={LIMIT(V(plus,minus)*1m, -1m, 1m)}"
    (path := tmp_path / "a.lib").write_bytes(
        VENDOR.replace("G1 0 pole plus minus 1m", limited).encode()
    )
    deck = gammahw.netlist(with_vendor(path), analysis="ac", output=tmp_path / "a.cir")
    assert run_plain(tmp_path / "a.cir", *deck.flags)["gain_x1"] == pytest.approx(1, abs=1e-3)
    plain = subprocess.run(["ngspice", "-b", "-n", tmp_path / "a.cir"], capture_output=True)
    assert plain.returncode == 1
    assert b"the models need -D ngbehavior=ps" in plain.stdout


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        (VENDOR + " .CONTROL\necho hello\n.endc\n", {}, "line 16: a model may hold no commands"),
        (VENDOR + "*# echo hello\n", {}, "may hold no commands"),
        (".include a.lib\n", {}, "includes itself"),
        (".include b.lib\n", {}, "cannot read .*b.lib"),
        (".lib a.lib ff\n", {}, "has no section"),
        ("$CDNENCSTART\n", {}, "holds no .subckt"),
        ("a\0\1b", {}, "not text"),
        (VENDOR + ".subckt other a\n.ends\n", {}, "set analog.opamp.name: amp/x, other"),
        (VENDOR, {"name": "ampx"}, "did you mean 'amp/x'"),
        (VENDOR, {"name": "helper"}, r"has 2 pins \(a b\)"),
        (VENDOR, {"name": "amp/x\n.control"}, "is not a SPICE name"),
        (VENDOR, {"name": "amp/x\n"}, "is not a SPICE name"),
        (VENDOR, {"pins": [*VENDOR_PINS[:4], "v-\nR9 a b 1"]}, "unknown pin"),
        (VENDOR, {"pins": ["in+", "in+", "v+", "v-", "out"]}, "must hold 'in\\+' once"),
    ],
)
def test_a_file_that_cannot_be_used_is_refused_with_its_cause(text, keys, message, tmp_path):
    (tmp_path / "a.lib").write_bytes(text.encode())
    with pytest.raises(gammahw.InputError, match=message):
        gammahw.netlist(with_vendor(tmp_path / "a.lib", **keys))


WORDS = [".subckt", ".ends", ".lib", ".endl", ".include", "+", "*", ";", "a", "=", '"', "\n", "é"]


@given(st.lists(st.sampled_from(WORDS), max_size=20))
def test_any_text_gives_a_library_or_a_refusal(tmp_path_factory, words):
    (path := tmp_path_factory.getbasetemp() / "fuzz.lib").write_bytes(" ".join(words).encode())
    try:
        library = read_library(path)
        assert library.find(None, "name") in library.subcircuits
    except gammahw.InputError as error:
        assert str(tmp_path_factory.getbasetemp()) in str(error)


def test_a_line_that_ngspice_would_turn_into_a_command_becomes_a_comment(tmp_path):
    (tmp_path / "a.lib").write_text("$# echo hello\n=# echo hello\n")
    assert read_library(tmp_path / "a.lib").data == b"* $# echo hello\n* =# echo hello\n"


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("C1 a b 4.7μF\n", "C1 a b 4.7uF\n"),
        ("R1 a b \\\\\r\n 10k\n", "R1 a b\n+  10k\n"),
        (".options interp gmin=1n\n", ".options  gmin=1n\n"),
        (".IC v(x1)=1\n+ v(x2)=1\n.subckt a b\n.ic v(b)=1\n", ".subckt a b\n.ic v(b)=1\n"),
        (".include $MODELS/b.lib\n.lib ~/b.lib\n", "R1 a b 1\nR1 a b 1\n"),
    ],
    ids=["greek mu", "backslashes", "interp", "initial conditions", "variables"],
)
def test_what_users_type_is_read_as_they_mean_it(text, read, tmp_path, monkeypatch):
    for name in ("MODELS", "HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    (tmp_path / "b.lib").write_text("R1 a b 1\n")
    (tmp_path / "a.lib").write_bytes(text.encode())
    assert read_library(tmp_path / "a.lib").data.decode() == read


def test_commands_can_be_dropped_from_a_whole_deck(tmp_path):
    (tmp_path / "a.cir").write_text(
        "Title\nR1 a b 1\n.Control\necho hello\n.ENDC\n*# echo\nR2 a b 2\n"
    )
    assert read_library(tmp_path / "a.cir", deck=True).data == b"* Title\nR1 a b 1\nR2 a b 2\n"


@pytest.mark.parametrize(
    ("line", "dialect"),
    [
        ("R1 a b 100 TC 3.11M 4.51U", "pspice"),
        ("E1 a $G_VDD value={if(v(b) > 0, 1, 0)}", "pspice"),
        ("R1 a b 100 tc=3m", "spice"),
        ("R1 a b 100 $ the limit (see notes)", "spice"),
        (".if (fast == 1)", "spice"),
    ],
)
def test_the_dialect_is_told_from_statements_alone(line, dialect, tmp_path):
    (tmp_path / "a.lib").write_text(f"* if (not) this\n{line}\n")
    assert read_library(tmp_path / "a.lib").dialect == dialect


def test_gnd_is_ground_unless_it_is_a_pin(tmp_path):
    text = ".subckt a p\nR1 p GND 1\nR2 p agnd 1\n.ends\n.subckt b p\n+ gnd\nR1 p gnd 1\n.ends\n"
    (tmp_path / "a.lib").write_text(text)
    assert read_library(tmp_path / "a.lib").data.decode() == text.replace("GND", "0")


def test_a_primitive_of_ltspice_is_named(tmp_path):
    part = ".subckt amp p n o\nA1 n p 0 0 0 0 o 0 OTA G=1m\n.ends\n.subckt plain a b\n.ends\n"
    (tmp_path / "a.sub").write_text(part)
    library = read_library(tmp_path / "a.sub")
    assert library.find("plain", "name") == "plain"
    with pytest.raises(gammahw.InputError, match=r"lacks LTspice's own primitives.*A1 n p"):
        library.find("amp", "name")
