"""A result's checks in the JUnit form that CI servers read."""

import re
from xml.etree import ElementTree

from gammahw.results import Result

_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def junit_xml(result: Result) -> str:
    """A test case for each check.

    One that could not be judged is an error, since CI servers show a skipped case as a success.
    """
    statuses = [check.status for check in result.checks]
    counts = {
        "name": f"gammahw.{result.kind}",
        "tests": str(len(statuses)),
        "failures": str(statuses.count("fail")),
        "errors": str(statuses.count("not-run")),
        "skipped": "0",
    }
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts)
    properties = ElementTree.SubElement(suite, "properties")
    ElementTree.SubElement(properties, "property", name="verdict", value=result.verdict)
    for check in result.checks:
        case = ElementTree.SubElement(suite, "testcase", classname=counts["name"], name=check.name)
        detail, advice = (_NOT_XML.sub("?", text) for text in (check.detail, check.advice))
        if check.status == "pass":
            ElementTree.SubElement(case, "system-out").text = detail
        else:
            tag = "failure" if check.status == "fail" else "error"
            ElementTree.SubElement(case, tag, message=detail).text = f"{detail}\n{advice}".strip()
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'
