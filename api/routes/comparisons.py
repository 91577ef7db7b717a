"""Choosing a model per step."""

from typing import Annotated

from fastapi import APIRouter, Header, Response

from api.parameters import Asker, Database, Paging
from orchestrator.choosing import changes, estimates, queries
from orchestrator.choosing.chart import chart
from orchestrator.choosing.spec import ComparisonSpec
from orchestrator.choosing.views import ComparisonDryRun, ComparisonSummary, StepComparison
from orchestrator.database.engine import snapshot
from orchestrator.shapes import Page

router = APIRouter(prefix="/v1/comparisons", tags=["comparisons"])


class Svg(Response):
    media_type = "image/svg+xml"


@router.post("", status_code=201)
def start_comparison(
    spec: ComparisonSpec,
    engine: Database,
    caller: Asker,
    idempotency_key: Annotated[str | None, Header(min_length=1, max_length=255)] = None,
) -> StepComparison:
    """Vary one step at a time, and confirm the cheapest combination that meets the requirements."""
    with engine.begin() as db:
        return queries.get_comparison(db, caller, changes.start(db, caller, spec, idempotency_key))


@router.post("/dry-run")
def dry_run_comparison(spec: ComparisonSpec, engine: Database, caller: Asker) -> ComparisonDryRun:
    """Validate a comparison and say what it could cost. Nothing is stored or spent."""
    with engine.connect() as db:
        return estimates.dry_run(db, caller, spec)


@router.get("")
def list_comparisons(engine: Database, caller: Asker, window: Paging) -> Page[ComparisonSummary]:
    """Newest first."""
    with snapshot(engine) as db:
        return queries.list_comparisons(db, caller, window)


@router.get("/{comparison_id}")
def get_comparison(comparison_id: str, engine: Database, caller: Asker) -> StepComparison:
    """The comparison with its progress, cost and findings so far."""
    with snapshot(engine) as db:
        return queries.get_comparison(db, caller, comparison_id)


@router.post("/{comparison_id}/cancel")
def cancel_comparison(comparison_id: str, engine: Database, caller: Asker) -> StepComparison:
    changes.cancel(engine, caller, comparison_id)
    return get_comparison(comparison_id, engine, caller)


@router.get("/{comparison_id}/charts/{step}", response_class=Svg)
def get_comparison_chart(comparison_id: str, step: str, engine: Database, caller: Asker) -> Svg:
    """A step's accuracy against cost, once the candidates have run."""
    drawn = chart(get_comparison(comparison_id, engine, caller), step)
    return Svg(drawn, headers={"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'"})
