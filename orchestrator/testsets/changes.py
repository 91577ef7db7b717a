"""What differs between two versions of a test set."""

import difflib
from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal

import sqlalchemy as sa

from orchestrator.access.caller import Caller
from orchestrator.database.pages import Window, read_page
from orchestrator.grading.differences import Leeway, Mismatch, mismatches
from orchestrator.retention.tables import erased_cases
from orchestrator.shapes import Page
from orchestrator.testsets.cases import Case
from orchestrator.testsets.reading import ENVIRONMENT, MANIFEST, POLICY
from orchestrator.testsets.tables import cases
from orchestrator.versions import store as versions
from orchestrator.versions.tables import blobs, version_files

Kind = Literal["added", "removed", "edited"]

_OPEN_TO_ALL = (MANIFEST, POLICY)
"""Any other file may hold what a held-out case is about."""
_MOST_FILES = 50
_MOST_BYTES, _MOST_LINES = 200_000, 2000
_AFTER_EVERY_POSITION = 1_000_000_000


@dataclass(frozen=True)
class CaseChange:
    kind: Kind
    case: Case
    """As the later version has it, unless it was removed."""
    edits: list[Mismatch]
    """In each, `expected` is the earlier value and `actual` the later."""


@dataclass(frozen=True)
class FileChange:
    kind: Kind
    path: str
    lines: list[str] | None
    """A unified diff, for a short text that the caller may read."""


@dataclass(frozen=True)
class Changes:
    counts: Counter[str]
    """The cases of each `Kind`, and those that are:

    - `same`
    - `affected`: written the same, but run or graded differently because of another file
    - `held_out`: different, and hidden from the caller
    - `erased`: in either version, so that there is nothing to compare
    """
    cases: Page[CaseChange]
    files: list[FileChange]
    unlisted_files: int


def between(db: sa.Connection, caller: Caller, earlier: str, later: str, window: Window) -> Changes:
    ids = [versions.find(db, caller, "test_set", reference).id for reference in (earlier, later)]
    pairs = _pairs(caller, *ids)
    counted = db.execute(sa.select(pairs.c.kind, sa.func.count().label("n")).group_by(pairs.c.kind))
    listed = sa.select(pairs).where(pairs.c.kind.in_(["added", "removed", "edited"]))
    return Changes(
        Counter({row.kind: row.n for row in counted}),
        read_page(db, listed, pairs.c.position, window, _case_change),
        *_file_changes(db, caller, *ids),
    )


def _pairs(caller: Caller, earlier_id: int, later_id: int) -> sa.Subquery:
    old, new = (sa.select(cases).filter_by(version_id=each).subquery() for each in (earlier_id, later_id))
    erased = sa.select(erased_cases.c.case_id).where(erased_cases.c.version_id.in_([earlier_id, later_id]))
    written_alike = sa.cast(old.c.body, sa.Text) == sa.cast(new.c.body, sa.Text)
    hashed_alike = (old.c.input_hash == new.c.input_hash) & (old.c.grading_hash == new.c.grading_hash)
    kind = sa.case(
        (sa.func.coalesce(new.c.case_id, old.c.case_id).in_(erased), "erased"),
        (written_alike & hashed_alike, "same"),
        (written_alike, "affected"),
        (sa.false() if caller.sees_held_out else old.c.holdout | new.c.holdout, "held_out"),
        (old.c.case_id.is_(None), "added"),
        (new.c.case_id.is_(None), "removed"),
        else_="edited",
    )
    position = sa.func.coalesce(new.c.position, old.c.position + _AFTER_EVERY_POSITION)
    columns = (
        kind.label("kind"),
        position.label("position"),
        old.c.body.label("old"),
        new.c.body.label("new"),
    )
    return sa.select(*columns).join_from(old, new, old.c.case_id == new.c.case_id, full=True).subquery()


def _case_change(row: Any) -> CaseChange:
    edits = list(mismatches(row.old, row.new, Leeway())) if row.kind == "edited" else []
    return CaseChange(row.kind, Case.model_validate(row.new or row.old), edits)


def _file_changes(
    db: sa.Connection, caller: Caller, earlier_id: int, later_id: int
) -> tuple[list[FileChange], int]:
    old, new = (
        {row.path: row.blob_hash for row in db.execute(sa.select(version_files).filter_by(version_id=each))}
        for each in (earlier_id, later_id)
    )
    paths = sorted(path for path in old | new if old.get(path) != new.get(path))
    named = [path for path in paths if caller.sees_held_out or path.startswith((MANIFEST, ENVIRONMENT))]
    changes = [
        FileChange(
            "added" if path not in old else "removed" if path not in new else "edited",
            path,
            _diff(db, old.get(path), new.get(path)) if caller.sees_held_out or path in _OPEN_TO_ALL else None,
        )
        for path in named[:_MOST_FILES]
    ]
    return changes, len(paths) - len(changes)


def _diff(db: sa.Connection, old_hash: str | None, new_hash: str | None) -> list[str] | None:
    old, new = _lines(db, old_hash), _lines(db, new_hash)
    if old is None or new is None:
        return None
    return list(difflib.unified_diff(old, new, lineterm="", n=2))[2:]


def _lines(db: sa.Connection, blob_hash: str | None) -> list[str] | None:
    """None unless it is a short text."""
    if blob_hash is None:
        return []
    short = (blobs.c.hash == blob_hash) & (sa.func.length(blobs.c.content) <= _MOST_BYTES)
    raw: bytes | None = db.scalar(sa.select(blobs.c.content).where(short))
    if raw is None or b"\0" in raw:
        return None
    lines = raw.decode(errors="replace").splitlines()
    return lines if len(lines) <= _MOST_LINES else None
