"""Pushing a test set, and reading its cases back."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any

import sqlalchemy as sa
from pydantic import JsonValue

from orchestrator.access.caller import Caller
from orchestrator.calls.messages import Tool
from orchestrator.database.bulk import copy_rows
from orchestrator.database.pages import Window, read_page
from orchestrator.database.routine import Routine
from orchestrator.dependencies.locking import lock_all
from orchestrator.dependencies.locks import Lock, Purpose
from orchestrator.dependencies.reading import beside, within
from orchestrator.documents import read_json
from orchestrator.errors import MAX_PROBLEMS, BadInputError, Problem
from orchestrator.grading import graders
from orchestrator.grading.states import start_of
from orchestrator.importing.options import ImportOptions
from orchestrator.retention.gaps import NOT_ERASED, refuse_erased
from orchestrator.sandboxes.pinning import require_allowed
from orchestrator.shapes import Page, Value
from orchestrator.testsets import checks
from orchestrator.testsets.attachments import Attached
from orchestrator.testsets.cases import Case, Manifest
from orchestrator.testsets.environment import EndState, EnvironmentCheck
from orchestrator.testsets.examination import MANIFEST, Examiner, GradingNeeds
from orchestrator.testsets.misspellings import doubtful_paths
from orchestrator.testsets.proofs import action_list_of, has_proof
from orchestrator.testsets.reading import (
    TestSetContent,
    check_against_environment,
    read_test_set,
)
from orchestrator.testsets.tables import cases
from orchestrator.text import dump_json, storable
from orchestrator.versions import store as versions
from orchestrator.versions.store import Draft, Pushed, Succession, SupersededError
from orchestrator.versions.views import Notice

ENVIRONMENT_FOLDER = "environment/"
_STATE_FILE = ENVIRONMENT_FOLDER + "state.json"
_BROKEN_CASES_LISTED = 100


class StoredTestSet(Value):
    """The content of a test-set version, apart from its cases and files."""

    manifest: Manifest = Manifest()
    environment_hash: str | None = None
    tools: tuple[Tool, ...] = ()
    customer_tools: tuple[Tool, ...] = ()
    needs: GradingNeeds = GradingNeeds()
    tables_blob: str | None = None
    """The starting state as JSON, when it is a database."""


@dataclass(frozen=True)
class StoredCase:
    case: Case
    end_state: EndState | None
    attached: Attached


@dataclass(frozen=True)
class _Findings:
    """What the environment shows about one case."""

    end_state: EndState | None = None
    broken: str | None = None
    passed_by_doing_nothing: bool | None = None
    solvable: bool | None = None


@dataclass(frozen=True, slots=True)
class _Columns:
    """What is stored beside a case's body."""

    case_id: str
    input_hash: str
    grading_hash: str
    tags: tuple[str, ...]
    origin: str
    holdout: bool
    has_customer: bool
    attached: str | None


def push(
    engine: sa.Engine,
    caller: Caller,
    name: str,
    files: Mapping[str, bytes],
    options: ImportOptions | None = None,
    succession: Succession | None = None,
) -> Pushed:
    caller.require("runner")
    content = read_test_set(files, options)
    examiner = Examiner(content.manifest, content.files, content.world_hash, content.cases)
    examined = _examine_cases(examiner, content)
    requirements: dict[Purpose, list[str]] = {
        "tools": within(content.files, [PurePosixPath(ENVIRONMENT_FOLDER)]),
        "graders": beside(content.files, examiner.functions),
    }
    with engine.begin() as db:
        _refuse_erased(db, caller, name, content)
        if content.has_environment or requirements["graders"]:
            require_allowed(db, content.manifest.image, field="image", file=MANIFEST)
        if known := versions.with_hash(db, caller, "test_set", name, content.hash):
            if content.has_database:
                found = versions.find(db, caller, "test_set", str(known.version))
                _with_tables(content, starting_state(db, StoredTestSet.model_validate(found.content), {}))
            return Pushed(versions.renew_notices(db, caller, known.version, content.notices), created=False)
        earlier = versions.latest_locks(db, caller, "test_set", name)
    locks = lock_all(engine, content.files, requirements, content.manifest.image, earlier)
    check = _check(engine, content, locks.get("tools"))
    tools, tables = check.tools, None
    if content.has_database:
        content = _with_tables(content, check.start or {})
        tables = dump_json(content.start).encode()
    findings = _examine(content, check, examiner.needs())
    stored = StoredTestSet(
        manifest=content.manifest,
        environment_hash=content.environment_hash,
        tools=tools,
        customer_tools=check.customer_tools,
        needs=examiner.needs(),
        tables_blob=hashlib.sha256(tables).hexdigest() if tables else None,
    )
    summary = _summary(content, examined, tools, findings)
    summary["customer_tools"] = [tool.name for tool in check.customer_tools]
    draft = Draft("test_set", name, content.hash, stored, summary, content.files, content.notices, locks)

    def write_rows(db: sa.Connection, version_id: int) -> None:
        try:
            _refuse_erased(db, caller, name, content)
        except BadInputError:
            if succession:
                raise SupersededError(f"a case of {name} has been erased meanwhile; try again") from None
            raise
        if tables:
            versions.keep_blob(db, tables)
        copy_rows(db, cases, _rows(version_id, content, examined, findings))

    return versions.add(engine, caller, draft, write_rows, succession)


def starting_state(
    db: sa.Connection, content: StoredTestSet, files: Mapping[str, bytes]
) -> dict[str, JsonValue]:
    if content.tables_blob:
        files = {_STATE_FILE: versions.load_blob(db, content.tables_blob)}
    state = read_json(_STATE_FILE, files[_STATE_FILE]) if _STATE_FILE in files else {}
    assert isinstance(state, dict), "reading the test set refuses any other state"
    return state


def clock_files(manifest: Manifest) -> dict[str, bytes]:
    """What tells a sandbox the time that its test set states."""
    return {".now": manifest.now.encode()} if manifest.now else {}


def load_case(db: sa.Connection, version_id: int, case_id: str) -> StoredCase:
    row = _CASE.first(db, {"version": version_id, "case": case_id})
    end_state = row.end_state and EndState.model_validate(row.end_state)
    return StoredCase(Case.model_validate(row.body), end_state, Attached.model_validate(row.attached or {}))


_CASE = Routine("SELECT body, end_state, attached FROM cases WHERE version_id = :version AND case_id = :case")


def list_cases(db: sa.Connection, caller: Caller, reference: str, window: Window) -> Page[Case]:
    version = versions.find(db, caller, "test_set", reference)
    query = sa.select(cases.c.body).where(cases.c.version_id == version.id, NOT_ERASED)
    if not caller.sees_held_out:
        query = query.where(~cases.c.holdout)
    return read_page(db, query, cases.c.position, window, lambda row: Case.model_validate(row.body))


def _refuse_erased(db: sa.Connection, caller: Caller, name: str, content: TestSetContent) -> None:
    refuse_erased(db, caller, name, content.cases_file, zip(content.cases, content.lines, strict=True))


def _examine_cases(examiner: Examiner, content: TestSetContent) -> list[_Columns]:
    """Adds what it finds to the content's notices."""
    examined: list[_Columns] = []
    problems: list[Problem] = []
    knows_state = content.has_environment and not content.has_database
    if knows_state:
        _note_doubtful_rules(content)
    for case, line in zip(content.cases, content.lines, strict=True):
        try:
            seen = examiner.examine(case, content.cases_file, line)
        except BadInputError as error:
            problems += (problem for problem in error.problems if problem not in problems)
            if len(problems) >= MAX_PROBLEMS:
                break
            continue
        for notice in seen.notices:
            content.notices.add(notice, held_out=case.holdout)
        if knows_state:
            _note_doubtful_case(content, case, line)
        attached = seen.attached.model_dump_json() if case.attachments else None
        about = (case.tags, case.origin, case.holdout, case.customer is not None)
        examined.append(_Columns(case.id, seen.input_hash, seen.grading_hash, *about, attached))
    if problems:
        raise BadInputError(*problems)
    return examined


def _note_doubtful_rules(content: TestSetContent) -> None:
    for message, name in doubtful_paths(content.manifest.grading, content.start):
        content.notices.add(Notice(kind="doubtful", message=message, field=f"grading.{name}", file=MANIFEST))


def _note_doubtful_case(content: TestSetContent, case: Case, line: int) -> None:
    place = {"case_id": case.id, "file": content.cases_file, "line": line}
    for message, name in doubtful_paths(case.expected, content.start):
        notice = Notice(kind="doubtful", message=message, field=f"expected.{name}")
        content.notices.add(notice.model_copy(update=place), held_out=case.holdout)


def _with_tables(content: TestSetContent, tables: dict[str, JsonValue]) -> TestSetContent:
    """Adds the notices that had to wait until a sandbox had read the database."""
    content = replace(content, start=tables)
    _note_doubtful_rules(content)
    for case, line in zip(content.cases, content.lines, strict=True):
        _note_doubtful_case(content, case, line)
    return content


def _check(engine: sa.Engine, content: TestSetContent, lock: Lock | None) -> EnvironmentCheck:
    if content.environment_hash is None:
        return EnvironmentCheck()
    files = {path: raw for path, raw in content.files.items() if path.startswith(ENVIRONMENT_FOLDER)}
    action_lists = list(filter(None, map(action_list_of, content.cases)))
    files, image = files | clock_files(content.manifest), content.manifest.image
    check = checks.run(engine, checks.Check(content.environment_hash, files, action_lists, image, lock))
    if check.problems:
        raise BadInputError(*check.problems)
    return check


def _examine(content: TestSetContent, check: EnvironmentCheck, needs: GradingNeeds) -> list[_Findings]:
    if content.environment_hash is None:
        if content.manifest.environment.own_tools is not None:
            check_against_environment(content, check)
        return [_Findings()] * len(content.cases)
    check_against_environment(content, check)
    end_states = iter(check.end_states)
    findings = []
    for case in content.cases:
        end_state = next(end_states) if action_list_of(case) else EndState()
        context = graders.Context(content.manifest, start_of(case, content.start), end_state, needs)
        broken = graders.broken(case.expected, context)
        idle = not broken and graders.passes_by_doing_nothing(case.expected, context)
        solvable = not broken and has_proof(case) and graders.passes_by_its_actions(case.expected, context)
        findings.append(_Findings(end_state, broken and storable(broken), idle, solvable))
    return findings


def _summary(
    content: TestSetContent, examined: list[_Columns], tools: tuple[Tool, ...], findings: list[_Findings]
) -> dict[str, Any]:
    broken = [
        {"case_id": case.case_id, "cause": found.broken}
        for case, found in zip(examined, findings, strict=True)
        if found.broken and not case.holdout
    ]
    idle = sum(bool(found.passed_by_doing_nothing) for found in findings)
    return {
        "cases": len(content.cases),
        "held_out": sum(case.holdout for case in examined),
        "passed_by_doing_nothing": idle if content.has_environment else None,
        "broken_cases": broken[:_BROKEN_CASES_LISTED],
        "tools": [tool.name for tool in tools],
    }


def _rows(
    version_id: int, content: TestSetContent, examined: list[_Columns], findings: list[_Findings]
) -> Iterator[tuple[object, ...]]:
    for position, (entry, case, found) in enumerate(
        zip(content.cases.entries, examined, findings, strict=True)
    ):
        yield (
            version_id,
            case.case_id,
            position,
            entry.body.decode(),
            case.input_hash,
            case.grading_hash,
            list(case.tags),
            case.origin,
            case.holdout,
            case.has_customer,
            found.end_state and found.end_state.model_dump_json(),
            found.broken,
            found.passed_by_doing_nothing,
            found.solvable,
            case.attached,
        )
