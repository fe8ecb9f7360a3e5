"""The report of `papers`."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from gammahw.commands.papers import PapersResult
from gammahw.experiments.findings import Panel
from gammahw.report.page import Block, Heading, Page, Plot, Table, Text

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def build(result: PapersResult) -> Page:
    counts = Counter(claim.verdict for claim in result.claims)
    summary = [
        f"Claims that hold: {counts['holds']}; that do not: {counts['does not hold']}; "
        f"that these trials leave unclear: {counts['unclear']}.",
        "The checks and their verdict are on this program's own computing, not on the claims.",
    ]
    blocks: list[Block] = [
        Heading("Claims"),
        Text(
            "The thesis is de Vries (1991) on the gamma model. The MSDNN paper is Atlas, Marks, "
            "Donnell and Taylor, Multi-Scale Dynamic Neural Net Architectures. Claims are "
            "paraphrased. Over random trials, one holds if it does in 80% of them, and does not "
            "if it fails in half."
        ),
        Table(
            ("Source", "Claim", "Result", "Verdict"),
            [(claim.source, claim.claim, claim.result, claim.verdict) for claim in result.claims],
        ),
    ]
    for name, finding in result.findings.items():
        blocks += [Heading(finding.title), Text(finding.method)]
        if finding.rows:
            blocks.append(Table(finding.header, finding.rows))
        if panels := finding.panels:
            size = (min(5.5 * len(panels), 9.0), 3.0)
            blocks.append(
                Plot(name, "; ".join(panel.title for panel in panels), partial(_draw, panels), size)
            )
    blocks.append(Text("The design saved with this report is that of the Mackey-Glass predictor."))
    return Page("The papers' experiments", summary, blocks)


def _draw(panels: Sequence[Panel], figure: "Figure") -> None:
    for axes, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        for label, (x, y) in panel.curves.items():
            axes.plot(x, y, label=label)
        axes.set(title=panel.title, xlabel=panel.x_label, ylabel=panel.y_label)
        axes.legend(loc="best")
