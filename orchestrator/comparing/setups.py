"""What differed between two jobs before any trial ran, and which models answered."""

from typing import Any

import sqlalchemy as sa
from pydantic import JsonValue

from orchestrator.access.caller import Caller
from orchestrator.comparing.views import SetupChange
from orchestrator.results.cases import Totals
from orchestrator.versions import store as versions
from orchestrator.versions.tables import version_files


def setup_changes(
    db: sa.Connection, caller: Caller, baseline: Totals, candidate: Totals
) -> list[SetupChange]:
    before, after = _setup(baseline), _setup(candidate)
    if baseline.plan.pipeline and candidate.plan.pipeline and before["pipeline"] != after["pipeline"]:
        before |= _pipeline(db, caller, str(baseline.plan.pipeline))
        after |= _pipeline(db, caller, str(candidate.plan.pipeline))
    return [
        SetupChange(what=what, baseline=before.get(what), candidate=after.get(what))
        for what in before | after
        if before.get(what) != after.get(what)
    ]


def _setup(totals: Totals) -> dict[str, JsonValue]:
    plan = totals.plan
    found: dict[str, JsonValue] = {
        "test_set": str(totals.graded_against),
        "pipeline": str(plan.pipeline) if plan.pipeline else None,
        "trials": plan.trials,
        "image": plan.image_digest,
    }
    for step, model in plan.models.items():
        found |= _under(f"models.{step}", model.settings.model_dump(mode="json"))
        if model.recording:
            found[f"models.{step}.recording"] = str(model.recording)
        if step in totals.steps:
            found[f"models.{step}.served"] = ", ".join(totals.steps[step].served_models) or None
    return found | _under("caps", plan.caps.model_dump(mode="json")) | _under("labels", plan.labels)


def _pipeline(db: sa.Connection, caller: Caller, reference: str) -> dict[str, JsonValue]:
    version = versions.find(db, caller, "pipeline", reference)
    steps = version.content["steps"]
    found: dict[str, JsonValue] = {"steps": ", ".join(step["name"] for step in steps)}
    for step in steps:
        found |= _under(f"steps.{step['name']}", {key: value for key, value in step.items() if key != "name"})
    files = sa.select(version_files.c.path, version_files.c.blob_hash)
    rows = db.execute(files.where(version_files.c.version_id == version.id).order_by(version_files.c.path))
    return found | _under("files", {row.path: row.blob_hash[:12] for row in rows})


def _under(prefix: str, values: dict[str, Any]) -> dict[str, JsonValue]:
    return {f"{prefix}.{name}": value for name, value in values.items()}
