"""The metrics of schedules, budgets and alerts."""

from datetime import UTC, datetime, time
from typing import Any

import sqlalchemy as sa
from prometheus_client.metrics_core import Metric

from orchestrator.calls.funds import this_month
from orchestrator.lifecycle.queries import ending_in_use
from orchestrator.metrics.families import Gauge

MAX_SHOWN = 200
"""Of a project's schedules, those due first; and of its firing alerts, the newest."""

# A month's fund is opened by its first job under a budget. Until then, the nights say what was spent.
_SCHEDULES = sa.text(f"""
    SELECT shown.project, shown.name, spec, next_due_at, last_success_at, funds.spent_usd, shown.id
    FROM unnest(CAST(:projects AS text[])) mine, LATERAL (
        SELECT * FROM schedules WHERE project = mine ORDER BY next_due_at, id LIMIT {MAX_SHOWN}
    ) shown LEFT JOIN funds
        ON (funds.project, kind, funds.name, month) = (shown.project, 'schedule', shown.name, :month)
    ORDER BY 1, 2
""")

_SPENT_BY_NIGHTS = sa.text("""
    SELECT schedule_id, sum(spent_usd) AS usd FROM nights JOIN budgets USING (job_id)
    WHERE schedule_id = ANY(:ids) AND created_at >= CAST(:month AS timestamp) AT TIME ZONE 'UTC' GROUP BY 1
""")

_PROJECT_BUDGETS = sa.text("""
    SELECT projects.name, monthly_budget_usd, coalesce(spent_usd, 0) FROM projects
    LEFT JOIN funds ON (project, kind, funds.name, month) = (projects.name, 'project', projects.name, :month)
    WHERE projects.name = ANY(:projects) AND monthly_budget_usd IS NOT NULL ORDER BY 1
""")

_FIRING = sa.text(f"""
    SELECT project, kind, subject, coalesce(schedule, '') AS schedule, coalesce(step, '') AS step
    FROM unnest(CAST(:projects AS text[])) mine, LATERAL (
        SELECT * FROM alerts WHERE project = mine AND state = 'firing' ORDER BY id DESC LIMIT {MAX_SHOWN}
    ) shown ORDER BY id
""")


def collect(db: sa.Connection, projects: list[str]) -> list[Metric]:
    values = {"projects": projects, "month": this_month()}
    schedules = list(db.execute(_SCHEDULES, values))
    return [
        *_times(schedules),
        *_budgets(db, schedules, values),
        *_alerts(db, schedules, values),
        _models(db, projects),
    ]


def _labels(schedule: Any) -> dict[str, str]:
    return {"project": schedule.project, "schedule": schedule.name}


def _times(schedules: list[Any]) -> list[Metric]:
    success = Gauge("trialyard_schedule_last_success_timestamp_seconds", "When its last complete job ended.")
    due = Gauge("trialyard_schedule_next_due_timestamp_seconds", "When it is next due. Absent while paused.")
    for schedule in schedules:
        for gauge, moment in ((success, schedule.last_success_at), (due, schedule.next_due_at)):
            if moment:
                gauge.add(_labels(schedule), moment.timestamp())
    return [success, due]


def _budgets(db: sa.Connection, schedules: list[Any], values: dict[str, Any]) -> list[Metric]:
    limit = Gauge("trialyard_budget_limit_usd", "A project's or a schedule's budget for this month.")
    spent = Gauge("trialyard_budget_spent_usd", "What has been spent of it.")
    for project, most, used in db.execute(_PROJECT_BUDGETS, values):
        limit.add({"project": project}, float(most), schedule="")
        spent.add({"project": project}, float(used), schedule="")
    limited = [schedule for schedule in schedules if schedule.spec.get("monthly_budget_usd") is not None]
    unfunded = [schedule.id for schedule in limited if schedule.spent_usd is None]
    by_nights = {row.schedule_id: row.usd for row in db.execute(_SPENT_BY_NIGHTS, values | {"ids": unfunded})}
    for schedule in limited:
        limit.add(_labels(schedule), float(schedule.spec["monthly_budget_usd"]))
        spent.add(_labels(schedule), float(schedule.spent_usd or by_nights.get(schedule.id, 0)))
    return [limit, spent]


def _alerts(db: sa.Connection, schedules: list[Any], values: dict[str, Any]) -> list[Metric]:
    drift = Gauge(
        "trialyard_drift_firing", "1 while reliability has dropped, with the step to blame; else 0."
    )
    firing = Gauge("trialyard_alert_firing", "1 for each alert that is firing, of any kind.")
    drifting = set()
    for alert in db.execute(_FIRING, values):
        firing.add(alert._asdict(), 1)
        if alert.kind == "drift":
            drifting.add((alert.project, alert.subject))
            drift.add({"project": alert.project, "schedule": alert.subject}, 1, step=alert.step)
    for schedule in schedules:
        if (schedule.project, schedule.name) not in drifting:
            drift.add(_labels(schedule), 0, step="")
    return [drift, firing]


def _models(db: sa.Connection, projects: list[str]) -> Metric:
    ends = Gauge(
        "trialyard_model_retirement_timestamp_seconds", "When a model in use retires, if within 60 days."
    )
    for project, model in ending_in_use(db, projects):
        if model.retires_on:
            midnight = datetime.combine(model.retires_on, time(), UTC)
            ends.add({"project": project, "model": model.model}, midnight.timestamp(), state=model.state)
    return ends
