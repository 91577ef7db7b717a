"""What a worker keeps in memory of the jobs and test sets that it is running."""

import marshal
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from typing import TypeVar

import sqlalchemy as sa
from pydantic import JsonValue

from orchestrator.calls.messages import Attachment
from orchestrator.database.engine import statement
from orchestrator.jobs.setup import JobSetup, load_setup
from orchestrator.jobs.tables import jobs
from orchestrator.testsets.attachments import ATTACHMENT_PATHS
from orchestrator.testsets.reading import HEALTH
from orchestrator.testsets.store import ENVIRONMENT_FOLDER, StoredTestSet, clock_files, starting_state
from orchestrator.versions import store as versions
from workers.inside.environment import PACKED_STATE
from workers.sandbox.backend import MB, Bundle
from workers.trials.bundling import pipeline_bundle
from workers.trials.memory_cache import MemoryCache, deep_size

K = TypeVar("K")
V = TypeVar("V")

_MAX_BYTES = 64 * MB
_LARGE_READ_BYTES = 4 * MB


@dataclass(frozen=True)
class LoadedTestSet:
    content: StoredTestSet
    bundle: Bundle | None
    """The environment alone. The cases and the health checks, which are the answers, are not in it."""
    start: dict[str, JsonValue]


@dataclass(frozen=True)
class LoadedJob:
    setup: JobSetup
    bundle: Bundle | None
    """For the pipeline's own code and templates. None if it has nothing that could run."""


class Library:
    def __init__(self, engine: sa.Engine, max_bytes: int = _MAX_BYTES) -> None:
        self._engine = engine
        self._cache = MemoryCache(max_bytes)

    def job(self, job_id: str, revision: int) -> LoadedJob:
        """Grading again can change the judge, so each revision is loaded afresh."""
        return self._get(_load_job, (job_id, revision))

    def test_set(self, version_id: int) -> LoadedTestSet:
        return self._get(_load_test_set, version_id)

    def grader_files(self, version_id: int) -> Bundle:
        return self._get(_load_grader_files, version_id, owner=(_load_test_set, version_id))

    def health_files(self, version_id: int) -> Bundle:
        return self._get(_load_health_files, version_id, owner=(_load_test_set, version_id))

    def with_bytes(self, files: Iterable[Attachment]) -> tuple[Attachment, ...]:
        def filled(file: Attachment) -> Attachment:
            with statement(self._engine) as db:
                data = versions.load_blob(db, file.hash)
                _close_after_large_read(db, len(data))
            return file.model_copy(update={"data": data})

        return tuple(map(filled, files))

    def _get(self, load: Callable[[sa.Connection, K], V], key: K, owner: Hashable = None) -> V:
        def loaded() -> tuple[V, int]:
            with statement(self._engine) as db:
                value = load(db, key)
                _close_after_large_read(db, size := deep_size(value))
            return value, size

        return self._cache.get((load, key), loaded, owner=owner)


def _close_after_large_read(db: sa.Connection, size: int) -> None:
    """A connection of libpq keeps a buffer of the size of its largest row for as long as it is open."""
    if size > _LARGE_READ_BYTES:
        db.invalidate()


def _load_job(db: sa.Connection, key: tuple[str, int]) -> LoadedJob:
    setup = load_setup(db, key[0])
    bundle = pipeline_bundle(setup.pipeline, setup.pipeline_files)
    if bundle and setup.pipeline_files:
        job = db.execute(sa.select(jobs.c.pipeline_id, jobs.c.test_set_id).where(jobs.c.id == key[0])).one()
        manifest = StoredTestSet.model_validate(versions.load(db, job.test_set_id).content).manifest
        lock = versions.load(db, job.pipeline_id).view.dependencies.get("code")
        files = {**bundle.files, **clock_files(manifest)}
        bundle = replace(bundle, key=f"{bundle.key}/{manifest.now}", files=files, lock=lock)
    return LoadedJob(setup, bundle)


def _load_grader_files(db: sa.Connection, version_id: int) -> Bundle:
    files = versions.load_files(db, version_id, but=ATTACHMENT_PATHS)
    view = versions.load(db, version_id).view
    return Bundle(f"{view.hash}/graders", files, view.dependencies.get("graders"))


def _load_health_files(db: sa.Connection, version_id: int) -> Bundle:
    """The environment as a push checks it."""
    version = versions.load(db, version_id)
    content = StoredTestSet.model_validate(version.content)
    files = versions.load_files(db, version_id, ENVIRONMENT_FOLDER) | clock_files(content.manifest)
    return Bundle(str(content.environment_hash), files, version.view.dependencies.get("tools"))


def _load_test_set(db: sa.Connection, version_id: int) -> LoadedTestSet:
    version = versions.load(db, version_id)
    content = StoredTestSet.model_validate(version.content)
    if content.environment_hash is None:
        return LoadedTestSet(content, None, {})
    files = versions.load_files(db, version_id, ENVIRONMENT_FOLDER)
    files.pop(HEALTH, None)
    start = starting_state(db, content, files)
    files |= clock_files(content.manifest)
    if content.tables_blob is None:
        files[PACKED_STATE] = _packed(start)
    lock = version.view.dependencies.get("tools")
    bundle = Bundle(f"{content.environment_hash}/packed", files, lock)
    return LoadedTestSet(content, bundle, start)


def _packed(state: JsonValue) -> bytes:
    """With each text written once, this loads in about half the time and memory that JSON takes."""
    texts: dict[str, str] = {}

    def shared(value: JsonValue) -> JsonValue:
        if isinstance(value, dict):
            return {texts.setdefault(key, key): shared(item) for key, item in value.items()}
        if isinstance(value, list):
            return [shared(item) for item in value]
        return texts.setdefault(value, value) if isinstance(value, str) else value

    # Every Python 3 that a sandbox may have reads format 4.
    return marshal.dumps(shared(state), 4)
