"""What every form of a report says alike: the verdict, the checks, and numbers."""

from numbers import Integral, Real

import numpy as np

from gammahw.results import Check, Result

STATUS_WORDS = {"pass": "pass", "fail": "FAIL", "not-run": "not run"}


def cell(value: object) -> str:
    """A table's entry as text: numbers to four significant digits, None as a dash."""
    if value is None:
        return "–"
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{int(value):,}"
    if isinstance(value, Real):
        number = float(value) + 0.0
        return f"{number:,.0f}" if 1e3 <= abs(number) < 1e9 else f"{number:.4g}"
    return str(value)


def quantity(value: float | None, unit: str) -> str:
    """A check's value or limit with its unit."""
    if value is None:
        return cell(None)
    return f"{cell(round(value, 3) if unit == 'dB' else value)} {unit}".strip()


def check_row(check: Check) -> list[str]:
    """The name, status, value and limit of a check."""
    numbers = (quantity(number, check.unit) for number in (check.value, check.limit))
    return [check.name, STATUS_WORDS[check.status], *numbers]


def verdict(result: Result) -> tuple[str, str]:
    """The tone ("pass", "fail" or "not-run") and the line that a report leads with."""
    failed, skipped = (
        ", ".join(check.name for check in result.checks if check.status == status)
        for status in ("fail", "not-run")
    )
    if failed:
        tone, finding = "fail", f"{failed} (not run: {skipped})" if skipped else failed
    elif skipped:
        tone, finding = "not-run", f"could not judge {skipped}"
    elif len(result.checks) > 1:
        tone, finding = "pass", f"all {len(result.checks)} checks"
    else:
        tone, finding = "pass", result.checks[0].name if result.checks else "no check applies"
    line = f"{result.verdict}: {finding}"
    if result.verdict_notes:
        line += f". {' '.join(result.verdict_notes)}"
    return tone, line
