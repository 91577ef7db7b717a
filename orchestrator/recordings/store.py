"""Pushing a recording, and looking a trial up in it."""

from collections.abc import Mapping

import sqlalchemy as sa
from pydantic import ValidationError

from orchestrator.access.caller import Caller
from orchestrator.database.bulk import copy_rows
from orchestrator.documents import read_json_lines
from orchestrator.errors import MAX_PROBLEMS, BadInputError, Problem, problems_of
from orchestrator.recordings.lines import Header, RecordedTrial
from orchestrator.recordings.tables import recorded_trials
from orchestrator.text import digest, dump_json
from orchestrator.versions import store as versions
from orchestrator.versions.store import Draft, Pushed


def push(engine: sa.Engine, caller: Caller, name: str, files: Mapping[str, bytes]) -> Pushed:
    caller.require("runner")
    if len(files) != 1:
        raise BadInputError.at("a recording is one JSON Lines file", field="files")
    header, bodies = _read(*next(iter(files.items())))
    content_hash = "1:" + digest([header.note, [bodies[key] for key in sorted(bodies)]])
    summary = {"cases": len({case_id for case_id, _ in bodies})}

    def write_rows(db: sa.Connection, version_id: int) -> None:
        copy_rows(db, recorded_trials, ((version_id, *key, body) for key, body in bodies.items()))

    return versions.add(
        engine, caller, Draft("recording", name, content_hash, header, summary, {}), write_rows
    )


def load_trial(db: sa.Connection, version_id: int, case_id: str, index: int) -> RecordedTrial | None:
    rows = recorded_trials.c
    query = sa.select(rows.body).where(
        rows.version_id == version_id, rows.case_id == case_id, rows["index"] == index
    )
    body = db.scalar(query)
    return None if body is None else RecordedTrial.model_validate(body)


def _read(path: str, raw: bytes) -> tuple[Header, dict[tuple[str, int], str]]:
    header = Header(recording=1)
    bodies: dict[tuple[str, int], str] = {}
    problems: list[Problem] = []
    for position, (line, value) in enumerate(read_json_lines(path, raw)):
        try:
            if position == 0 and isinstance(value, dict) and "recording" in value:
                header = Header.model_validate(value)
                continue
            trial = RecordedTrial.model_validate(value)
        except ValidationError as error:
            problems += problems_of(error, file=path, line=line)
        else:
            if (trial.case, trial.trial) in bodies:
                message = f"trial {trial.trial} of case {trial.case!r} is recorded twice"
                problems.append(Problem(message=message, file=path, line=line))
            bodies[trial.case, trial.trial] = dump_json(trial.model_dump(mode="json", exclude_defaults=True))
        if len(problems) >= MAX_PROBLEMS:
            break
    if problems:
        raise BadInputError(*problems)
    if not bodies:
        raise BadInputError.at("holds no trial", file=path)
    return header, bodies
