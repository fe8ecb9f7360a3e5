"""Building generated C, many designs at once."""

import os

from gammahw.codegen.c.printer import print_code
from gammahw.files import write_files
from gammahw.hwverify.c_checks import WARNINGS
from gammahw.hwverify.c_selftest import SelfTest
from gammahw.hwverify.vectors import respond
from gammahw.tools import run_tool

COMPILER = os.environ.get("CC", "gcc")
SANITIZERS = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all")


def build_and_run(folder, sources, *options):
    """What a program prints. It must build with no warning, and end with the status 0."""
    for command in (
        [COMPILER, "-std=c99", *WARNINGS, "-Werror", *options, "-o", "program", *sources],
        [str(folder / "program")],
    ):
        done = run_tool(command, folder=folder, timeout=900)
        assert done.returncode == 0, done.stdout[:3000]
    return done.stdout


def run_self_tests(folder, cases, options=SANITIZERS):
    """Each (hardware, vectors) of `cases`, by name, under its own self-test."""
    files, declarations, calls = {}, [], []
    for name, (hardware, vectors) in cases.items():
        code = print_code(hardware, name=name)
        test = SelfTest(code.interface, vectors, respond(hardware, vectors)).text
        files[f"{name}.h"] = code.header
        files[f"{name}.c"] = f"#define {name.upper()}_NO_MAIN\n{code.source}{test}"
        size = f"sizeof({name}_state) == {code.interface.state_bytes}"
        declarations.append(f'#include "{name}.h"\nlong {name}_self_test(void);\n')
        calls.append(f'printf("{name} %ld %d\\n", {name}_self_test(), {size});\n')
    main = f"#include <stdio.h>\n{''.join(declarations)}int main(void) {{\n{''.join(calls)}}}\n"
    write_files(folder, files | {"main.c": main})
    printed = build_and_run(folder, ["main.c", *(f"{name}.c" for name in cases)], *options)
    assert printed.splitlines() == [f"{name} 0 1" for name in cases]
