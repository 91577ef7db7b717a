"""The two pages that a build leaves for people: what it assumed, and what it dropped."""

import re

from orchestrator.builds.views import Assumption, Basis, BuildReport, Ground

_MARKUP = re.compile(r"[\\`*\[\]<>&|~]|(?<!\w)_|_(?!\w)|^[#+-]")
_LOOPHOLES = "The policy asks for them, and no health check does. Add one, or list them in `required_calls`."


def subjects_of(report: BuildReport) -> list[tuple[str, Basis]]:
    world = [("The world", report.world)] if report.world else []
    return [*world, *((tool.name, tool) for tool in report.tools)]


def loopholes(report: BuildReport) -> list[tuple[str, str]]:
    """By fault, the steps that a trial can skip."""
    return [
        (fault.id, ", ".join(action.name for action in fault.skippable))
        for fault in report.faults
        if fault.skippable
    ]


def assumptions(report: BuildReport) -> str:
    subjects = subjects_of(report)
    lines = [
        "# Assumptions",
        "",
        "Model-written. Each quote was found word for word; whether it bears out its rule was not checked.",
        "",
        "## Where the policy needs a decision",
    ]
    for name, basis in subjects:
        lines += _section(name, list(map(_assumed, basis.assumptions)))
    if not any(basis.assumptions for _, basis in subjects):
        lines += ["", "The model listed none."]
    if skippable := [f"- {_text(fault)}: {_text(steps)}" for fault, steps in loopholes(report)]:
        lines += ["", "## Steps that an agent can skip and still pass", "", _LOOPHOLES, "", *skippable]
    lines += ["", "## What rests on the policy"]
    for name, basis in subjects:
        lines += _section(name, list(map(_quoted, basis.grounds)) or ["- Nothing was quoted."])
    handoffs = [f'- {_text(one.id)}: "{_text(one.handoff)}"' for one in report.faults if one.handoff]
    return "\n".join(lines + _section("Faults that the agent may not repair", handoffs)) + "\n"


def dropped(report: BuildReport) -> str:
    gone = [f"- The {one.kind} {_text(one.name)}: {_text(one.reason)}" for one in report.dropped]
    sent = [
        f"- {_text(one.subject)}, round {one.round}: {_text(problem.removeprefix('- '))}"
        for one in report.repairs
        for problem in one.problem.split("\n- ")
    ]
    lines = ["# Dropped", "", *(gone or ["Nothing."]), "", "## Sent back to the model", ""]
    return "\n".join(lines + (sent or ["Nothing."])) + "\n"


def _section(title: str, items: list[str]) -> list[str]:
    return ["", f"### {_text(title)}", "", *items] if items else []


def _assumed(one: Assumption) -> str:
    return f"- {_text(one.assumed)}" + (f" **To decide:** {_text(one.question)}" if one.question else "")


def _quoted(one: Ground) -> str:
    place = f"{one.source}:{one.line}" if one.line else one.source
    return f"- {_text(one.rule)}\n  > {_text(one.quote)} ({_text(place)})"


def _text(text: str) -> str:
    """On one line, with nothing that Markdown or a terminal would act on."""
    line = "".join(filter(str.isprintable, " ".join(text.split())))
    return _MARKUP.sub(r"\\\g<0>", line)
