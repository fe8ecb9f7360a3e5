"""A cut library keeps all that a circuit uses, and only that."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gammahw.analog.spice.library import read_library
from gammahw.analog.spice.pruning import pruned

LIBRARY = """* Copyright 2020 Somebody
* Its terms.
.option scale=1u
.param base=0.4 ; a comment that names spare
.param shift={2*base}
+ unused=3
.param spare=1
.func twice(x) {2*x}
.model lonely d
.model junction d
.subckt idle a b
R1 a b {spare}
D1 a b lonely
.ends
.subckt fet d g s b
.param l=1 w=1 nf=1
M1 d g s b core l={l} w={w} nf={nf}
D1 b d junction
.model core.1 nmos lmin=1e-7 lmax=2e-6 wmin=1e-7 wmax=5e-6 vto={twice(shift)}
.model core.2 nmos lmin=2e-6 lmax=2e-5
+ wmin=1e-7 wmax=5e-6 vto={shift}
.model core.3 nmos lmin=1e-7 lmax=2e-6 wmin=5e-6 wmax=1e-4
.model core.4 nmos lmin=2e-6 lmax=2e-5 wmin=5e-6 wmax=1e-4
.ends
"""


@pytest.fixture(scope="module")
def cut(tmp_path_factory):
    path = tmp_path_factory.mktemp("library") / "models.lib"
    path.write_text(LIBRARY)
    library = read_library(path)
    return lambda *sizes: pruned(library, [f"X1 d g s b fet {each}" for each in sizes])


def bins(library):
    return {number for number in range(1, 5) if f"core.{number} ".encode() in library.data}


def test_what_is_used_stays_and_the_rest_goes(cut):
    library = cut("w=1 l=1")
    text = library.data.decode()
    kept = ("scale=1u", "base=0.4", ".func twice", ".model junction", "Somebody\n* Its terms")
    assert all(each in text for each in kept) and list(library.subcircuits) == ["fet"]
    assert not any(each in text for each in ("spare", "lonely", "idle"))
    assert b".func" not in cut("w=1 l=4").data


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        (["w=1 l=1", "W = 10\n+ L = 4"], {1, 4}),
        (["w=1 l=2"], {1, 2}),
        (["w=8 l=1 nf=4"], {1, 3}),
        (["w={wide} l=1"], {1, 2, 3, 4}),
        (["w=1 l=1 nf={n}"], {1, 2, 3, 4}),
        (["w=1000m l=1"], {1, 2, 3, 4}),
        (["l=1"], {1, 2, 3, 4}),
    ],
)
def test_bins_go_only_where_the_sizes_are_known(cut, sizes, expected):
    assert bins(cut(*sizes)) == expected


@given(st.floats(0.2, 19), st.floats(0.2, 90))
def test_the_bin_of_any_size_stays(cut, length, width):
    assert 1 + (length > 2) + 2 * (width > 5) in bins(cut(f"w={width!r} l={length!r}"))
