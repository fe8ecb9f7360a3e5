"""Run the corpus, and print each outcome beside that of release 0.1.0.

    python -m tests.corpus.run [--only NAME ...] [--verify-only] [--record FILE]

A cell reads "now/recorded", or has one value where the two agree. The loss is in dB,
or the value of the check `output` or `accuracy` where nothing adapts.
"""

import argparse
import json
from pathlib import Path

from tests.corpus.cases import CASES, GROUPS
from tests.corpus.measure import COMMANDS

RECORDED = Path(__file__).with_name("0.1.0.json")
LOSS_CHECKS = ("adaptation", "output", "accuracy")
ROW = "{:<18} {:<8} {:<9} {:>12} {:>10} {:>14} {:>12} {:>10}  {}"
HEADINGS = ("case", "command", "verdict", "area", "registers", "loss", "uniform", "CPU s", "checks")


def recorded():
    """The outcomes of 0.1.0, by case and then by command."""
    return json.loads(RECORDED.read_text("utf-8"))


def changed_statuses(now, before):
    """Each recorded check that has another status now. New checks are not compared."""
    return {
        name: now["statuses"].get(name, "absent")
        for name, status in before["statuses"].items()
        if now["statuses"].get(name) != status
    }


def in_total(before):
    """Whether a recorded area is one to meet. One above the best uniform word's would hide any
    growth in the others, so such a case is compared with today's best uniform word alone."""
    return before["area"] <= (before.get("uniform_area") or before["area"])


def _loss(outcome):
    if "loss_db" in outcome:
        return outcome["loss_db"]
    return next(
        (outcome["values"][name] for name in LOSS_CHECKS if name in outcome["values"]), None
    )


def _cells(outcome):
    verdict = "pass" if outcome["passed"] else "FAIL"
    costs = outcome["area"], outcome["register_bits"]
    values = verdict, *costs, _loss(outcome), outcome.get("uniform_area"), outcome["cpu_seconds"]
    return [_text(value) for value in values]


def _text(value):
    if value is None:
        return "-"
    return f"{round(value, 3):g}" if isinstance(value, float) else str(value)


def _row(name, command, now, before):
    cells = [
        new if new == old else f"{new}/{old}"
        for new, old in zip(_cells(now), _cells(before), strict=True)
    ]
    remarks = {check: status for check, status in now["statuses"].items() if status != "pass"}
    for check, status in changed_statuses(now, before).items():
        remarks[check] = f"{status} (WAS {before['statuses'][check]})"
    notes = [f"{check}: {status}" for check, status in remarks.items()]
    if now["steps"] != before["steps"]:
        notes.append(f"steps {[*now['steps'].values()]}/{[*before['steps'].values()]}")
    return ROW.format(name, command, *cells, ", ".join(notes))


def _print_totals(command, outcomes, before):
    for group, members in GROUPS.items():
        names = [name for name in members if command in outcomes.get(name, ()) and name in before]
        if names := [name for name in names if in_total(before[name][command])]:
            new = sum(outcomes[name][command]["area"] for name in names)
            old = sum(before[name][command]["area"] for name in names)
            print(f"{command}, {len(names)} {group}: total area {new}/{old} = {new / old:.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES, metavar="NAME")
    parser.add_argument("--verify-only", action="store_true", help="leave out optimize")
    parser.add_argument("--record", type=Path, metavar="FILE", help="write the outcomes as JSON")
    arguments = parser.parse_args()

    before = recorded()
    outcomes = {name: {} for name in arguments.only}
    print(ROW.format(*HEADINGS))
    for command, measure in COMMANDS.items():
        for name in arguments.only:
            if command == "optimize" and (arguments.verify_only or not CASES[name].optimize):
                continue
            now = outcomes[name][command] = measure(CASES[name])
            print(_row(name, command, now, before.get(name, {}).get(command, now)), flush=True)
        _print_totals(command, outcomes, before)
    if arguments.record:
        arguments.record.write_text(json.dumps(outcomes, indent=1) + "\n", "utf-8")


if __name__ == "__main__":
    main()
