"""Pushing a pipeline."""

import re
from collections.abc import Mapping

import sqlalchemy as sa

from orchestrator.access.caller import Caller
from orchestrator.dependencies.locking import lock_all
from orchestrator.dependencies.reading import FILE, beside
from orchestrator.pipelines.reading import read_pipeline
from orchestrator.pipelines.steps import Pipeline, default_pipeline
from orchestrator.sandboxes.pinning import require_allowed
from orchestrator.testsets.store import StoredTestSet
from orchestrator.versions import store as versions
from orchestrator.versions.store import Draft, Pushed, Stored
from orchestrator.versions.tables import version_files

_OF_A_TEST_SET = re.compile(r"(.*/)?(test-set\.ya?ml|cases\.(jsonl?|ya?ml|csv|tsv|xlsx))", re.IGNORECASE)
_DATA = (".json", ".jsonl", ".yaml", ".yml", ".csv", ".tsv")
# A version keeps its cases parsed, so a file of them under another name is known only by this key or column.
_EXPECTS = re.compile(rb'\bexpected"?[ \t]*:|\A(?:[^\n]*[,;\t])?"?expected[.",;\t\r\n]', re.IGNORECASE)


def push(engine: sa.Engine, caller: Caller, name: str, files: Mapping[str, bytes]) -> Pushed:
    caller.require("runner")
    content = read_pipeline(files)
    pipeline = content.pipeline
    code = [step.code or FILE for step in pipeline.steps if step.code or step.program]
    paths = beside(files, code) if pipeline.has_code else []
    with engine.connect() as db:
        if known := versions.with_hash(db, caller, "pipeline", name, content.hash):
            return known
        if paths:
            require_allowed(db, pipeline.image, field="image")
        earlier = versions.latest_locks(db, caller, "pipeline", name)
    locks = lock_all(engine, files, {"code": paths}, pipeline.image, earlier)
    summary = {"steps": [step.name for step in pipeline.steps]}
    draft = Draft("pipeline", name, content.hash, pipeline, summary, files, locks=locks)
    return versions.add(engine, caller, draft)


def pipeline_for(version: Stored | None, test_set: StoredTestSet, *, has_customer: bool) -> Pipeline:
    if version is None:
        return default_pipeline(agent=has_customer or test_set.environment_hash is not None)
    return Pipeline.model_validate(version.content)


def files_for_code(db: sa.Connection, version_id: int, test_set_id: int) -> dict[str, bytes]:
    """A pipeline's files, less those of a test set that shares its folder: they hold the answers."""
    theirs = sa.select(version_files.c.blob_hash).where(version_files.c.version_id == test_set_id)
    same = sa.select(version_files.c.path).where(
        version_files.c.version_id == version_id, version_files.c.blob_hash.in_(theirs)
    )
    files = versions.load_files(db, version_id)
    hidden = {*db.scalars(same), *filter(_OF_A_TEST_SET.fullmatch, files)}
    hidden |= {path for path, raw in files.items() if path.lower().endswith(_DATA) and _EXPECTS.search(raw)}
    return {path: raw for path, raw in files.items() if path.endswith(".py") or path not in hidden}
