"""Pushing a pipeline."""

from collections.abc import Container, Mapping
from pathlib import PurePosixPath

import sqlalchemy as sa

from orchestrator.access.caller import Caller
from orchestrator.dependencies.locking import lock_all
from orchestrator.dependencies.pyproject import PYPROJECT
from orchestrator.dependencies.reading import FILE, beside
from orchestrator.errors import BadInputError, Problem
from orchestrator.pipelines.answers import answer_files, answer_files_of
from orchestrator.pipelines.imports import require_importable
from orchestrator.pipelines.reading import read_pipeline
from orchestrator.pipelines.steps import Pipeline, default_pipeline
from orchestrator.sandboxes.pinning import require_allowed
from orchestrator.testsets.hashes import scheme_hash
from orchestrator.testsets.store import StoredTestSet
from orchestrator.versions import store as versions
from orchestrator.versions.notices import NoticeLog
from orchestrator.versions.store import Draft, Pushed, Stored
from orchestrator.versions.views import Notice

_MOST_NAMED = 20


def push(engine: sa.Engine, caller: Caller, name: str, files: Mapping[str, bytes]) -> Pushed:
    caller.require("runner")
    content = read_pipeline(files)
    pipeline = content.pipeline
    paths = beside(files, [step.code or FILE for step in pipeline.steps if step.code or step.program])
    content_hash = content.hash
    if any(path.endswith(PYPROJECT) for path in paths):
        # The same files may be stored as a version that has no lock, which a push must not be matched with.
        content_hash = scheme_hash([content_hash, PYPROJECT])
    withheld = answer_files(files) if pipeline.has_code else {}
    notices = NoticeLog()
    for path, reason in withheld.items():
        notices.add(Notice(kind="withheld", message=reason, file=path))
    with engine.begin() as db:
        if known := versions.with_hash(db, caller, "pipeline", name, content_hash):
            return Pushed(versions.renew_notices(db, caller, known.version, notices), created=False)
        if paths or pipeline.has("program"):
            require_allowed(db, pipeline.image, field="image")
        earlier = versions.latest_locks(db, caller, "pipeline", name)
    locks = lock_all(engine, files, {"code": paths}, pipeline.image, earlier)
    try:
        require_importable(engine, pipeline, _without(files, withheld), locks.get("code"))
    except BadInputError as error:
        named = (path for path in withheld if PurePosixPath(path).name in str(error))
        why = (Problem(message=f"is kept from the program, as {withheld[path]}", file=path) for path in named)
        raise BadInputError(*error.problems, *why) from None
    summary = {"steps": [step.name for step in pipeline.steps]}
    draft = Draft("pipeline", name, content_hash, pipeline, summary, files, notices, locks)
    return versions.add(engine, caller, draft)


def pipeline_for(version: Stored | None, test_set: StoredTestSet, *, has_customer: bool) -> Pipeline:
    if version is None:
        return default_pipeline(agent=has_customer or test_set.environment_hash is not None)
    return Pipeline.model_validate(version.content)


def files_for_code(db: sa.Connection, version_id: int, test_set_id: int) -> dict[str, bytes]:
    """A pipeline's files, less those that hold answers."""
    files = versions.load_files(db, version_id)
    return _without(files, _withheld(db, files, version_id, test_set_id))


def withheld_notes(db: sa.Connection, version: Stored | None, test_set_id: int) -> list[str]:
    """What a job's submitter must know, of which the push could tell only a part."""
    if version is None or not Pipeline.model_validate(version.content).has_code:
        return []
    withheld = _withheld(db, versions.load_files(db, version.id), version.id, test_set_id)
    told = {notice.file for notice in version.view.notices}
    notes = [
        f"The pipeline's code does not get {path}: {withheld[path]}."
        for path in sorted(withheld.keys() - told)
    ]
    if unnamed := notes[_MOST_NAMED:]:
        notes[_MOST_NAMED:] = [f"{len(unnamed):,} more files are kept from the pipeline's code."]
    return notes


def _withheld(
    db: sa.Connection, files: Mapping[str, bytes], version_id: int, test_set_id: int
) -> dict[str, str]:
    always = answer_files(files)
    return always | answer_files_of(db, _without(files, always), version_id, test_set_id)


def _without(files: Mapping[str, bytes], paths: Container[str]) -> dict[str, bytes]:
    return {path: raw for path, raw in files.items() if path not in paths}
