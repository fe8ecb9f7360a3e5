"""The examples in a page of Markdown, and running them."""

import os
import re
import subprocess
import sys
from pathlib import Path


def blocks(page, *languages):
    found = re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)
    return [(language, text) for language, text in found if language in languages]


def run_examples(page, folder, shell="sh"):
    """A page's blocks run in order in one folder; Python blocks in a row share their names.

    It gives what they print.
    """
    steps = []
    for language, text in blocks(page, shell, "python"):
        if language == shell:
            text = f"__import__('subprocess').run(['sh', '-ec', {text!r}], check=True)"
        steps.append(text)
    (folder / "page.py").write_text("\n".join(steps), "utf-8")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        [sys.executable, "page.py"],
        cwd=folder,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout
