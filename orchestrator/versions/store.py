"""Storing and finding versions of any kind."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel
from sqlalchemy.dialects.postgresql import insert

from orchestrator.access.caller import Caller
from orchestrator.database.pages import Window, read_page
from orchestrator.dependencies.locks import Lock, Purpose
from orchestrator.errors import BadInputError, ConflictError, NotFoundError, choices
from orchestrator.shapes import Page
from orchestrator.versions.notices import NoticeLog, unpack
from orchestrator.versions.tables import blobs, version_files, versions
from orchestrator.versions.views import Kind, Notice, Version, VersionRef


@dataclass(frozen=True)
class Stored:
    id: int
    view: Version
    content: dict[str, Any]

    @property
    def ref(self) -> VersionRef:
        return VersionRef(name=self.view.name, version=self.view.version, hash=self.view.hash)


@dataclass(frozen=True)
class Pushed:
    version: Version
    created: bool


class SupersededError(ConflictError):
    """What a new version was made from has changed since it was read."""


@dataclass(frozen=True)
class Succession:
    """For a version that is made from the latest, and must not undo a push that came between."""

    after: int
    """The number of that version, or 0."""
    record: Callable[[sa.Connection, int], None]
    """Runs in the transaction that stores the new version, and is given its id."""


@dataclass(frozen=True)
class Draft:
    """A version that has passed its checks."""

    kind: Kind
    name: str
    hash: str
    content: BaseModel
    summary: Mapping[str, Any]
    """The fields of `Version` that belong to this kind."""
    files: Mapping[str, bytes]
    notices: NoticeLog | None = None
    locks: Mapping[Purpose, Lock] = field(default_factory=dict)


def hold(db: sa.Connection, caller: Caller, kind: Kind, name: str) -> None:
    """Until this transaction ends, nobody else adds a version of that name or erases one of its cases."""
    key = sa.func.hashtextextended(f"{caller.project}/{kind}/{name}", 0)
    db.execute(sa.select(sa.func.pg_advisory_xact_lock(key)))


def add(
    engine: sa.Engine,
    caller: Caller,
    draft: Draft,
    write_rows: Callable[[sa.Connection, int], None] | None = None,
    succession: Succession | None = None,
) -> Pushed:
    """Store a version whole or not at all. `write_rows` adds what belongs to its kind."""
    named = _named(caller, draft.kind, draft.name)
    with engine.begin() as db:
        hold(db, caller, draft.kind, draft.name)
        if known := with_hash(db, caller, draft.kind, draft.name, draft.hash):
            return known
        last = db.scalar(sa.select(sa.func.max(versions.c.number)).where(named)) or 0
        if succession and succession.after != last:
            raise SupersededError(f"{draft.name} has had a new version meanwhile; try again")
        summary = {**draft.summary, **(_keep_notices(db, draft.notices) if draft.notices else {})}
        if draft.locks:
            summary["dependencies"] = {key: one.model_dump(mode="json") for key, one in draft.locks.items()}
        row = db.execute(
            insert(versions)
            .values(
                project=caller.project,
                kind=draft.kind,
                name=draft.name,
                number=last + 1,
                hash=draft.hash,
                content=draft.content.model_dump(mode="json", exclude_defaults=True),
                summary=summary,
            )
            .returning(versions)
        ).one()
        _write_files(db, row.id, draft.files)
        if write_rows:
            write_rows(db, row.id)
        if succession:
            succession.record(db, row.id)
        return Pushed(_view(row), created=True)


def renew_notices(db: sa.Connection, caller: Caller, version: Version, notices: NoticeLog) -> Version:
    """Notices are about the latest push, whose rows and lines may differ for the same content."""
    this = _named(caller, version.kind, version.name) & (versions.c.number == version.version)
    summary = db.execute(sa.select(versions.c.summary).where(this)).scalar_one() | _keep_notices(db, notices)
    return _view(db.execute(versions.update().where(this).values(summary=summary).returning(versions)).one())


def all_notices(db: sa.Connection, caller: Caller, kind: Kind, reference: str) -> Iterator[Notice]:
    """The connection is not needed once this has returned."""
    version = find(db, caller, kind, reference)
    summary = db.execute(sa.select(versions.c.summary).where(versions.c.id == version.id)).scalar_one()
    if "notice_log" not in summary:
        return iter(version.view.notices)
    return unpack(load_blob(db, summary["notice_log"]), with_held_out=caller.sees_held_out)


def with_hash(db: sa.Connection, caller: Caller, kind: Kind, name: str, content_hash: str) -> Pushed | None:
    query = sa.select(versions).where(_named(caller, kind, name), versions.c.hash == content_hash)
    row = db.execute(query).first()
    return Pushed(_view(row), created=False) if row else None


def latest_locks(db: sa.Connection, caller: Caller, kind: Kind, name: str) -> dict[Purpose, Lock]:
    query = sa.select(versions).where(_named(caller, kind, name)).order_by(versions.c.number.desc()).limit(1)
    row = db.execute(query).first()
    return _view(row).dependencies if row else {}


def find(db: sa.Connection, caller: Caller, kind: Kind, reference: str) -> Stored:
    """`name@3`, or `name` for the highest version."""
    caller.require("viewer")
    name, _, number = reference.partition("@")
    query = sa.select(versions).where(_named(caller, kind, name)).order_by(versions.c.number.desc()).limit(1)
    if row := db.execute(query.where(versions.c.number == int(number)) if number else query).first():
        return _stored(row)
    noun = kind.replace("_", " ")
    if latest := db.execute(query).first():
        raise NotFoundError(f"the {noun} {name!r} has no version {number}; its latest is {latest.number}")
    names = db.scalars(sa.select(versions.c.name).where(_of_kind(caller, kind)).distinct())
    raise NotFoundError(f"there is no {noun} {name!r}; {choices(name, names)}")


def beside_latest(engine: sa.Engine, caller: Caller, version: Version) -> Version:
    with engine.connect() as db:
        latest = db.scalar(
            sa.select(sa.func.max(versions.c.number)).where(_named(caller, version.kind, version.name))
        )
    return version if latest == version.version else version.model_copy(update={"latest": latest})


def find_for_field(db: sa.Connection, caller: Caller, kind: Kind, reference: str, field: str) -> Stored:
    try:
        return find(db, caller, kind, reference)
    except NotFoundError as error:
        raise BadInputError.at(str(error), field=field) from None


def load(db: sa.Connection, version_id: int) -> Stored:
    return _stored(db.execute(sa.select(versions).where(versions.c.id == version_id)).one())


def load_files(db: sa.Connection, version_id: int, folder: str = "", *, but: str = "$.") -> dict[str, bytes]:
    """`but` is a regular expression for the paths to leave out."""
    query = (
        sa.select(version_files.c.path, blobs.c.content)
        .join_from(version_files, blobs)
        .where(version_files.c.version_id == version_id, version_files.c.path.startswith(folder))
        .where(~version_files.c.path.regexp_match(but, flags="i"))
    )
    return {row.path: row.content for row in db.execute(query)}


def keep_blob(db: sa.Connection, content: bytes) -> str:
    """Gives its SHA-256, by which it is loaded."""
    blob_hash = hashlib.sha256(content).hexdigest()
    db.execute(insert(blobs).values(hash=blob_hash, content=content).on_conflict_do_nothing())
    return blob_hash


def load_blob(db: sa.Connection, blob_hash: str) -> bytes:
    content: bytes = db.execute(sa.select(blobs.c.content).where(blobs.c.hash == blob_hash)).scalar_one()
    return content


def list_latest(db: sa.Connection, caller: Caller, kind: Kind, window: Window) -> Page[Version]:
    caller.require("viewer")
    latest = sa.select(sa.func.max(versions.c.id)).where(_of_kind(caller, kind)).group_by(versions.c.name)
    query = sa.select(versions).where(versions.c.id.in_(latest))
    return read_page(db, query, versions.c.id, window, _view, newest_first=True)


def list_versions(db: sa.Connection, caller: Caller, kind: Kind, name: str, window: Window) -> Page[Version]:
    find(db, caller, kind, name)
    query = sa.select(versions).where(_named(caller, kind, name))
    return read_page(db, query, versions.c.id, window, _view, newest_first=True)


def _keep_notices(db: sa.Connection, notices: NoticeLog) -> dict[str, Any]:
    return notices.summary() | {"notice_log": keep_blob(db, notices.pack())}


def _write_files(db: sa.Connection, version_id: int, files: Mapping[str, bytes]) -> None:
    # In the order of their hashes, so that two uploads that share files cannot deadlock.
    for blob_hash, path in sorted((hashlib.sha256(raw).hexdigest(), path) for path, raw in files.items()):
        db.execute(insert(blobs).values(hash=blob_hash, content=files[path]).on_conflict_do_nothing())
        db.execute(insert(version_files).values(version_id=version_id, path=path, blob_hash=blob_hash))


def _of_kind(caller: Caller, kind: Kind) -> sa.ColumnElement[bool]:
    return (versions.c.project == caller.project) & (versions.c.kind == kind)


def _named(caller: Caller, kind: Kind, name: str) -> sa.ColumnElement[bool]:
    return _of_kind(caller, kind) & (versions.c.name == name)


def _view(row: Any) -> Version:
    return Version(
        kind=row.kind,
        name=row.name,
        version=row.number,
        hash=row.hash,
        created_at=row.created_at,
        **row.summary,
    )


def _stored(row: Any) -> Stored:
    return Stored(row.id, _view(row), row.content)
