"""`gammahw firmware`: bit-true C99 for a design, with its self-test."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from gammahw.arguments import checked
from gammahw.codegen.c.printer import Code, print_code
from gammahw.commands.loading import load_design
from gammahw.commands.rtl import module_name
from gammahw.design import DesignLike
from gammahw.files import Content
from gammahw.graph.cost import Cost, cost
from gammahw.hwverify.c_checks import compiler_checks
from gammahw.hwverify.c_selftest import SelfTest
from gammahw.hwverify.golden import Coverage
from gammahw.hwverify.junit import junit_xml
from gammahw.hwverify.target import Target, load_target
from gammahw.hwverify.vectors import respond
from gammahw.results import Result
from gammahw.signals.rate import depth_notes
from gammahw.signals.selection import SignalLike
from gammahw.signals.signal import Column

_ENDINGS = (".h", ".c", "_test.c")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class FirmwareResult(Result):
    """Generated C with its self-test. `save` writes `NAME.h`, `NAME.c` and `NAME_test.c`."""

    kind: ClassVar[str] = "firmware"

    target: Target
    code: Code
    self_test: SelfTest
    coverage: Sequence[Coverage]
    cost: Cost

    @property
    def module(self) -> str:
        return self.target.hardware.name

    @property
    def header(self) -> str:
        return self.code.header

    @property
    def source(self) -> str:
        return self.code.source

    @property
    def memory_bytes(self) -> dict[str, int]:
        """What the state, the constants, the step's arrays and the self-test's vectors take."""
        return {
            "state": self.code.interface.state_bytes,
            "constants": self.code.constant_bytes,
            "stack_arrays": self.code.array_bytes,
            "vectors": self.self_test.vector_bytes,
        }

    def data(self) -> dict[str, Any]:
        interface = self.code.interface
        return {
            "module": self.module,
            "step": interface.step,
            "fields": {
                field.name: {"type": field.word.name, "count": field.count, "format": field.format}
                for field in interface.fields
            },
            "bytes": self.memory_bytes,
            "multiplications": self.cost.multiplications,
            "wider_than_32": self.code.wider_than_32,
            "samples": len(self.self_test.vectors),
            "coverage": self.coverage,
            "derived": self.target.notes,
        }

    def attachments(self, folder: Path) -> dict[str, Content]:
        return {
            **_files(self.code, self.self_test),
            "junit.xml": junit_xml(self),
            **self.target.attachments(folder),
        }


@checked
def firmware(
    design: DesignLike,
    input: SignalLike | None = None,
    desired: SignalLike | None = None,
    *,
    input_column: Column = None,
    desired_column: Column = None,
    samples: int | None = None,
    compiler: str | None = None,
    tools: bool = True,
) -> FirmwareResult:
    """Print a design as C99 with a self-test on its golden vectors, and run that on this machine.

    Args:
        design: A design file, a dictionary or a `Design`. What it leaves out is derived.
        input: The signal, in place of the design's: a path, a `Signal` or an array.
        desired: The signal that the output should follow.
        input_column: The input's header, or its channel from 1.
        desired_column: The same for the desired signal.
        samples: How many samples of the design's signal open the vectors.
        compiler: A GCC or Clang that builds for this machine. By default `cc`, `gcc` or `clang`.
        tools: Compile the code and run the self-test. Without a compiler the checks are not run,
            and the files can still be saved.

    Raises:
        InputError: The design, a signal or an argument cannot be used.
    """
    columns = {"input_column": input_column, "desired_column": desired_column}
    given = load_design(design)
    target = load_target(given, input, desired, **columns, memory=False, bus=False)
    hardware, vectors = target.hardware, target.golden(samples)
    code = print_code(hardware)
    self_test = SelfTest(code.interface, vectors, respond(hardware, vectors))
    return FirmwareResult(
        design=target.design,
        checks=compiler_checks(_files(code, self_test), hardware.name, compiler) if tools else (),
        verdict_notes=(*depth_notes(given, target.design), *_notes(target, tools=tools)),
        target=target,
        code=code,
        self_test=self_test,
        coverage=[row for row in target.search.coverage(vectors) if row.signal != "in_valid"],
        cost=cost(hardware.graph),
    )


def _files(code: Code, self_test: SelfTest) -> dict[str, str]:
    texts = zip(_ENDINGS, (code.header, code.source, self_test.text), strict=True)
    return {f"{code.interface.name}{ending}": text for ending, text in texts}


def _notes(target: Target, *, tools: bool) -> Iterator[str]:
    """What the verdict covers, and what the user must add around the code."""
    if not tools:
        yield "No compiler has tried the code."
    yield "Speed and learning are not judged here: verify judges whether the design works."
    for port in target.hardware.inputs:
        if port.offset:
            back = ", and add it to y" if port.key == "d" else ""
            yield f"Subtract {port.offset:.9g} from each sample of {port.key}{back}."
    if target.hardware.scalings:
        yield "The codes are in the network's own units: apply the model's scaling outside."


def file_names(design: DesignLike) -> Iterator[str]:
    """The C files that `firmware` saves, known before the design is completed."""
    yield from (f"{module_name(design)}{ending}" for ending in _ENDINGS)
