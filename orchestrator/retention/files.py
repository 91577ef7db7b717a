"""Erasing a case from the files that were pushed with it, and from what their pushes said of it."""

import gzip
import json
import re
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import sqlalchemy as sa

from orchestrator.retention import traces
from orchestrator.retention.gaps import NOT_ERASED
from orchestrator.retention.subject import Subject
from orchestrator.retention.views import ERASED
from orchestrator.testsets.attachments import ATTACHMENT_PATHS
from orchestrator.testsets.cases import Case
from orchestrator.testsets.graders import Function
from orchestrator.testsets.reading import ENVIRONMENT, MANIFEST
from orchestrator.testsets.store import StoredTestSet
from orchestrator.testsets.tables import cases
from orchestrator.versions.notices import NoticeLog
from orchestrator.versions.store import keep_blob, load, load_blob
from orchestrator.versions.tables import blobs, version_files, versions

_GZIP_HEADER_BYTES = 10


def erase_files(db: sa.Connection, subject: Subject) -> tuple[list[str], list[str]]:
    """The paths that went, and the files that hold the case too but have to stay."""
    gone, remaining = set(), set()
    graded_with = cache(partial(_read_by_graders, db))
    for file in _holding(db, subject):
        place = f"{file.path} in {file.name}@{file.number}"
        if file.version_id not in subject.version_ids:
            remaining.add(f"{place}, which is another {file.kind.replace('_', ' ')}")
        elif file.path in graded_with(file.version_id):
            remaining.add(f"{place}, which a grader can read")
        elif _is_needed(db, file):
            remaining.add(f"{place}, which other cases need")
        else:
            db.execute(sa.delete(version_files).filter_by(version_id=file.version_id, path=file.path))
            _forget(db, file.blob_hash)
            gone.add(file.path)
    return sorted(gone), sorted(remaining)


def erase_notices(db: sa.Connection, subject: Subject) -> None:
    for version in db.execute(sa.select(versions).where(versions.c.id.in_(subject.version_ids))).all():
        summary = dict(version.summary)
        summary["notices"] = [one for one in summary.get("notices", ()) if not _is_about(one, subject)]
        summary["broken_cases"] = blank_broken(summary.get("broken_cases", []), subject.case_id)
        if log := summary.get("notice_log"):
            lines = _lines(load_blob(db, log))
            kept = [line for line in lines if not _is_about(json.loads(line[1:]), subject)]
            if len(kept) < len(lines):
                summary["notice_log"] = keep_blob(db, gzip.compress(b"".join(kept), 1, mtime=0))
        db.execute(sa.update(versions).where(versions.c.id == version.id).values(summary=summary))
    # Those that were just replaced, and those that a later push of the same content replaced.
    for log in _unused_logs(db):
        if any(_is_about(json.loads(line[1:]), subject) for line in _lines(load_blob(db, log))):
            _forget(db, log)


def blank_broken(broken: list[dict[str, str]], case_id: str) -> list[dict[str, str]]:
    return [one | {"cause": ERASED} if one["case_id"] == case_id else one for one in broken]


def _holding(db: sa.Connection, subject: Subject) -> list[Any]:
    """The project's files that the case attaches, or that hold its words."""
    mine = (
        sa.select(version_files, versions.c.kind, versions.c.name, versions.c.number)
        .join(versions)
        .where(versions.c.project == subject.project)
    )
    hashes = {file["hash"] for row in subject.rows for file in (row.attached or {}).get("files", ())}
    if spelled := traces.spellings(subject.phrases):
        files = mine.with_only_columns(version_files.c.blob_hash)
        hashes.update(_with_words(db, files, spelled))
    return list(db.execute(mine.where(version_files.c.blob_hash.in_(hashes))))


def _with_words(db: sa.Connection, files: sa.Select[str], spelled: list[bytes]) -> Iterator[str]:
    # One at a time, since together they may not fit in memory.
    for blob_hash in db.scalars(files.distinct()).all():
        content = load_blob(db, blob_hash)
        if any(spelling in content for spelling in spelled) or traces.in_workbook(content, spelled):
            yield blob_hash


def _read_by_graders(db: sa.Connection, version_id: int) -> set[str]:
    """Its schemas. A Python grader is given every file but images and PDFs, and may open any."""
    content = StoredTestSet.model_validate(load(db, version_id).content)
    if not _has_function(db, version_id, content):
        return set(content.needs.schemas)
    paths = db.scalars(sa.select(version_files.c.path).filter_by(version_id=version_id))
    return {*content.needs.schemas, *(one for one in paths if not re.search(ATTACHMENT_PATHS, one.lower()))}


def _has_function(db: sa.Connection, version_id: int, content: StoredTestSet) -> bool:
    if any(isinstance(grader, Function) for grader in content.manifest.grading.graders):
        return True
    likely = sa.cast(cases.c.body, sa.Text).contains('"python"')
    query = sa.select(cases.c.body).where(cases.c.version_id == version_id, likely, NOT_ERASED)
    with db.scalars(query, execution_options={"yield_per": 50}) as bodies:
        graders = (grader for body in bodies for grader in Case.model_validate(body).expected.all_graders())
        return any(isinstance(grader, Function) for grader in graders)


def _is_needed(db: sa.Connection, file: Any) -> bool:
    if file.path == MANIFEST or file.path.startswith(ENVIRONMENT) or file.path.endswith(".py"):
        return True
    attaches = sa.cast(cases.c.attached, sa.Text).contains(file.blob_hash)
    return bool(
        db.scalar(sa.select(sa.exists().where(cases.c.version_id == file.version_id, attaches, NOT_ERASED)))
    )


def _forget(db: sa.Connection, blob_hash: str) -> None:
    """Unless another version, of any project, has a file with the same bytes."""
    used = sa.exists().where(version_files.c.blob_hash == blob_hash)
    db.execute(sa.delete(blobs).where(blobs.c.hash == blob_hash, ~used))


def _unused_logs(db: sa.Connection) -> list[str]:
    header = NoticeLog().pack()[:_GZIP_HEADER_BYTES]
    # The last byte of the header names an operating system, and differs between two ways of packing.
    packed = sa.func.substr(blobs.c.content, 1, len(header) - 1) == header[:-1]
    a_file = sa.exists().where(version_files.c.blob_hash == blobs.c.hash)
    logs = db.scalars(sa.select(blobs.c.hash).where(packed, ~a_file)).all()
    summaries = sa.select(versions.c.summary).where(versions.c.kind == "test_set")
    used = {one.get("notice_log") for one in db.scalars(summaries, execution_options={"yield_per": 50})}
    return [log for log in logs if log not in used]


def _lines(log: bytes) -> list[bytes]:
    return gzip.decompress(log).splitlines(keepends=True)


def _is_about(notice: dict[str, Any], subject: Subject) -> bool:
    return notice.get("case_id") == subject.case_id or any(
        one in notice["message"] for one in subject.phrases
    )
