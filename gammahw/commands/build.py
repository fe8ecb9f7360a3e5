"""`gammahw build`: from a recording and an error target to verified RTL and C."""

import math
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from gammahw import progress
from gammahw.arguments import checked
from gammahw.commands.firmware import FirmwareResult, file_names, firmware
from gammahw.commands.fit import Fitting, fit, fit_template
from gammahw.commands.optimize import LEVELS, Optimization, checked_levels, optimize
from gammahw.commands.rtl import RtlResult, device_and_clock, rtl, usage_notes
from gammahw.commands.rtl import file_patterns as rtl_patterns
from gammahw.commands.verify import Verification, verify
from gammahw.datapaths.data import Data
from gammahw.design import DesignLike
from gammahw.design.filter import MAX_BULK_DELAY
from gammahw.errors import InputError
from gammahw.files import Content
from gammahw.graph.devices import Device
from gammahw.hwverify.exports import FORMATS
from gammahw.hwverify.junit import junit_xml
from gammahw.results import Check, Result, Status
from gammahw.signals.selection import SignalLike, is_path
from gammahw.signals.signal import Column
from gammahw.studies.assessment import LEARNED_FILE
from gammahw.studies.records.comparison import FrozenScore
from gammahw.studies.structure.fitted import follows_signal
from gammahw.studies.structure.verdict import with_margin

STEPS = ("fit", "optimize", "verify", "rtl", "firmware")
_STATUS: dict[str, Status] = {"PASSED": "pass", "FAILED": "fail", "INCOMPLETE": "not-run"}
_LEAST_LOSS_DB = 0.1
"""Under a tighter limit, the search cannot tell a loss from the scatter of a run."""


@dataclass(frozen=True, eq=False)
class Steps:
    """The result of each command. One that was not reached is None.

    If `frozen`, the steps after `fit` took its filter with fixed weights.
    """

    fit: Fitting
    optimize: Optimization | None = None
    verify: Verification | None = None
    rtl: RtlResult | None = None
    firmware: FirmwareResult | None = None
    frozen: bool = False

    @property
    def fitted(self) -> Check:
        """The check of `fit` on the filter that is built."""
        return self.fit.check("frozen" if self.frozen else "performance")

    @property
    def margin_db(self) -> float:
        """By how much that filter's error may be higher on other data."""
        return self.fit.chosen.frozen_margin_db if self.frozen else self.fit.chosen.margin_db

    def judged(self) -> dict[str, Result]:
        """`reached`, but a frozen filter does not answer for how its adaptive twin learns."""
        fitting = replace(self.fit, checks=(self.fitted,)) if self.frozen else self.fit
        return self.reached() | {"fit": fitting}

    def reached(self) -> dict[str, Result]:
        """Those that ran, in order, by name."""
        return {name: result for name in STEPS if (result := getattr(self, name))}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Build(Result):
    """A filter from its recording to its hardware. `save` gives each step a folder of its name.

    There is a check for each step that judged anything, and `target` for the error of the design
    as it is handed over. `design` is that of the last step.

    Attributes:
        steps: What each step found.
        commands: For each step after `fit`, the command line that runs it alone in the folder.
    """

    kind = "build"

    steps: Steps
    commands: Mapping[str, str]

    def parts(self) -> Mapping[str, Result]:
        return self.steps.reached()

    def data(self) -> dict[str, Any]:
        fitting, module = self.steps.fit, self.steps.rtl
        return {
            "target_db": fitting.design.limits.performance,
            "frozen": self.steps.frozen,
            "chosen": fitting.chosen.data(),
            "device": module and module.implementation and module.implementation.data(),
            "commands": self.commands,
            "steps": {
                name: {"verdict": result.verdict, "checks": result.checks}
                for name, result in self.parts().items()
            },
        }

    def attachments(self, folder: Path) -> dict[str, Content]:
        files = self.steps.fit.attachments(folder)
        files.pop(LEARNED_FILE, None)
        return files | {"junit.xml": junit_xml(self)}


@checked
def build(
    design: DesignLike | None = None,
    input: SignalLike | None = None,
    desired: SignalLike | None = None,
    *,
    input_column: Column = None,
    desired_column: Column = None,
    target_db: float | None = None,
    frozen: bool | None = None,
    device: str | None = None,
    clock: float | str | None = None,
    memories: Sequence[str] = (),
    max_delay: int = MAX_BULK_DELAY,
    levels: Sequence[float] = LEVELS,
    validate: SignalLike | None = None,
    validate_desired: SignalLike | None = None,
    compiler: str | None = None,
    tools: bool = True,
) -> Build:
    """Run `fit`, `optimize`, `verify`, `rtl` and `firmware` in a row, and give one verdict.

    If one of the first three fails, the build stops there and makes no hardware.

    Args:
        design: A design, its tables, or its file, as `fit` takes it. Its `[analog]` is dropped.
        input: A path, `Signal` or array in place of the design's input.
        desired: The same for the desired signal. With none, the filter predicts its input.
        input_column: The header or number of the input's column, in a file that has several.
        desired_column: The same for the desired signal.
        target_db: The error to reach, in dB of the desired signal's variance. By default
            `limits.performance`; with neither, the error past which more taps gain little.
        frozen: Build the filter with the least-squares weights as constants. It does not learn,
            and needs no desired signal in use. By default only for a `[target]`, which is a
            response to be made and no signal that the hardware could follow.
        device: "ice40-up5k" or "ecp5": price the words for it, fold the RTL, and place and route.
        clock: The device's clock, in hertz or as "48MHz". 12 MHz by default.
        memories: The names of the memories to search. By default, all.
        max_delay: The longest bulk delay to try, in samples.
        levels: The gains on the signals at which the formats must hold, beside 1.
        validate: A second recording, on which the target must be met too.
        validate_desired: Its desired signal, if that has a file of its own.
        compiler: A GCC or Clang that builds for this machine. By default `cc`, `gcc` or `clang`.
        tools: Try the RTL and the C in the tools at hand.

    Raises:
        InputError: The design, a signal or an argument cannot be used.
    """
    # What only a later step reads is refused before the first.
    part, hertz = device_and_clock(device, clock)
    checked_levels(levels)
    other = Data.for_validation(validate, validate_desired)
    for path in other.files if other else ():
        if not path.expanduser().exists():
            raise InputError(f"cannot read {path}: there is no such file")

    template = fit_template(design, has_signal=input is not None or desired is not None)
    digital = template.updated({"analog": {"topology": "none"}})
    data: dict[str, Any] = {"input": input, "desired": desired}
    data |= {"input_column": input_column, "desired_column": desired_column}
    unseen: dict[str, Any] = {"validate": validate, "validate_desired": validate_desired}

    with progress.task("Step 1 of 5, fit"):
        fitting = fit(digital, **data, target_db=target_db, memories=memories, max_delay=max_delay)
    if frozen is None:
        frozen = fitting.design.target is not None and not follows_signal(fitting.found.learned)
    if frozen and follows_signal(fitting.found.learned):
        raise InputError(
            "--frozen needs a desired signal, and a plant that does not change: a filter that "
            "predicts, or has signal.varying, is judged only as it learns"
        )
    steps = Steps(fitting, frozen=frozen)
    loss_db = _allowed_loss_db(steps)
    if steps.judged()["fit"].verdict != "FAILED" and _room_db(steps.fitted) >= 0:
        chosen = fitting.found.learned.design if frozen else fitting.design
        with progress.task("Step 2 of 5, optimize"):
            optimized = optimize(
                chosen, **data, **unseen, max_loss_db=loss_db, device=device, levels=levels
            )
        steps = replace(steps, optimize=optimized)
    if steps.optimize and steps.optimize.verdict != "FAILED":
        with progress.task("Step 3 of 5, verify"):
            steps = replace(steps, verify=verify(steps.optimize.design, **data, **unseen))
    if steps.verify and steps.verify.verdict != "FAILED":
        with progress.task("Step 4 of 5, rtl"):
            module = rtl(steps.verify.design, **data, device=device, clock=clock, tools=tools)
        with progress.task("Step 5 of 5, firmware"):
            code = firmware(module.design, **data, compiler=compiler, tools=tools)
        steps = replace(steps, rtl=module, firmware=code)

    results, checks = steps.reached(), tuple(_checks(steps))
    return Build(
        design=list(results.values())[-1].design,
        checks=checks,
        inputs=tuple(path for result in results.values() for path in result.inputs),
        headline=_headline(steps, checks[-1]),
        verdict_notes=tuple(_notes(steps, part, tools=tools)),
        steps=steps,
        commands=_commands(steps, part, hertz, levels, other),
    )


def _room_db(performance: Check) -> float:
    """How far an error is below its limit."""
    assert performance.value is not None and performance.limit is not None
    return performance.limit - performance.value


def _allowed_loss_db(steps: Steps) -> float:
    """The design's limit on loss, or less if that much would use up the margin to the target."""
    chosen = steps.fit.chosen
    in_float = replace(steps.fitted, value=chosen.frozen_db if steps.frozen else chosen.float_db)
    spare_db = math.floor(100 * (_room_db(in_float) - steps.margin_db)) / 100
    return min(max(spare_db, _LEAST_LOSS_DB), steps.fit.design.limits.adaptation)


def _checks(steps: Steps) -> Iterator[Check]:
    for name, result in steps.judged().items():
        if result.checks:
            yield _step_check(name, result)
    if steps.verify:
        yield _target_check(steps, steps.verify)


def _target_check(steps: Steps, verified: Verification) -> Check:
    """The error of the final design on held-out samples, with its margin for other data."""
    reached = verified.check("performance")
    if steps.frozen and reached.status == "pass":
        # The weights were fitted to the whole record, so `verify` has no held-out samples.
        loss_db = FrozenScore.of(steps.fit.found.learned.with_design(verified.design)).loss_db
        assert reached.value is not None
        error_db = max(reached.value, steps.fit.chosen.frozen_db + max(loss_db, 0.0))
        reached = replace(reached, value=error_db)
    judged = with_margin(reached, steps.margin_db)
    if judged.status == "pass":
        detail = f"{judged.detail}; other data may add {steps.margin_db:.1f} dB"
        judged = replace(judged, detail=detail)
    return replace(judged, name="target")


def _step_check(name: str, result: Result) -> Check:
    """A step's verdict as one check, with the findings of its own checks that did not pass."""
    status = _STATUS[result.verdict]
    deciding = [check for check in result.checks if check.status == status]
    if status == "pass":
        return Check(name, status, detail=", ".join(c.name for c in deciding))
    detail = "; ".join(f"{check.name}: {check.detail}" for check in deciding)
    advice = " ".join(dict.fromkeys(check.advice for check in deciding if check.advice))
    first = deciding[0]
    return Check(name, status, first.value, first.limit, first.unit, detail, advice)


def _headline(steps: Steps, target: Check) -> str:
    if steps.rtl is None:
        last = list(steps.reached())[-1]
        return f"The build stops at {last}, and makes no RTL or C. {steps.fit.headline}"
    made = "Frozen, and with" if steps.frozen else "With"
    return f"{made} its final formats, {steps.fit.chosen.structure} reaches {target.value:.1f} dB."


def _notes(steps: Steps, device: Device | None, *, tools: bool) -> Iterator[str]:
    if steps.rtl is None:
        return
    if steps.frozen:
        yield "The weights are constants, so the filter follows no change of the plant."
    else:
        yield "The filter starts from zero weights, and has its error once it has learned."
        if not follows_signal(steps.fit.found.learned):
            yield "So it needs the desired signal in use; --frozen builds one that does not."
    if not tools:
        yield "No tool has tried the RTL or the C."
    if not (device and tools):
        yield "The RTL's size and timing on a device are not judged."
    yield from usage_notes(steps.rtl.target, device)


def _commands(
    steps: Steps, device: Device | None, clock: float, levels: Sequence[float], other: Data | None
) -> dict[str, str]:
    on_device = ["--device", device.name] if device else []
    unseen = []
    if other:
        for option, given in (("--validate", other.input), ("--validate-desired", other.desired)):
            if given is not None:
                unseen += [
                    option,
                    str(Path(given).expanduser().absolute()) if is_path(given) else "FILE",
                ]
    search = ["--max-loss-db", f"{_allowed_loss_db(steps):g}", *on_device, *unseen]
    if tuple(levels) != LEVELS:
        search += [word for level in levels for word in ("--level", f"{level:g}")]
    options = {
        "optimize": search,
        "verify": unseen,
        "rtl": [*on_device, "--clock", f"{clock / 1e6:.9g}MHz"] if device else [],
        "firmware": [],
    }
    designs = {name: f"{before}/design.toml" for before, name in pairwise(STEPS)}
    if steps.frozen:
        designs["optimize"] = f"fit/{LEARNED_FILE}"
    return {
        name: shlex.join(["gammahw", name, design, *options[name], "-o", "DIR"])
        for name, design in designs.items()
    }


def file_patterns(design: DesignLike | None) -> Iterator[str]:
    """Glob patterns for the files that the steps save beside their reports."""
    template = fit_template(design, has_signal=True)
    own = {
        "fit": [LEARNED_FILE],
        "verify": [LEARNED_FILE],
        "rtl": ["junit.xml", *rtl_patterns(template, memory=False, exports=FORMATS)],
        "firmware": ["junit.xml", *file_names(template)],
    }
    yield from (f"{step}/{pattern}" for step, patterns in own.items() for pattern in patterns)
