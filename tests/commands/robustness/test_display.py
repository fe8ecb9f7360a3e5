"""Whatever a job returns displays in a notebook, has figures to restyle, and saves."""

import io
import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure

import gammahw
from gammahw.signals.read import read_signal
from tests.commands.robustness.helpers import FILTER, MEMORY, NETWORK

JOBS = {
    "trace": lambda: gammahw.simulate(FILTER, record=["output", "w", "time"]),
    "sweep": lambda: gammahw.sweep(FILTER, {"formats.mu": ["UQ1.6", "UQ1.12"]}, seeds=2),
    "netlist": lambda: gammahw.netlist(MEMORY),
    "verify": lambda: gammahw.verify(FILTER),
    "circuit": lambda: gammahw.circuit(MEMORY),
    "tolerance": lambda: gammahw.tolerance(MEMORY, trials=100),
    "study": lambda: gammahw.study(FILTER, signals="mu", seeds=2, samples=3000, rank=False),
    "optimize": lambda: gammahw.optimize(FILTER, seeds=4, samples=3000),
    "train": lambda: gammahw.train(NETWORK),
    "network": lambda: gammahw.verify(NETWORK | {"adapt": {}}),
    "rtl": lambda: gammahw.rtl(FILTER, tools=False),
    "papers": lambda: gammahw.papers("kernels"),
}
QUICK, UNDRAWN = ("trace", "sweep", "netlist"), ("netlist", "rtl")


@pytest.mark.parametrize(
    "job", [pytest.param(job, marks=() if job in QUICK else pytest.mark.long) for job in JOBS]
)
def test_a_result_displays_and_saves(job, tmp_path):
    result = JOBS[job]()
    page, figures = result._repr_html_(), result.figures()
    assert "<html" not in page and page.count("<img") == len(figures)
    assert figures or job in UNDRAWN
    assert all(isinstance(figure, Figure) and figure.axes for figure in figures.values())
    assert len(repr(result)) < 400 and " at 0x" not in repr(result)
    result.save(tmp_path / "saved.csv")
    assert (tmp_path / "saved.csv").exists()


def test_a_figure_displays_without_pyplot_and_shows_its_new_style():
    figure = gammahw.simulate(MEMORY, record="output").figures()["signals"]
    before = figure._repr_png_()
    figure.axes[0].lines[0].set_color("red")
    assert before.startswith(b"\x89PNG") and figure._repr_png_() != before
    pickle.loads(pickle.dumps(figure)).savefig(io.BytesIO(), format="svg")


def test_a_trace_draws_and_saves_its_own_samples(tmp_path):
    trace = gammahw.simulate(MEMORY, record="output")
    assert np.array_equal(trace.figures()["signals"].axes[0].lines[0].get_ydata(), trace["output"])
    for name in ("t.csv", "t.npz", "t.wav"):
        assert np.array_equal(read_signal(trace.save(tmp_path / name)).samples, trace["output"])


def test_a_batch_and_a_streamed_run_display_but_do_not_save(tmp_path):
    batch = gammahw.simulate(MEMORY, np.ones((3, 50)) / 8, record="output")
    streamed = gammahw.simulate(MEMORY, output=tmp_path / "t.npz")
    for trace, shown, refused in (
        (batch, "first of 3", "one run"),
        (streamed, "none is held", "no columns"),
    ):
        assert shown in trace._repr_html_()
        with pytest.raises(gammahw.InputError, match=refused):
            trace.save(tmp_path / "other.csv")


def test_a_sweeps_figure_has_the_median_loss_of_each_value():
    table = JOBS["sweep"]()
    medians = table.figures()["formats.mu"].axes[0].lines[1].get_ydata()
    for value, median in zip(("UQ1.6", "UQ1.12"), medians, strict=True):
        assert median == np.median(table["loss_db"][table["formats.mu"] == value])
