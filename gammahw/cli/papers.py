"""`gammahw papers`."""

from typing import Annotated

import typer

from gammahw.cli import common


def command(
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Run just this experiment; may be repeated."),
    ] = None,
    seeds: Annotated[int, typer.Option(help="Random trials for each result.")] = 30,
    output: common.OutputFolder = None,
    force: common.ForceOption = False,
    json: common.JsonOption = False,
    strict: common.StrictOption = False,
) -> None:
    """Rerun the papers' experiments, and say which claims hold."""
    from gammahw.commands.papers import EXPERIMENTS, papers

    common.report(
        lambda: papers(only or EXPERIMENTS, seeds=seeds),
        design=None,
        output=output,
        json=json,
        strict=strict,
        force=force,
    )
