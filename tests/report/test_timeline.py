"""Figures show time in seconds where the rate is known, and a flat curve as flat."""

import numpy as np
import pytest

import gammahw
from gammahw.report.drawing import draw
from gammahw.report.page import Plot
from tests.studies.wordlength.helpers import quick


@pytest.mark.parametrize(
    ("rate", "label", "end"),
    [(None, "Time, samples", 6000), (8000, "Time, ms", 750), (0.5, "Time, h", 10 / 3)],
)
def test_a_trace_is_drawn_against_time(rate, label, end):
    trace = gammahw.simulate(quick({"signal.sample_rate": rate}), record=["output"])
    (axes,) = trace.figures()["signals"].axes
    assert axes.get_xlabel() == label
    assert axes.lines[0].get_xdata()[-1] == pytest.approx(end, rel=1e-3)


def test_a_curve_that_hardly_moves_is_flat_and_its_ticks_give_its_value():
    values = 0.3 + 1e-7 * np.arange(5)
    figure = draw(Plot("flat", "", lambda figure: figure.subplots().plot(values)))
    figure.draw_without_rendering()
    (axes,) = figure.axes
    assert np.ptp(axes.get_ylim()) > 1000 * np.ptp(values)
    assert all(
        float(tick.get_text()) == pytest.approx(0.3, abs=1e-3) for tick in axes.get_yticklabels()
    )
