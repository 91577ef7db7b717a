"""All that a page or a file shows of one trial."""

from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from api.web.formats import as_text
from api.web.marking import Piece, Quoted, contrast, quoted
from orchestrator.access.caller import Caller
from orchestrator.calls.messages import Message
from orchestrator.grading.grade import Difference, Grade
from orchestrator.grading.source import source_of
from orchestrator.jobs.queries import job_row
from orchestrator.testsets.store import load_case
from orchestrator.trials.queries import get_trial
from orchestrator.trials.views import Call, TrialDetail


@dataclass(frozen=True)
class Contrasted:
    difference: Difference
    expected: list[Piece]
    actual: list[Piece]


@dataclass(frozen=True)
class Reading:
    trial: TrialDetail
    grade: Grade | None
    """None unless it passed or failed, so that no earlier revision's grade stands in for an error."""
    differences: list[Contrasted]
    """Those that the table of fields shows are left to it."""
    source: Quoted | None
    """None when nothing was quoted."""
    prompts: dict[str, list[Message]]
    """What each step first sent to its model."""


def read_trial(db: sa.Connection, caller: Caller, trial_id: int) -> Reading:
    trial = get_trial(db, caller, trial_id)
    grade = trial.grades[-1] if trial.grades and trial.status in ("passed", "failed") else None
    marks = grade.fields if grade else ()
    # A judge may fault a field that the table shows as right.
    in_table = {mark.field for mark in marks if mark.verdict not in ("right", None)}
    in_table |= {f"{mark.field}.quote" for mark in marks if mark.quote_found is False}
    differences = [
        Contrasted(difference, *_sides(difference))
        for difference in (grade.differences if grade else ())
        if difference.path not in in_table
    ]
    source = None
    if trial.record and any(mark.quote for mark in marks):
        attached = load_case(db, job_row(db, caller, trial.job_id).graded_against_id, trial.case_id).attached
        given = source_of(trial.case, attached, trial.record)
        source = quoted(given.text, marks)
        if given.as_sent and len((with_keys := quoted(given.as_sent, marks)).located) > len(source.located):
            source = with_keys
    return Reading(trial, grade, differences, source, _prompts(trial))


def _sides(difference: Difference) -> tuple[list[Piece], list[Piece]]:
    if difference.kind == "different":
        return contrast(difference.expected, difference.actual)
    return [Piece(as_text(difference.expected))], [Piece(as_text(difference.actual))]


def _prompts(trial: TrialDetail) -> dict[str, list[Message]]:
    by_id = {call.id: call for call in trial.calls}
    used = [by_id[call_id] for call_id in (trial.record.calls if trial.record else ()) if call_id in by_id]
    # A step that failed may have used no reply, and what it sent is then all the more of interest.
    first = {call.step: call for call in reversed([*used, *trial.calls])}
    return {step: _messages(call, by_id) for step, call in first.items()}


def _messages(call: Call, by_id: dict[int, Call]) -> list[Message]:
    chain = [call]
    while (base_id := chain[-1].base_id) in by_id and base_id is not None:
        chain.append(by_id[base_id])
    earlier: Sequence[Message] = ()
    sent: list[Message] = []
    for link in reversed(chain):
        sent = [*earlier[: link.kept], *link.added]
        earlier = [*sent, link.reply.message] if link.reply else sent
    return sent
