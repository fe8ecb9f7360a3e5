"""The checks of `firmware`: the files as the user gets them, in this machine's C compiler."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from gammahw.errors import ToolError
from gammahw.files import write_files
from gammahw.hwverify.tool_checks import TOOL_SECONDS, excerpt, tool_check
from gammahw.results import Check
from gammahw.tools import find_tool, run_tool
from gammahw.unfinished import scratch_folder

WARNINGS = ("-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Wsign-conversion", "-Wshadow")
TRAPS = ("-fsanitize=undefined", "-fsanitize-undefined-trap-on-error")
"""The sanitizer in the form that needs no run-time library, which not every system has."""


def compiler_checks(
    files: Mapping[str, str], name: str, compiler: str | None = None
) -> tuple[Check, ...]:
    """The checks of `NAME.c` and `NAME_test.c`, which are among `files`.

    A compiler that is missing or cannot build for this machine leaves them not run.
    """
    if compiler is None:
        compiler = next(filter(find_tool, ("cc", "gcc", "clang")), "gcc")
    with scratch_folder() as folder:
        write_files(folder, {**files, "empty.c": "int main(void) { return 0; }\n"})
        build = _Build(folder, name, compiler)
        jobs: dict[str, Callable[[], tuple[int, str]]] = {
            "selftest": partial(build.self_test, ("-O2",), "equal the model's"),
            "warnings": build.warnings,
            "sanitizer": partial(build.self_test, ("-O1", *TRAPS), "meet no undefined behaviour"),
        }
        return tuple(tool_check(check, job) for check, job in jobs.items())


class _Build:
    """Runs of a compiler in `folder`. Each gives a count of faults and a finding."""

    def __init__(self, folder: Path, name: str, compiler: str) -> None:
        self.folder, self.name, self.compiler = folder, name, compiler

    def self_test(self, options: Sequence[str], finding: str) -> tuple[int, str]:
        program = str(self.folder / "selftest.exe")
        status, output = self._compile(*options, "-o", program, "empty.c")
        if status or not self._starts(program):
            raise ToolError(
                f"{self.compiler} {' '.join(options)} builds no program that runs here: give this "
                f"machine's GCC or Clang as --compiler. {output:.200}"
            )
        sources = f"{self.name}_test.c", f"{self.name}.c"
        status, output = self._compile(*options, "-o", program, *sources)
        if not status:
            status, output = self._run(program)
        if status or not output.startswith("PASS: "):
            return 1, excerpt(output) or f"it stopped with the status {status}"
        return 0, f"{int(output.split()[1]):,} samples {finding}"

    def warnings(self) -> tuple[int, str]:
        if self._compile(*WARNINGS, "-c", "empty.c")[0]:
            raise ToolError(f"{self.compiler} does not take GCC's options")
        status, output = self._compile("-O2", *WARNINGS, "-c", f"{self.name}.c")
        found = [line for line in output.splitlines() if "warning:" in line or "error:" in line]
        if status or found:
            return max(len(found), 1), (found or [output])[0][:300]
        return 0, f"{Path(self.compiler).name} -std=c99 {' '.join(WARNINGS)} is silent"

    def _starts(self, program: str) -> bool:
        try:
            return self._run(program)[0] == 0
        except OSError:  # a cross compiler's program
            return False

    def _compile(self, *arguments: str) -> tuple[int, str]:
        return self._run(self.compiler, "-std=c99", *arguments)

    def _run(self, *command: str) -> tuple[int, str]:
        done = run_tool(command, folder=self.folder, timeout=TOOL_SECONDS)
        return done.returncode, done.stdout
