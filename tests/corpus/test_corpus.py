"""The corpus keeps the verdicts of release 0.1.0, and its designs cost no more."""

import pytest

from tests.corpus.cases import CASES, GROUPS
from tests.corpus.measure import COMMANDS
from tests.corpus.run import area_to_meet, changed_statuses, recorded

AREA_MARGIN = 1.02
JUDGED_IN_A_LOOP = {"speech": "pass", "short-weights": "pass", "tones-predictor": "fail"}
"""`convergence` on records too short for it, which 0.1.0 failed on one pass or did not judge."""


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
    for name in JUDGED_IN_A_LOOP.keys() & before.keys() if command == "verify" else ():
        statuses = before[name]["statuses"]
        statuses["convergence"] = JUDGED_IN_A_LOOP[name]
        before[name]["passed"] = "fail" not in statuses.values()
    now = {name: COMMANDS[command](CASES[name]) for name in before}
    faults = [f"{name}: {fault}" for name in before for fault in _faults(now[name], before[name])]
    area = sum(outcome["area"] for outcome in now.values())
    limit = AREA_MARGIN * sum(map(area_to_meet, before.values()))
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
