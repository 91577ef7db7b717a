"""A job that has ended, as a recording."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa

from orchestrator.access.caller import Caller
from orchestrator.calls.messages import Reply
from orchestrator.calls.tables import calls
from orchestrator.errors import ConflictError
from orchestrator.jobs.queries import job_row
from orchestrator.jobs.views import Plan
from orchestrator.pipelines.steps import CUSTOMER, GRADING_STEPS
from orchestrator.recordings.lines import Header, RecordedCall, RecordedTrial
from orchestrator.retention.gaps import require_transcripts
from orchestrator.shapes import Input
from orchestrator.text import dump_json
from orchestrator.trials.queries import visible_to
from orchestrator.trials.record import Record
from orchestrator.trials.tables import trials
from orchestrator.versions import store as versions

_TRIALS_AT_ONCE = 100
_PURPOSE = "be exported as a recording"


def export(engine: sa.Engine, caller: Caller, job_id: str) -> Iterator[str]:
    """The lines of the recording. A refusal is raised here, before the first of them is asked for."""
    with engine.connect() as db:
        job = job_row(db, caller, job_id)
        if job.finished_at is None:
            raise ConflictError(f"job {job_id} is still {job.status}; export it once it has ended")
        require_transcripts(db, job_id, _PURPOSE)
        note = _provenance(db, caller, job_id, Plan.model_validate(job.plan))
    return _lines(engine, caller, job_id, Header(recording=1, note=note))


def _provenance(db: sa.Connection, caller: Caller, job_id: str, plan: Plan) -> str:
    """Where the replies came from. A replayed job passes on its recording's note, such as "samples"."""
    sources = {
        versions.find(db, caller, "recording", str(model.recording)).content.get("note", "")
        if model.recording
        else f"Replies of {model.settings.model} in job {job_id}."
        for model in plan.models.values()
    }
    return " ".join(sorted(sources)).strip()[:1000]


def _lines(engine: sa.Engine, caller: Caller, job_id: str, header: Header) -> Iterator[str]:
    yield _line(header)
    recorded = sa.select(trials).where(
        trials.c.job_id == job_id, trials.c.record.is_not(None), visible_to(caller)
    )
    last = 0
    while True:
        with engine.connect() as db:
            require_transcripts(db, job_id, _PURPOSE)
            rows = db.execute(
                recorded.where(trials.c.id > last).order_by(trials.c.id).limit(_TRIALS_AT_ONCE)
            ).all()
            columns = (column for column in calls.c if column.name not in ("added", "head"))
            # By id too, as inherited calls belong to another job's trials.
            used_ids = sa.literal([n for row in rows for n in row.record["calls"]], sa.ARRAY(sa.BigInteger))
            wanted = calls.c.trial_id.in_([row.id for row in rows]) | (calls.c.id == sa.any_(used_ids))
            query = sa.select(*columns).where(wanted)
            journal = {call.id: call for call in db.execute(query.order_by(calls.c.id))}
        if not rows:
            return
        for_grading = defaultdict(list)
        for call in journal.values():
            if call.step in GRADING_STEPS and call.state == "answered":
                for_grading[call.trial_id].append(call.id)
        for row in rows:
            record = Record.model_validate(row.record)
            used = tuple(_recorded(journal[call_id]) for call_id in (*record.calls, *for_grading[row.id]))
            if record.last_turn:
                # A program may take that turn with no call, and a replay must still give it.
                used += (RecordedCall(step=CUSTOMER),)
            yield _line(
                RecordedTrial(
                    case=row.case_id, trial=row._mapping["index"], calls=used, failure=record.failure
                )
            )
        last = rows[-1].id


def _recorded(call: Any) -> RecordedCall:
    reply = Reply.model_validate(call.reply)
    return RecordedCall(
        step=call.step,
        content=reply.message.content,
        tool_calls=reply.message.tool_calls,
        stop=reply.stop,
        usage=reply.usage,
        served_model=reply.served_model,
        latency_ms=call.latency_ms,
        request=call.request_hash,
    )


def _line(model: Input) -> str:
    return dump_json(model.model_dump(mode="json", exclude_defaults=True)) + "\n"
