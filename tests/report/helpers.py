"""A small result with a page of its own, for tests of the report and of the command line."""

import sys
from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np

from gammahw.design import load_design
from gammahw.report.page import Code, Heading, Page, Plot, Table, Text
from gammahw.results import Check, Result

GOOD = Check.at_most("loss", 0.1, 0.5, unit="dB", detail="little is lost")
BAD = Check.at_least("sqnr", 12.0, 40.0, unit="dB", detail="noisy", advice="widen the taps")
SKIPPED = Check("ngspice", "not-run", detail="ngspice is not installed")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Sample(Result):
    kind = "sample"
    text: str = "plain"
    plots: tuple = ()
    numbers: dict = field(default_factory=dict)
    extra: dict = field(default_factory=dict)

    def data(self):
        return self.numbers

    def attachments(self, folder):
        return self.extra


def build(result):
    def draw(figure):
        axes = figure.subplots()
        axes.loglog(np.logspace(-6, 6), np.linspace(2, 7))
        axes.set_title(result.text)

    text = result.text
    blocks = [Heading(text), Text(text), Code(text), Table([text, "n"], [[text, -1.23456]])]
    return Page(text, [text], blocks + [Plot(name, text, draw, (4, 2)) for name in result.plots])


sys.modules["gammahw.report.pages.sample"] = SimpleNamespace(build=build)


def sample(*checks, design=None, **fields):
    design = load_design(design or {"filter": {"order": 2}})
    return Sample(design=design, checks=checks, **fields)
