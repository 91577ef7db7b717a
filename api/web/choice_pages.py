"""The pages of comparisons that choose a model per step."""

from fastapi import APIRouter, Request, Response

from api.parameters import Database
from api.routes.comparisons import get_comparison_chart
from api.web.rendering import redirect, render
from api.web.sessions import Visitor
from orchestrator.choosing import changes, queries, wording
from orchestrator.comparing.wording import signed
from orchestrator.database.engine import snapshot
from orchestrator.database.pages import Window

router = APIRouter(prefix="/comparisons")

_ROWS = 50


@router.get("")
def comparisons_page(
    request: Request, engine: Database, visitor: Visitor, cursor: str | None = None
) -> Response:
    with snapshot(engine) as db:
        found = queries.list_comparisons(db, visitor.caller, Window(cursor, _ROWS))
    return render(request, visitor, "comparisons.html", comparisons=found)


@router.get("/{comparison_id}")
def comparison_page(comparison_id: str, request: Request, engine: Database, visitor: Visitor) -> Response:
    with snapshot(engine) as db:
        found = queries.get_comparison(db, visitor.caller, comparison_id)
    others = [measure for measure in found.plan.requirements.limits if measure != "accuracy"]
    return render(
        request,
        visitor,
        "comparison.html",
        comparison=found,
        others=others,
        other_names=[wording.NAMES[measure].replace("trials", "Trials") for measure in others],
        wording=wording,
        signed=signed,
    )


@router.get("/{comparison_id}/charts/{step}")
def comparison_chart(comparison_id: str, step: str, engine: Database, visitor: Visitor) -> Response:
    """The same picture that the CLI saves. As an image it has styles of its own, and can run nothing."""
    return get_comparison_chart(comparison_id, step, engine, visitor.caller)


@router.post("/{comparison_id}/cancel")
def cancel_comparison(comparison_id: str, engine: Database, visitor: Visitor) -> Response:
    changes.cancel(engine, visitor.caller, comparison_id)
    return redirect(visitor, "comparisons", comparison_id)
