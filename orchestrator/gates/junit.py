"""A gate as JUnit XML: a test for each rule, after one for the job itself."""

from xml.etree import ElementTree

from orchestrator.gates.links import Links
from orchestrator.gates.views import Gate, RuleResult

_ELEMENTS = {"failed": "failure", "unmeasured": "error", "overridden": "skipped"}


def junit(gate: Gate, links: Links) -> bytes:
    waiting = gate.status == "incomplete"
    whole = RuleResult(
        rule="complete",
        status="unmeasured" if waiting else "passed",
        detail=gate.summary if waiting else f"{gate.trials.graded:,} of {gate.trials.total:,} trials graded.",
    )
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name="trialyard gate")
    for rule in (whole, *gate.rules):
        test = ElementTree.SubElement(suite, "testcase", classname="trialyard.gate", name=_text(rule.rule))
        lines = _explanation(rule, gate, links)
        element = ElementTree.SubElement(test, _ELEMENTS.get(rule.status, "system-out"))
        element.text = "\n".join(map(_text, lines))
        if rule.status in _ELEMENTS:
            element.set("message", _text(lines[0]))
    for holder in (root, suite):
        holder.set("tests", str(len(suite)))
        for total, tag in (("failures", "failure"), ("errors", "error")):
            holder.set(total, str(len(suite.findall(f"*/{tag}"))))
    suite.set("skipped", str(len(suite.findall("*/skipped"))))
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return document + b"\n"


def _explanation(rule: RuleResult, gate: Gate, links: Links) -> list[str]:
    lines = [f"Overridden by {rule.override.by}: {rule.override.reason}"] if rule.override else []
    lines.append(rule.detail)
    if rule.rule == "inventions":
        lines += [
            f"{one.case_id}, {one.label}: {links.trial(one.candidate.trial_ids[0])}"
            for one in gate.new_inventions
        ]
    else:
        lines += [f"{case_id}: {links.case(gate.job_id, case_id)}" for case_id in rule.case_ids]
    return [*lines, links.job(gate.job_id, gate.revision)]


def _text(text: str) -> str:
    """XML cannot hold most control characters, even escaped."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
