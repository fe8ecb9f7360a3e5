"""The generated module, with its self-checking test bench and its golden vectors."""

from collections.abc import Sequence
from dataclasses import dataclass

from gammahw.codegen.folding.schedule import schedule
from gammahw.codegen.ports import Hardware
from gammahw.codegen.printer import print_module
from gammahw.files import Content
from gammahw.hwverify.testbench import render_testbench, vector_files
from gammahw.hwverify.vectors import Response, Vectors, respond


@dataclass(frozen=True, eq=False)
class Generated:
    """A module's `source`, and the `testbench` that expects `response` to `vectors`."""

    hardware: Hardware
    source: str
    testbench: str
    vectors: Vectors
    response: Response

    @classmethod
    def of(cls, hardware: Hardware, vectors: Vectors, unreached: Sequence[str] = ()) -> "Generated":
        source = print_module(hardware)
        testbench = render_testbench(hardware, vectors, unreached=unreached)
        return cls(hardware, source, testbench, vectors, respond(hardware, vectors))

    @property
    def clocks(self) -> float:
        """About how many the test bench runs for."""
        hardware = self.hardware
        return len(self.vectors) * (schedule(hardware).mean_clocks if hardware.multipliers else 1)

    def files(self) -> dict[str, Content]:
        """All that a simulator needs, by relative name."""
        name, words = self.hardware.name, vector_files(self.hardware, self.vectors, self.response)
        hdl = {f"{name}.sv": self.source, f"{name}_tb.sv": self.testbench}
        return {**hdl, **{f"vectors/{file}": text for file, text in words.items()}}
