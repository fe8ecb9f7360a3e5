"""The page of `build`: what was made, then each step's findings and how to run it alone."""

from collections.abc import Iterator

from gammahw.commands.build import Build, Steps
from gammahw.commands.rtl import RtlResult
from gammahw.report import wording
from gammahw.report.page import Block, Code, Heading, Link, Page, Plot, Table, Text
from gammahw.report.pages import firmware, rtl
from gammahw.report.write import build_page

_SHOWN_PLOTS = {"fit": ("candidates",), "verify": ("learning", "waveforms")}


def build(result: Build) -> Page:
    steps, blocks = result.steps, list[Block]()
    for name, step in steps.reached().items():
        page = build_page(step)
        blocks += [Heading(f"{name}: {step.verdict}"), *map(Text, page.summary)]
        if name == "fit" and steps.frozen:
            blocks.append(Text("Only the check frozen counts, since this build does not learn."))
        if step.checks:
            rows = [[*wording.check_row(check), check.detail] for check in step.checks]
            blocks.append(Table(("Check", "Status", "Value", "Limit", "Finding"), rows))
        shown = _SHOWN_PLOTS.get(name, ())
        blocks += [each for each in page.blocks if isinstance(each, Plot) and each.name in shown]
        blocks.append(Link(f"The whole report of {name}", name))
        if name in result.commands:
            blocks += [Text("To run it alone, in this folder:"), Code(result.commands[name])]
    return Page("From a recording to RTL and C", list(_summary(steps)), blocks)


def _summary(steps: Steps) -> Iterator[str]:
    if steps.rtl is None or steps.firmware is None:
        return
    yield f"rtl/{steps.rtl.module}.sv {rtl.pace(steps.rtl.schedule)}. {_ports(steps.rtl)}"
    if made := steps.rtl.implementation:
        yield rtl.speed(made)
        if made.placement:
            yield f"It takes {made.placement.usage()}."
    yield f"firmware/{firmware.summary(steps.firmware)} {firmware.memory(steps.firmware)}"
    if steps.optimize and steps.optimize.confirmed:
        levels = [tally.level for tally in steps.optimize.confirmed.tallies]
        span = " to ".join(dict.fromkeys(f"{level:g}" for level in (min(levels), max(levels))))
        yield (
            f"The error is for inputs of this spectrum. The formats hold at {span} times their "
            "level, on a plant of this gain."
        )


def _ports(module: RtlResult) -> str:
    ports = module.target.hardware.ports
    signals = ("in_u", "in_d", "out_y", "out_e")
    named = (f"{name} {ports[name].format}" for name in signals if name in ports)
    return f"Its ports are {', '.join(named)}."
