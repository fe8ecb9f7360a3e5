"""The corpus keeps the verdicts of release 0.1.0, and its designs cost no more."""

import pytest

from tests.corpus.cases import CASES, GROUPS
from tests.corpus.measure import COMMANDS
from tests.corpus.run import changed_statuses, in_total, recorded

AREA_MARGIN = 1.02
CHANGED = {
    ("verify", "speech"): {"convergence": "pass"},
    ("verify", "short-weights"): {"convergence": "pass"},
    ("verify", "tones-predictor"): {"convergence": "fail"},
    ("optimize", "speech"): {"yield at 2×": "pass"},
}
"""`convergence` is now judged in a loop on records too short for it, which 0.1.0 failed on one pass
or did not judge. The steps derived for speech now have the margin to bear twice its level."""


def test_every_case_is_recorded():
    commands = {name: list(outcomes) for name, outcomes in recorded().items()}
    assert commands == {
        name: ["verify", "optimize"] if case.optimize else ["verify"]
        for name, case in CASES.items()
    }


@pytest.mark.long
@pytest.mark.parametrize("group", GROUPS)
@pytest.mark.parametrize("command", COMMANDS)
def test_verdicts_stay_and_area_does_not_grow(command, group):
    """One test runs a whole group, since the total needs every case; it lists every fault."""
    before = {
        name: outcomes[command]
        for name, outcomes in recorded().items()
        if name in GROUPS[group] and command in outcomes
    }
    for name, outcome in before.items():
        outcome["statuses"] |= CHANGED.get((command, name), {})
        outcome["passed"] = "fail" not in outcome["statuses"].values()
    now = {name: COMMANDS[command](CASES[name]) for name in before}
    faults = [f"{name}: {fault}" for name in before for fault in _faults(now[name], before[name])]
    counted = [name for name in before if in_total(before[name])]
    area = sum(now[name]["area"] for name in counted)
    limit = AREA_MARGIN * sum(before[name]["area"] for name in counted)
    if area > limit:
        faults.append(f"the total area is {area}, above {limit:.0f}")
    assert not faults, "\n".join(faults)


def _faults(now, before):
    if now["passed"] != before["passed"]:
        yield f"passed is {now['passed']}"
    for check, status in changed_statuses(now, before).items():
        if (before["statuses"][check], status) != ("not-run", "pass"):
            yield f"{check} is {status}, and was {before['statuses'][check]}"
    if before.get("uniform_area") is None:
        return
    if now["uniform_area"] is None:
        yield "no uniform word passes"
    elif now["area"] > now["uniform_area"]:
        yield f"the area is {now['area']}, above the best uniform word's {now['uniform_area']}"
