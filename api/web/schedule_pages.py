"""The overview, and the pages of schedules and their alerts."""

from datetime import UTC, datetime
from typing import Annotated, Literal, get_args

from fastapi import APIRouter, Depends, Form, Path, Request, Response

from api.parameters import Database
from api.web.rendering import redirect, render
from api.web.sessions import Visitor
from api.web.trends import pass_rate, read_trend
from orchestrator.access import projects
from orchestrator.alerts import store as alerts
from orchestrator.alerts.links import pages_of
from orchestrator.alerts.views import AlertKind, AlertState
from orchestrator.database.engine import snapshot
from orchestrator.database.pages import Window
from orchestrator.drift import judging
from orchestrator.jobs.queries import list_jobs
from orchestrator.schedules import firing, store
from orchestrator.statistics.drift import Kind

_TRENDS, _ALERTS, _JOBS, _ROWS = 12, 8, 6, 50


def _catch_up(engine: Database, visitor: Visitor) -> None:
    judging.judge_ended(engine, visitor.caller)


router = APIRouter(dependencies=[Depends(_catch_up)])

AlertId = Annotated[int, Path(ge=1, lt=2**63)]


@router.get("/")
def overview_page(
    request: Request, engine: Database, visitor: Visitor, cursor: str | None = None
) -> Response:
    caller = visitor.caller
    with snapshot(engine) as db:
        schedules = store.list_schedules(db, caller, Window(cursor, _TRENDS))
        return render(
            request,
            visitor,
            "overview.html",
            schedules=schedules,
            trends=[read_trend(db, caller, schedule) for schedule in schedules.items],
            alerts=alerts.list_alerts(db, caller, Window(limit=_ALERTS), state="firing"),
            jobs=list_jobs(db, caller, Window(limit=_JOBS), status=None, test_set=None).items,
            project=projects.own_project(db, caller),
            pass_rate=pass_rate,
        )


@router.get("/schedules")
def schedules_page(
    request: Request, engine: Database, visitor: Visitor, cursor: str | None = None
) -> Response:
    with snapshot(engine) as db:
        schedules = store.list_schedules(db, visitor.caller, Window(cursor, _ROWS))
    return render(request, visitor, "schedules.html", schedules=schedules, pass_rate=pass_rate)


@router.get("/schedules/{name}")
def schedule_page(
    name: str, request: Request, engine: Database, visitor: Visitor, cursor: str | None = None
) -> Response:
    caller = visitor.caller
    with snapshot(engine) as db:
        return render(
            request,
            visitor,
            "schedule.html",
            trend=read_trend(db, caller, store.get_schedule(db, caller, name)),
            nights=store.list_nights(db, caller, name, Window(cursor, _ROWS)),
            alerts=alerts.list_alerts(db, caller, Window(), state="firing", schedule=name).items,
            pass_rate=pass_rate,
        )


@router.post("/schedules/{name}/run")
def run_schedule(name: str, engine: Database, visitor: Visitor) -> Response:
    with engine.begin() as db:
        return redirect(visitor, "jobs", firing.run_now(db, visitor.caller, name))


@router.post("/schedules/{name}/pause")
def pause_schedule(name: str, engine: Database, visitor: Visitor) -> Response:
    with engine.begin() as db:
        store.pause(db, visitor.caller, name)
    return redirect(visitor, "schedules", name)


@router.post("/schedules/{name}/resume")
def resume_schedule(name: str, engine: Database, visitor: Visitor) -> Response:
    with engine.begin() as db:
        store.resume(db, visitor.caller, name, datetime.now(UTC))
    return redirect(visitor, "schedules", name)


@router.post("/schedules/{name}/accept")
def accept_level(name: str, kind: Annotated[Kind, Form()], engine: Database, visitor: Visitor) -> Response:
    with engine.begin() as db:
        judging.accept(db, visitor.caller, name, kind)
    return redirect(visitor, "schedules", name)


@router.get("/alerts")
def alerts_page(
    request: Request,
    engine: Database,
    visitor: Visitor,
    state: Literal[AlertState, ""] = "",
    kind: Literal[AlertKind, ""] = "",
    schedule: str = "",
    cursor: str | None = None,
) -> Response:
    window = Window(cursor, _ROWS)
    with snapshot(engine) as db:
        found = alerts.list_alerts(
            db, visitor.caller, window, state=state or None, kind=kind or None, schedule=schedule
        )
    chosen = {"state": state, "kind": kind, "schedule": schedule}
    return render(request, visitor, "alerts.html", alerts=found, kinds=get_args(AlertKind), chosen=chosen)


@router.get("/alerts/{alert_id}")
def alert_page(alert_id: AlertId, request: Request, engine: Database, visitor: Visitor) -> Response:
    caller = visitor.caller
    with snapshot(engine) as db:
        alert = alerts.get_alert(db, caller, alert_id)
        # Deleting a schedule resolves its alerts, so one that fires still has its schedule.
        name = alert.schedule if alert.state == "firing" else None
        trend = read_trend(db, caller, store.get_schedule(db, caller, name)) if name else None
    return render(
        request,
        visitor,
        "alert.html",
        alert=alert,
        trend=trend,
        comparison=pages_of(alert).get("comparison"),
        has_level=trend is not None and alert.kind in get_args(Kind),
        pass_rate=pass_rate,
    )


@router.post("/alerts/{alert_id}/acknowledge")
def acknowledge_alert(alert_id: AlertId, engine: Database, visitor: Visitor) -> Response:
    with engine.begin() as db:
        alerts.acknowledge(db, visitor.caller, alert_id)
        return redirect(visitor, "alerts", alerts.get_alert(db, visitor.caller, alert_id).id)
