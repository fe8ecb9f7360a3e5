"""The page of `build`: what was made, then each step's findings and how to run it alone."""

from collections.abc import Iterator

from gammahw.commands.build import Build, Steps
from gammahw.commands.rtl import RtlResult
from gammahw.report import wording
from gammahw.report.page import Block, Code, Heading, Page, Plot, Table, Text
from gammahw.report.pages import firmware, rtl
from gammahw.report.write import build_page

_SHOWN_PLOTS = {"fit": "candidates", "verify": "learning"}


def build(result: Build) -> Page:
    steps, blocks = result.steps, list[Block]()
    for name, step in steps.reached().items():
        page = build_page(step)
        blocks += [Heading(f"{name}: {step.verdict}"), *map(Text, page.summary)]
        if step.checks:
            rows = [[*wording.check_row(check), check.detail] for check in step.checks]
            blocks.append(Table(("Check", "Status", "Value", "Limit", "Finding"), rows))
        shown = _SHOWN_PLOTS.get(name)
        blocks += [each for each in page.blocks if isinstance(each, Plot) and each.name == shown]
        blocks.append(Text(f"Its whole report is {name}/report.html."))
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
    yield f"firmware/{firmware.summary(steps.firmware)}"


def _ports(module: RtlResult) -> str:
    ports = module.target.hardware.ports
    named = (f"{name} {ports[name].format}" for name in ("in_u", "in_d", "out_y", "out_e"))
    return f"Its ports are {', '.join(named)}."
